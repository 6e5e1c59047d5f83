import numpy as np
import pytest
from scipy import stats

from evaltrack.analysis.dials import half_level, score_dials
from evaltrack.dataset_adapters.scenes.probe import open_probe


def curves(*trackers):
    """Each tracker's scores are (scenes, levels), at speeds 10, 20 and 40."""
    dataset = open_probe("speed=10,20,40", scenes=len(trackers[0]))
    return score_dials(dataset, np.reshape(trackers, (len(trackers), -1)), baseline=0, seed=0)[0]


@pytest.mark.parametrize(
    ("curve", "level"),
    [([0.8, 0.6, 0.2], 30), ([0.8, 0.4, 0.4], 20), ([0.8, 0, 0.9], 15), ([0.4, 0.9, 0.21], np.inf), ([0, 0, 0], 10)],
)
def test_the_half_score_level_is_the_first_crossing(curve, level):
    assert half_level((10, 20, 40), np.array(curve)) == pytest.approx(level)


def test_a_half_score_level_claims_no_more_than_the_levels_tried():
    scores = curves(
        [[0.9, 0.9, 0]] * 6, [[0.9, 0.8, 0.7]] * 6, [[0.05, 0.04, 0]] * 6, [[0.9, 0.9, 0.8], [0.9, 0.9, 0]] * 3
    )
    outcomes = [scores.half_outcome(row) for row in range(4)]
    assert outcomes == ["reached", "not reached", "fails from the start", "reached"]
    assert [scores.half_levels[row].interval for row in range(4)] == [[20, 40], [40, np.inf], None, [20, np.inf]]


def test_changes_and_differences_are_paired_as_in_students_test():
    random = np.random.default_rng(0)
    first = random.uniform(0.3, 0.8, (12, 1)) + random.normal([0, -0.05, -0.2], 0.02, (12, 3))
    second = first + random.normal(0.03, 0.02, first.shape)
    scores = curves(first, second)
    for estimate, samples in [
        (scores.scores[0, 1], first[:, 1]),
        (scores.changes[0, 1], first[:, 1] - first[:, 0]),
        (scores.differences[1, 2], second[:, 2] - first[:, 2]),
    ]:
        expected = stats.ttest_1samp(samples, 0).confidence_interval()
        assert estimate.interval == pytest.approx(expected, abs=0.06 * np.ptp(expected))


def test_a_scene_that_lacks_a_level_leaves_the_whole_curve():
    dataset = open_probe("speed=10,20", scenes=3)
    del dataset.sequences[1]
    [scores] = score_dials(dataset, np.array([[0, 0.8, 0.7, 0.6, 0.5]]), baseline=0, seed=0)
    assert scores.scenes == 2 and scores.scores.value[0] == pytest.approx([0.7, 0.6])
