"""What every registered tracker promises."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from layouts import moving_square
from tiny_sam2 import tiny_sam2

from evaltrack import BatchTracker
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.spec import resolve
from evaltrack.trackers.wrappers import as_numbers

CLIP = moving_square(3)
STAND_INS = {"sam2": tiny_sam2}  # for weights that would have to be downloaded


@pytest.fixture(scope="module", params=TRACKERS)
def tracker(request, tmp_path_factory):
    """Built as a worker process builds it."""
    name, entry = request.param, TRACKERS[request.param]
    if entry.extra and entry.obstacle():
        pytest.skip(f"{name} {entry.obstacle()}")
    spec = resolve(name, STAND_INS[name](tmp_path_factory.mktemp(name)) if entry.pretrained else None)
    assert spec.built_in
    return pickle.loads(cloudpickle.dumps(spec)).build(device="cpu")


def follow(tracker, frames, box):
    tracker.init(frames[0], np.array(box, float))
    return np.array([as_numbers(tracker.update(frame))[0] for frame in frames[1:]])


def are_real(boxes):
    return np.isfinite(boxes).all() and (boxes[:, 2:] > 0).all()


AWKWARD_BOXES = {
    "corner": [0, 0, 16, 16],
    "over the far edge": [88, 40, 20, 20],
    "over the near edge": [-5, -5, 12, 12],
    "one pixel inside": [95, 47, 30, 30],
    "tiny": [40, 20, 2, 2],
    "less than a pixel": [40.2, 20.2, 0.4, 0.4],
    "thin": [10.5, 3.25, 1, 40],
    "flat": [2, 20, 90, 1],
    "whole frame": [0, 0, 96, 48],
    "beyond the frame": [-50, -50, 200, 150],
}


@pytest.mark.parametrize("box", AWKWARD_BOXES.values(), ids=AWKWARD_BOXES)
def test_awkward_first_boxes_give_real_boxes(tracker, box):
    assert are_real(follow(tracker, CLIP.frames, box))


def test_a_target_that_leaves_the_view(tracker):
    frames = [np.pad(CLIP.frames[0][:, shift:], [(0, 0), (0, shift), (0, 0)], "edge") for shift in range(0, 42, 6)]
    assert are_real(follow(tracker, frames, CLIP.boxes[0]))


def test_a_blank_first_frame(tracker):
    assert are_real(follow(tracker, [np.zeros_like(CLIP.frames[0]), *CLIP.frames[:2]], CLIP.boxes[0]))


def test_grey_frames_a_target_that_vanishes_and_a_change_of_size(tracker):
    grey = np.repeat(CLIP.frames[0][..., :1], 3, axis=2)
    boxes = follow(tracker, [grey, np.zeros_like(grey), np.zeros((20, 30, 3), np.uint8)], CLIP.boxes[0])
    assert are_real(boxes)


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


def test_naming_and_listing_trackers_does_not_load_pytorch():
    script = (
        "import sys; from evaltrack.trackers import registry, spec\n"
        "[spec.resolve(name) for name, entry in registry.TRACKERS.items() if not entry.obstacle()]\n"
        "from evaltrack.cli.listing import list_known; list_known()\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
