import numpy as np
import pytest
from scoring_cases import dataset_of, noisy, real_lasot, save_results, toolkit_results, wandering

import evaltrack
from evaltrack.analysis.bootstrap import compare_means, holm
from evaltrack.analysis.effects import attribute_effects
from evaltrack.analysis.findings import verdicts

TRIALS = 400  # a coverage of 95% then has a standard error of 1.1 points


def covered(estimates, truth):
    return ((estimates.low <= truth) & (truth <= estimates.high)).mean()


@pytest.mark.parametrize("sequences", [6, 16, 100])
@pytest.mark.parametrize("pooled", [False, True])
def test_intervals_cover_the_truth_in_simulation(sequences, pooled):
    rng = np.random.default_rng(sequences)
    # Each trial takes the place of a metric. The second tracker shares the videos' difficulty, and gains 0.03.
    first = 0.1 + 0.8 * rng.beta(3, 2, (TRIALS, sequences))
    values = np.array([first, first + rng.normal(0.03, 0.05, first.shape)])
    weights = np.broadcast_to(rng.integers(50, 200, sequences) if pooled else 1.0, values.shape)
    scores, differences = compare_means(values, weights.astype(float), baseline=0, seed=0)
    assert 0.92 <= covered(scores, np.array([[0.58], [0.61]])) <= 0.98
    assert 0.92 <= 2 * covered(differences, 0.03) <= 0.98  # the baseline's own difference is 0, and covers nothing
    assert (((differences.low > 0) | (differences.high < 0)) == differences.significant).all()


def test_pooling_weighs_long_sequences_more():
    scores, _ = compare_means(np.array([[[0.2, 0.8, 0.8]]]), np.array([[[80.0, 10, 10]]]), 0, 0)
    assert scores[0, 0].value == pytest.approx(0.32)


def test_holm_by_hand():
    corrected = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    assert corrected == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)


def test_regression_tells_a_cause_from_its_companion():
    rng = np.random.default_rng(1)
    hits, raw = [], []
    for trial in range(150):
        cause = rng.random(80) < 0.4
        companion = np.where(rng.random(80) < 0.7, cause, rng.random(80) < 0.4)
        values = 0.6 - 0.2 * cause + rng.normal(0, 0.05 + 0.1 * cause)
        effects = attribute_effects(np.column_stack([cause, companion]), values, np.ones(80), trial)
        hits.append(covered(effects.adjusted, np.array([-0.2, 0])))
        raw.append(effects.raw[1].value)
        assert raw[-1] == pytest.approx(values[companion].mean() - values[~companion].mean())
    assert 0.92 <= np.mean(hits) <= 0.99
    assert np.mean(raw) < -0.1


def test_attributes_that_always_come_together_get_no_adjusted_effect():
    rng = np.random.default_rng(2)
    twin, other = rng.random((2, 40)) < 0.5
    effects = attribute_effects(np.column_stack([twin, twin, other, np.zeros(40)]), rng.random(40), np.ones(40), 0)
    assert np.isnan(effects.adjusted.value).tolist() == [True, True, False, True]
    assert np.isnan(effects.raw.value).tolist() == [False, False, False, True]


def test_verdicts_and_seeds(tmp_path):
    rng = np.random.default_rng(3)
    truths = wandering(rng, 12)
    base = noisy(truths, rng, 4)
    runs = {"base": base, "copy": base, "alike": noisy(truths, rng, 4), "better": noisy(truths, rng, 1)}
    given = [save_results(tmp_path / name, results) for name, results in runs.items()]
    outcome = evaltrack.score(given, dataset_of(truths))
    copy, alike, better = verdicts(outcome.evaluations[0])
    assert (
        "same AUC" in copy
        and "cannot be told from noise" in alike
        and "ahead of base" in better
        and "more than noise" in better
    )

    def intervals(results, **options):
        return evaltrack.score(results, dataset_of(truths), **options).to_json()["trackers"][0]["intervals"]["auc"]

    assert intervals(given) == intervals(given) == pytest.approx(intervals(given[0]))
    assert intervals(given) != intervals(given, seed=1)


def test_one_sequence_has_no_interval(tmp_path):
    truths = wandering(np.random.default_rng(0), 1)
    assert (
        evaltrack.score(save_results(tmp_path, truths), dataset_of(truths)).to_json()["trackers"][0]["intervals"]["auc"]
        is None
    )


def test_dimp_against_atom_on_lasot(test_data):
    root = real_lasot(test_data)
    outcome = evaltrack.score(toolkit_results(root, "ATOM", "DiMP50"), "lasot", root=root)
    columns = ["difference", "difference_low", "difference_high"]
    assert outcome.differences.loc[0, columns].tolist() == pytest.approx([0.0565, 0.037, 0.077], abs=0.002)
    fast = outcome.attributes.query("tracker == 'DiMP50' and attribute == 'FM'").iloc[0]
    assert [fast[f"auc_{column}"] for column in columns] == pytest.approx([0.0396, -0.005, 0.086], abs=0.003)
    assert fast.auc_p_holm > fast.auc_p > 0.05
    effects = (
        outcome.effects.query("tracker == 'DiMP50'").set_index("attribute").loc[["FOC", "BC"], ["raw", "adjusted"]]
    )
    assert effects.to_numpy() == pytest.approx(np.array([[-0.120, -0.031], [-0.089, -0.097]]), abs=0.0005)
