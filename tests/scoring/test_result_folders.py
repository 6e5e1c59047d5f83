"""Results as each toolkit lays them out, repeated runs, and what is missing."""

import json
import shutil

import numpy as np
import pytest
from scoring_cases import dataset_of, lasot_edge, noisy, save_results, toolkit_results, wandering

import evaltrack
from evaltrack.core.errors import InputError
from evaltrack.core.run_record import RunRecord, WeightsInfo

RNG = np.random.default_rng(0)
TRUTHS = wandering(RNG)
DATASET = dataset_of(TRUTHS)
GOOD, POOR = noisy(TRUTHS, RNG, 2), noisy(TRUTHS, RNG, 10)


def scores(results, dataset=DATASET, **options):
    table = evaltrack.score(results, dataset, **options).table
    return dict(zip(table.tracker, table.auc, strict=True))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    home = tmp_path_factory.mktemp("alone")
    return scores([save_results(home / "good", GOOD), save_results(home / "poor", POOR)])


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("mine_tracking_result/{}.txt", "mine"),
        ("lasot/mine/{}.txt", "mine"),
        ("mine/got10k/{}.txt", "mine"),
        ("GOT-10k/mine/{0}/{0}_001.txt", "mine"),
        ("my [best] run/{}.TXT", "my [best] run"),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_layouts(tmp_path, alone, pattern, name, zipped):
    folder = save_results(tmp_path / "all", GOOD, pattern)
    for clutter in ("_time.txt", "_confidence.txt", "_all_boxes.txt"):
        path = folder / pattern.format("clip-1")
        path.with_name(f"clip-1{clutter}").write_text("0.5\n")
    save_results(folder / "__MACOSX", POOR)
    given = shutil.make_archive(tmp_path / name, "zip", folder) if zipped else folder
    assert scores(given) == {name: alone["good"]}


def test_a_parent_folder_or_zip_gives_each_tracker_under_a_distinct_name(tmp_path, alone):
    save_results(tmp_path / "all/atom/default", GOOD)
    save_results(tmp_path / "all/eco/default", POOR)
    expected = {"atom/default": alone["good"], "eco/default": alone["poor"]}
    assert (
        scores(tmp_path / "all") == scores(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")) == expected
    )


def test_a_tracker_may_share_a_sequences_name(tmp_path, alone):
    save_results(tmp_path / "clip-1", GOOD)
    assert scores(tmp_path / "clip-1") == {"clip-1": alone["good"]}


def test_names_that_end_in_numbers_are_sequences_not_runs(tmp_path):
    truths = dict(zip(["car16", "car16_1", "car16_002"], TRUTHS.values(), strict=False))
    table = evaltrack.score(save_results(tmp_path, truths), dataset_of(truths)).table
    assert (table.runs[0], table.auc[0]) == (1, pytest.approx(20 / 21, abs=0.02))


def test_otb_spellings(tmp_path):
    truths = dict(zip(["Jogging-1", "Human4"], TRUTHS.values(), strict=False))
    save_results(tmp_path, {"jogging.1": truths["Jogging-1"], "human4_2": truths["Human4"]})
    assert evaltrack.score(tmp_path, dataset_of(truths, "otb")).table.precision[0] == 1


def test_repeated_runs_merge_however_they_are_stored(tmp_path, alone):
    save_results(save_results(tmp_path / "ours", GOOD), POOR, "{}_002.txt")
    for folder, results in {"dimp/p_000": GOOD, "dimp/p_001": POOR, "seed1": GOOD, "seed2": POOR}.items():
        save_results(tmp_path / folder, results)
    for given in (
        tmp_path / "ours",
        tmp_path / "dimp",
        tmp_path / "dimp/p",
        [tmp_path / "dimp/p_000", tmp_path / "dimp/p_001"],
        [f"x={tmp_path}/seed1", f"x={tmp_path}/seed2"],
        f"x={tmp_path}/seed*",
    ):
        (tracker,) = evaltrack.score(given, DATASET).to_json()["trackers"]
        assert [run["auc"] for run in tracker["run_scores"]] == pytest.approx(list(alone.values()))
        assert tracker["scores"]["auc"] == pytest.approx(np.mean(list(alone.values())))
        assert tracker["run_sd"]["auc"] == pytest.approx(np.std(list(alone.values()), ddof=1))


def test_checkpoints_are_not_taken_for_runs(tmp_path, alone):
    given = [save_results(tmp_path / "epoch_100", GOOD), save_results(tmp_path / "epoch_200", POOR)]
    assert scores(given) == {"epoch_100": alone["good"], "epoch_200": alone["poor"]}


def test_missing_results_need_partial_and_then_all_trackers_share_the_sequences(tmp_path):
    given = [save_results(tmp_path / "a", GOOD), save_results(tmp_path / "b", POOR)]
    (tmp_path / "b/clip-3.txt").unlink()
    with pytest.raises(InputError, match=r"1 of 6 sequences: clip-3.*--partial"):
        scores(given)
    outcome = evaltrack.score(given, DATASET, partial=True)
    rest = dataset_of({name: boxes for name, boxes in TRUTHS.items() if name != "clip-3"})
    assert outcome.table.auc.tolist() == list(scores(given, rest).values())
    assert set(outcome.table.extent) == {"partial: 5 of 6 sequences"}
    summary = outcome.to_json()
    assert (summary["partial"], summary["missing"], summary["trackers"][0]["sequences"]) == (True, ["clip-3"], 5)


def test_scores_follow_the_files_contents(tmp_path, alone):
    assert list(scores(save_results(tmp_path, GOOD)).values()) == [alone["good"]]
    assert list(scores(save_results(tmp_path, POOR)).values()) == [alone["poor"]]


def test_speed_comes_from_time_files(tmp_path, caplog):
    save_results(save_results(tmp_path, GOOD), dict.fromkeys(GOOD, (0.01, 0.03)), "times/{}_time.txt")
    assert evaltrack.score(tmp_path, DATASET).table.fps[0] == pytest.approx(50)
    (tmp_path / "times/clip-1_time.txt").write_text("0.1\noops\n")
    assert np.isnan(evaltrack.score(tmp_path, DATASET).table.fps[0])
    assert "clip-1_time.txt, line 2" in caplog.text


def test_the_command_prints_json_alone_and_notices_apart(cli):
    root = lasot_edge()
    given = toolkit_results(root, "long", "nan")
    done = cli("score", *given, "--dataset", f"lasot={root}", "--baseline", "nan", "--json")
    summary = json.loads(done.out)
    assert (done.status, summary["dataset"], summary["protocol"], summary["subset"]) == (0, "lasot", "official", True)
    assert [tracker["name"] for tracker in summary["trackers"]] == ["long", "nan"]
    first = summary["differences"][0]
    assert (first["name"], first["baseline"], first["metric"]) == ("long", "nan", "auc")
    assert "surplus rows were cut" in done.err and "NaN or a box without area" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{tmp}/nowhere"], "There is no"),
        (["{tmp}"], "Found no results"),
        (["{tmp}/broken.zip"], "neither a folder nor a whole zip"),
        (["{clean}", "{clean}"], "given twice"),
        (["{clean}", "--baseline", "claen"], "Did you mean clean"),
        (["{clean}", "--protocol", "vot"], "pytracking"),
        (["{clean}", "--attributes", "{tmp}/none.csv"], "Cannot read"),
    ],
)
def test_mistakes_get_a_message_and_status_2(cli, tmp_path, arguments, message):
    (tmp_path / "broken.zip").write_text("PK")
    places = {"tmp": tmp_path, "clean": toolkit_results(lasot_edge(), "clean")[0]}
    done = cli("score", *(text.format(**places) for text in arguments), "--dataset", f"lasot={lasot_edge()}")
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_hidden_labels_point_to_pack(tmp_path):
    with pytest.raises(InputError, match="evaltrack pack"):
        evaltrack.score(save_results(tmp_path, GOOD), dataset_of(TRUTHS, "got10k", labels_hidden=True))


def test_our_own_numbered_folders_are_checkpoints_not_runs(tmp_path, alone):
    for name, results in {"net-epoch_001": GOOD, "net-epoch_002": POOR}.items():
        RunRecord("net", None, {}, "fp32", 0).save(save_results(tmp_path / name, results))
    assert scores(tmp_path) == {"net-epoch_001": alone["good"], "net-epoch_002": alone["poor"]}


def test_a_zip_of_several_trackers_may_lack_a_file(tmp_path):
    save_results(tmp_path / "all/a", GOOD)
    (save_results(tmp_path / "all/b", POOR) / "clip-3.txt").unlink()
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")
    with pytest.raises(InputError, match="b lacks results for 1 of 6 sequences: clip-3"):
        scores(archive)
    assert scores(archive, partial=True) == scores(tmp_path / "all", partial=True)


def test_a_zip_of_our_results_still_names_their_weights(tmp_path):
    RunRecord("net", WeightsInfo("epoch9.pth", "0" * 64), {}, "fp32", 0).save(save_results(tmp_path / "all/a", GOOD))
    RunRecord("other", None, {}, "fp32", 0).save(tmp_path / "all/of another dataset")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")
    assert evaltrack.score(archive, DATASET).evaluations[0].weights_label(0) == "epoch9.pth"


def test_a_run_that_failed_throughout_is_not_left_out_in_silence(tmp_path, caplog):
    save_results(tmp_path / "good", GOOD)
    RunRecord("bad", None, {}, "fp32", 0).save(save_results(tmp_path / "bad", POOR, "failures/{}.log"))
    assert list(scores(tmp_path)) == ["good"]
    assert "bad is left out" in caplog.text
