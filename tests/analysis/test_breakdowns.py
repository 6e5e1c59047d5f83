"""Attributes, categories, gaps between protocols, and scores quoted from elsewhere."""

import numpy as np
import pytest
from scoring_cases import EXPECTED, dataset_of, lasot_edge, noisy, real_lasot, save_results, toolkit_results, wandering

import evaltrack
from evaltrack.analysis.groups import derive_attributes
from evaltrack.analysis.published import read_quoted_rows
from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.registry import open_dataset
from evaltrack.dataset_adapters.sequence import Labels

TRUTHS = wandering(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("second", "cover", "expected"),
    [
        ([105, 100, 50, 50], 8, set()),
        ([175, 100, 50, 50], 8, {"FM"}),
        ([85, 85, 80, 80], 7, {"SV"}),
        ([85, 110, 80, 30], 4, {"ARC", "POC"}),
        ([110, 110, 30, 30], 8, {"SV", "LR"}),
        ([900, 900, 1, 1], 0, {"FOC"}),
    ],
)
def test_derived_attributes(second, cover, expected):
    labels = Labels(np.array([[100.0, 100, 50, 50], second]), np.zeros(2, bool), cover=np.array([8, cover]))
    assert {key for key, present in derive_attributes(labels).items() if present} == expected


def test_derived_attributes_mostly_agree_with_lasots_labels(test_data):
    dataset = open_dataset("lasot", root=real_lasot(test_data))
    derived = {sequence.name: derive_attributes(sequence.labels) for sequence in dataset.sequences}
    for key in ("FM", "SV", "ARC", "LR"):
        assert np.mean([own[key] == (key in dataset.attributes[name]) for name, own in derived.items()]) > 0.85


@pytest.mark.parametrize(
    "text",
    [
        "sequence,night,rain\nclip-1,1,0\nclip-2,yes,\nclip-3,0,TRUE\n",
        'Sequence;Attributes\nclip-1;night\nclip-2;night\nclip-3;"rain"\n',
    ],
)
def test_own_attributes(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    results = save_results(tmp_path, noisy(TRUTHS, np.random.default_rng(1), 5))
    outcome = evaltrack.score(results, dataset_of(TRUTHS), attributes=tmp_path / "mine.csv")
    attributes = outcome.to_json()["trackers"][0]["attributes"]
    assert attributes["night"]["auc"] == pytest.approx(outcome.sequences.auc[:2].mean())
    assert (attributes["rain"]["sequences"], attributes["rain"]["auc"]) == (1, None)
    assert (attributes["night"]["origin"], attributes["FM"]["origin"]) == ("user", "derived")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sequence,night\nclip-1,maybe\n", "line 2: night is 'maybe'"),
        ("sequence,night\nother,1\n", "none of the sequences"),
        ("sequence,night\nclip-1,1\nclip-1,0\n", "line 3"),
        ("sequence,FM\nclip-1,1\n", "another name"),
    ],
)
def test_faulty_own_attributes(tmp_path, text, message):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        evaltrack.score(save_results(tmp_path, TRUTHS), dataset_of(TRUTHS), attributes=tmp_path / "mine.csv")


def test_categories(tmp_path):
    dataset = dataset_of(TRUTHS)
    for sequence, category in zip(dataset.sequences, "aabbbc", strict=True):
        sequence.category = category
    outcome = evaltrack.score(save_results(tmp_path, noisy(TRUTHS, np.random.default_rng(1), 5)), dataset)
    assert outcome.categories.auc.tolist() == pytest.approx(outcome.sequences.groupby("category").auc.mean().tolist())


def test_gaps_add_up_to_the_distance_between_toolkits():
    outcome = evaltrack.score(toolkit_results(lasot_edge(), "zeros"), "lasot", root=lasot_edge(), protocol="all")
    expected = EXPECTED["lasot_edge"]["zeros"]
    assert [summary["protocol"] for summary in outcome.to_json()] == list(expected)
    for protocol, gaps in outcome.gaps.groupby("protocol"):
        for key in ("auc", "norm_precision", "precision"):
            assert gaps[key].sum() == pytest.approx(expected[protocol][key] - expected["official"][key], abs=1e-9)
    assert outcome.gaps.protocol.nunique() == 4


def test_the_rules_behind_the_gaps_on_real_results(test_data):
    root = real_lasot(test_data)
    gaps = evaltrack.score(toolkit_results(root, "DiMP50"), "lasot", root=root, protocol="all").gaps

    def main_rule(protocol, key):
        return gaps.rule[gaps[gaps.protocol == protocol][key].abs().idxmax()]

    assert "thresholds" in main_rule("pytracking", "auc")
    assert "misses for P" in main_rule("pytracking", "precision")
    assert "absent frames" in main_rule("got10k", "auc")
    assert "mean of its curve" in main_rule("got10k", "norm_precision")


def test_a_toolkit_that_refuses_leaves_the_others_standing(cli):
    done = cli(
        "score", *toolkit_results(lasot_edge(), "nan"), "--dataset", f"lasot={lasot_edge()}", "--protocol", "all"
    )
    assert done.status == 0
    assert "refused" in done.out and "pytracking refuses NaN" in done.out
    assert f"{EXPECTED['lasot_edge']['nan']['pysot']['auc'] * 100:.4f}" in done.out


@pytest.mark.parametrize(
    "rows",
    [
        "x,GOT-10k,AO,0.722\nx,got10k,SR0.75,0.008",
        "x,got10k,ao,72.2\nx,got10k,sr_0.75,0.8",
        'x,got10k,AO,"72,2 %"\nx,got10k,sr75,0.8%',
    ],
)
def test_added_rows_in_percent_or_as_fractions(tmp_path, rows):
    (tmp_path / "rows.csv").write_text(f"Tracker,Dataset,Metric,Value\n{rows}\n")
    (row,) = read_quoted_rows(tmp_path / "rows.csv")
    assert row.scores == pytest.approx({"ao": 0.722, "sr75": 0.008})


@pytest.mark.parametrize(
    "row", ["x,lasot,EAO,50,", "x,lasot,AUC,n/a,", "x,lasot,AUC,650,", "x,lasot,AUC,65,fraction", "x,lasot,AUC,nan,"]
)
def test_faulty_added_rows(tmp_path, row):
    (tmp_path / "rows.csv").write_text(f"tracker,dataset,metric,value,unit\n{row}\n")
    with pytest.raises(InputError, match=r"rows\.csv, line 2"):
        read_quoted_rows(tmp_path / "rows.csv")


def test_a_sequence_without_flags_is_on_neither_side_of_an_effect(tmp_path):
    results = save_results(tmp_path, noisy(TRUTHS, np.random.default_rng(1), 5))
    flags = {f"clip-{number}": frozenset({"FM"} if number < 3 else ()) for number in range(1, 5)}
    outcome = evaltrack.score(results, dataset_of(TRUTHS, "lasot", attributes=flags))
    effect, scores = outcome.effects.set_index("attribute").raw["FM"], outcome.sequences.auc
    assert effect == pytest.approx(scores[:2].mean() - scores[2:4].mean())
