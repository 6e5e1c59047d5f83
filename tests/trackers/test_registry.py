"""What every registered tracker promises."""

import subprocess
import sys

import numpy as np
import pytest
from layouts import moving_square

from evaltrack import BatchTracker
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.spec import resolve
from evaltrack.trackers.wrappers import as_numbers

CLIP = moving_square(3)


@pytest.fixture(scope="module", params=TRACKERS)
def tracker(request):
    return resolve(request.param).build(device="cpu")


def follow(tracker, frames, box):
    tracker.init(frames[0], np.array(box, float))
    return np.array([as_numbers(tracker.update(frame))[0] for frame in frames[1:]])


@pytest.mark.parametrize(
    "box",
    [[0, 0, 16, 16], [88, 40, 20, 20], [-5, -5, 12, 12], [40, 20, 2, 2], [0, 0, 96, 48], [10.5, 3.25, 1, 40]],
    ids=["corner", "over the far edge", "over the near edge", "tiny", "whole frame", "thin"],
)
def test_awkward_first_boxes_give_real_boxes(tracker, box):
    boxes = follow(tracker, CLIP.frames, box)
    assert np.isfinite(boxes).all() and (boxes[:, 2:] > 0).all()


def test_grey_frames_a_target_that_vanishes_and_a_change_of_size(tracker):
    grey = np.repeat(CLIP.frames[0][..., :1], 3, axis=2)
    boxes = follow(tracker, [grey, np.zeros_like(grey), np.zeros((20, 30, 3), np.uint8)], CLIP.boxes[0])
    assert np.isfinite(boxes).all() and (boxes[:, 2:] > 0).all()


def test_a_sequence_does_not_depend_on_the_one_before_and_frames_are_left_alone(tracker):
    frames = [frame.copy() for frame in CLIP.frames]
    first = follow(tracker, frames, CLIP.boxes[0])
    follow(tracker, moving_square(3, shade=200).frames, [50, 5, 30, 20])
    np.testing.assert_array_equal(follow(tracker, frames, CLIP.boxes[0]), first)
    np.testing.assert_array_equal(frames, CLIP.frames)


def test_a_batch_gives_the_boxes_of_single_sequences(tracker):
    if not isinstance(tracker, BatchTracker):
        pytest.skip("tracks one sequence at a time")
    clips = [CLIP, moving_square(3, shade=200)]
    states = [tracker.start(clip.frames[0], clip.boxes[0]) for clip in clips]
    steps = [[each.box for each in tracker.step(states, [clip.frames[n] for clip in clips])] for n in (1, 2)]
    alone = [follow(tracker, clip.frames, clip.boxes[0]) for clip in clips]
    np.testing.assert_allclose(np.swapaxes(steps, 0, 1), alone, atol=0.01)


def test_naming_trackers_does_not_load_pytorch():
    script = (
        "import sys; from evaltrack.trackers import registry, spec\n"
        "for name in registry.TRACKERS: spec.resolve(name)\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
