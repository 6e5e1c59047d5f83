"""What must hold for any boxes, under every protocol."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scoring_cases import dataset_of, noisy, save_results, wandering

import evaltrack
from evaltrack.dataset_adapters.sequence import Labels
from evaltrack.scoring.measures import Truth
from evaltrack.scoring.protocols import TOOLKITS, find_protocol

PROTOCOLS = [find_protocol(name, dataset_of({}, "lasot")) for name in (*TOOLKITS, "trackingnet")]
WHOLE_BOXES = st.lists(st.tuples(*[st.integers(1, 30)] * 4), min_size=4, max_size=4).map(
    lambda own: np.array(own, float)
)
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def measured(truth, boxes, protocol):
    return Truth(Labels.always_present(truth), protocol).measure(boxes)


def pixels(box):
    left, top, width, height = box.astype(int)
    return {(x, y) for x in range(left, left + width) for y in range(top, top + height)}


@seeded
@given(WHOLE_BOXES)
def test_equal_boxes_overlap_exactly_one(boxes):
    for protocol in PROTOCOLS:
        found = measured(boxes, boxes, protocol)
        # got10k adds 2^-52 to the union, which shows in a box of one pixel.
        exact = boxes[:, 2:].prod(axis=1) > (protocol.overlap == "continuous_epsilon")
        assert (found.overlap[exact] == 1).all() and (found.error == 0).all()
        assert measured(boxes / 7 + 1, boxes / 7 + 1, protocol).overlap == pytest.approx(1, abs=1e-13)


@seeded
@given(WHOLE_BOXES, WHOLE_BOXES, st.integers(0, 500))
def test_overlap_is_the_share_of_common_pixels_wherever_the_boxes_lie(truth, boxes, shift):
    boxes[0] = truth[0]
    shares = [len(pixels(a) & pixels(b)) / len(pixels(a) | pixels(b)) for a, b in zip(truth, boxes, strict=True)]
    distances = np.hypot(*(truth[:, :2] + truth[:, 2:] / 2 - boxes[:, :2] - boxes[:, 2:] / 2).T)
    moved = np.array([shift, shift, 0, 0])
    for protocol in PROTOCOLS:
        for found in (measured(truth + moved, boxes + moved, protocol), measured(boxes, truth, protocol)):
            assert found.overlap == pytest.approx(shares) and found.error == pytest.approx(distances)


@pytest.mark.parametrize("protocol", [*TOOLKITS, "trackingnet"])
def test_scores_ignore_the_order_of_sequences_and_never_fall_when_a_box_is_corrected(tmp_path, protocol):
    random = np.random.default_rng(0)
    truths = wandering(random)
    rough = noisy(truths, random, 15)
    mended = {name: np.where(random.random((40, 1)) < 0.3, truths[name], boxes) for name, boxes in rough.items()}
    folders = [save_results(tmp_path / "rough", rough), save_results(tmp_path / "mended", mended)]
    forward, backward = (
        evaltrack.score(folders, dataset_of(own), protocol=protocol).table[["auc", "precision"]].to_numpy()
        for own in (truths, dict(reversed(truths.items())))
    )
    assert forward == pytest.approx(backward, abs=1e-14)
    assert ((forward[0] > 0) & (forward[0] < forward[1]) & (forward[1] <= 1)).all()


def test_an_attribute_that_no_sequence_has_is_never_scored_as_zero(tmp_path):
    truths = wandering(np.random.default_rng(0))
    flags = {name: frozenset({"BC"} if name == "clip-1" else {"FM"}) for name in truths}
    outcome = evaltrack.score(save_results(tmp_path, truths), dataset_of(truths, "lasot", attributes=flags))
    found = outcome.to_json()["trackers"][0]["attributes"]
    assert [(found[name]["sequences"], found[name]["auc"]) for name in ("IV", "BC")] == [(0, None), (1, None)]
    assert found["FM"]["sequences"] == 5 and found["FM"]["auc"] > 0.9
