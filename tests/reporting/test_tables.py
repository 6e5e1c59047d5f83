import numpy as np
import pytest
from scoring_cases import dataset_of, noisy, save_results, wandering

import evaltrack
from evaltrack.core.run_record import RunRecord, WeightsInfo
from evaltrack.dataset_adapters.sequence import Labels
from evaltrack.reporting.detail_tables import loss_summary_table
from evaltrack.reporting.score_tables import datasets_table, scores_table
from evaltrack.reporting.style import assign_looks
from evaltrack.reporting.table import Cell, as_latex, mark_best
from evaltrack.reporting.terminal import outcome_text

RNG = np.random.default_rng(0)
TRUTHS = wandering(RNG)


@pytest.fixture
def results(tmp_path):
    return [save_results(tmp_path / name, noisy(TRUTHS, RNG, pixels)) for name, pixels in (("a", 18), ("b", 22))]


def ranks(table, column):
    return {row[0].text: row[column].rank for row in table.rows if row[column].rank}


def test_scores_that_print_alike_share_a_rank():
    cells = [Cell("", value=value) for value in (0.5, 0.6501, np.nan, 0.6499, 0.4)]
    mark_best(cells)
    assert [cell.rank for cell in cells] == [2, 1, 0, 1, 0]


def test_published_rows_are_marked_and_never_ranked_against_a_subset(results):
    def table(full_size):
        dataset = dataset_of(TRUTHS, "lasot", full_size=full_size)
        return scores_table(evaltrack.score(results, dataset, published=True).evaluations[0])

    assert ranks(table(6), 1) == {"InT+TransT†": 1, "TransT†": 2, "TransT-N4†": 2}
    assert ranks(table(280), 1) == {"a": 1, "b": 2}
    latex = as_latex(table(280))
    assert "subset: 6 of 280" in latex and "not ranked" in latex and r"\textbf{65.0}" not in latex


def test_one_table_across_datasets_with_a_servers_scores(results, tmp_path):
    (tmp_path / "server.csv").write_text("tracker,dataset,metric,value\na,GOT-10k,AO,0.9\nc,GOT-10k,AO,0.5\n")
    datasets = [dataset_of(TRUTHS, "lasot"), dataset_of(TRUTHS, "got10k", labels_hidden=True)]
    outcome = evaltrack.score(results, datasets, add_rows=tmp_path / "server.csv", published=True)
    table = datasets_table(outcome.datasets)
    assert table.flat_header[1::3] == ["LaSOT AUC", "GOT-10k AO"]
    texts = {row[0].text: [cell.text for cell in row[1::3]] for row in table.rows}
    assert texts["a"] == [f"{outcome.table.auc[0] * 100:.1f}", "90.0†"]
    assert (texts["b"][1], texts["c†"], texts["TransT†"]) == ("–", ["–", "50.0"], ["64.9", "72.3"])


@pytest.mark.parametrize(
    ("trained_on", "marked"), [(["got10k-train"], False), (["got10k-train", "coco"], True), (None, True)]
)
def test_weights_are_named_and_got10k_marks_those_trained_elsewhere(results, trained_on, marked):
    RunRecord("a", WeightsInfo("epoch9.pth", "0" * 64, trained_on), {}, "fp32", 0).save(results[0])
    text = outcome_text(evaltrack.score(results, dataset_of(TRUTHS, "got10k", "val")))
    assert text.count("epoch9.pth") == 2  # in the table of scores and in that of attributes
    assert ("a‡" in text, "b‡" in text) == (marked, False)
    assert "‡" not in outcome_text(evaltrack.score(results, dataset_of(TRUTHS)))


def test_thirty_trackers_have_thirty_colours_and_a_short_verdict(results):
    outcome = evaltrack.score([f"t{number}={results[number % 2]}" for number in range(30)], dataset_of(TRUTHS))
    assert len({look.colour for look in assign_looks(outcome.evaluations).values()}) == 30
    assert "Cannot be told from t0: " in outcome_text(outcome)


def test_quoted_scores_stand_under_the_scores_not_under_their_intervals(results):
    table = scores_table(evaltrack.score(results, dataset_of(TRUTHS, "lasot"), published=True).evaluations[0])
    assert r"\textbf{65.0} {\scriptsize \hphantom{" in as_latex(table)


def test_protocols_with_other_metrics_say_why_they_have_no_gap(results):
    def text(name):
        return outcome_text(evaltrack.score(results, dataset_of(TRUTHS, name, "val"), protocol="all"))

    assert "pytracking, ostrack and pysot have no AO" in text("got10k")
    assert "have no" not in text("folder")


def test_absence_of_unknown_cause_does_not_read_as_the_sum_of_the_known_causes(results):
    labels = {name: Labels(boxes, absent=np.arange(40) == 9) for name, boxes in TRUTHS.items()}
    table = loss_summary_table(evaltrack.score(results, dataset_of(labels)).evaluations[0])
    assert "absence" in table.header and "do not tell which" in table.notes[0]


def test_a_speed_from_batches_is_called_amortised(results):
    for folder, batch in zip(results, (1, 8), strict=True):
        save_results(folder, {name: np.full(40, 0.01) for name in TRUTHS}, "{}_time.txt")
        RunRecord("mine", None, {}, "fp32", 0, {"batch": batch}).save(folder)
    [note] = scores_table(evaltrack.score(results, dataset_of(TRUTHS)).evaluations[0]).notes
    assert note.startswith("FPS of b: amortised")
