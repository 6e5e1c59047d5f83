import cv2
import numpy as np
import pytest

from evaltrack.core.errors import InputError
from evaltrack.trackers.lstm.tracker import Lstm
from evaltrack.trackers.transt.tracker import TransT
from evaltrack.trackers.weights import SHIPPED

WEIGHTS = SHIPPED / "lstm.safetensors"


def scene(seed, length=12):
    """A patterned square that crosses a blurred background."""
    random = np.random.default_rng(seed)
    background = cv2.resize(random.integers(60, 160, (6, 8, 3), dtype=np.uint8), (200, 150))
    target = random.integers(0, 256, (4, 4, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    boxes = np.array([[20 + 9 * index, 30 + 4 * index, 32, 32] for index in range(length)])
    frames = [background.copy() for _ in boxes]
    for frame, (x, y, _, _) in zip(frames, boxes, strict=True):
        frame[y : y + 32, x : x + 32] = target
    return frames, boxes.astype(float)


def follow(tracker, frames, boxes):
    tracker.init(frames[0], boxes[0])
    return np.array([tracker.update(frame).box for frame in frames[1:]])


def test_the_shipped_weights_follow_a_moving_target_with_the_help_of_their_memory():
    frames, boxes = scene(0)
    found = follow(Lstm(device="cpu"), frames, boxes)
    np.testing.assert_allclose(found, boxes[1:], atol=5)
    forgetful = follow(Lstm(device="cpu", reset_every=1), frames, boxes)
    assert np.array_equal(found[0], forgetful[0]) and np.abs(found - forgetful).max() > 0.05
    assert WEIGHTS.stat().st_size < 12e6


def test_a_batch_gives_the_boxes_of_single_sequences():
    tracker, scenes = Lstm(device="cpu"), [scene(seed, 4) for seed in (1, 2)]
    states = [tracker.start(frames[0], boxes[0]) for frames, boxes in scenes]
    together = [
        [each.box for each in tracker.step(states, [frames[index] for frames, _ in scenes])] for index in (1, 2, 3)
    ]
    np.testing.assert_allclose(together, np.stack([follow(tracker, *each) for each in scenes], axis=1), atol=0.01)


def test_weights_of_the_other_network_and_impossible_parameters_are_refused():
    with pytest.raises(InputError, match="--tracker lstm"):
        Lstm(SHIPPED / "transt.safetensors")
    with pytest.raises(InputError, match="TransT"):
        TransT(WEIGHTS)
    with pytest.raises(InputError, match="size_rate must be"):
        Lstm(size_rate=2)
