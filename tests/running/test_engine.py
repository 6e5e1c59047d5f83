import threading

import numpy as np
import pytest
from layouts import index_of, moving_square

from evaltrack import BatchTracker, InputError, Prediction, Tracker
from evaltrack.dataset_adapters.sequence import Frames
from evaltrack.running.engine import Engine
from evaltrack.running.feed import FRAMES_AHEAD
from evaltrack.running.jobs import Failure, Job


class Footage(Frames):
    """The background's red tells whose frame it is."""

    def __init__(self, number, length, damaged=None):
        self.frames, self.damaged, self.read = moving_square(length, shade=number).frames, damaged, 0

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        if index == self.damaged:
            raise InputError("damaged frame")
        self.read += 1
        return self.frames[index]


def jobs_of(*lengths):
    return [
        Job(f"s{n}", Footage(n, length), length, 0, np.array([n, 0, 0, 1.0]), "") for n, length in enumerate(lengths)
    ]


class Witness(BatchTracker):
    """Each box says whose state it is, how many steps that has taken, and whose and which frame it saw."""

    def __init__(self, breaks=lambda frames: False):
        self.breaks, self.batches = breaks, []

    def start(self, frame, box):
        return {"owner": box[0], "steps": 0}

    def step(self, states, frames):
        if self.breaks(frames):
            raise RuntimeError("broken")
        self.batches.append([state["owner"] for state in states])
        for state in states:
            state["steps"] += 1
        pairs = zip(states, frames, strict=True)
        return [Prediction([s["owner"], s["steps"], index_of(f), f[2, 2, 0]], 0.5) for s, f in pairs]


def outcomes(tracker, jobs, batch):
    advanced = []
    found = list(Engine(tracker, batch).track(jobs, advanced.append))
    assert sum(advanced) == sum(job.length for job in jobs)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("read ")]
    failures = {each.sequence: each for each in found if isinstance(each, Failure)}
    return {each.job.sequence: each for each in found if not isinstance(each, Failure)}, failures


def assert_undisturbed(tracks):
    for name, track in tracks.items():
        owner = int(name[1:])
        expected = [[owner, 0, 0, 1]] + [[owner, step, step, owner] for step in range(1, track.job.length)]
        assert track.boxes.tolist() == expected


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_batch_a_fault_costs_only_its_own_sequence(seed):
    random = np.random.default_rng(seed)
    lengths, batch = random.integers(1, 15, 9).tolist(), int(random.integers(1, 7))
    faults = {(owner, int(random.integers(1, 15))) for owner in (1, 4, 5)}
    tracker = Witness(lambda frames: any((frame[2, 2, 0], index_of(frame)) in faults for frame in frames))
    tracks, failures = outcomes(tracker, jobs_of(*lengths), batch)
    expected = {f"s{owner}": index + 1 for owner, index in faults if index < lengths[owner]}
    assert {name: failure.frame for name, failure in failures.items()} == expected
    assert len(tracks) == 9 - len(expected)
    assert max(map(len, tracker.batches)) <= batch
    assert_undisturbed(tracks)


def test_the_longest_go_first_and_free_slots_are_refilled():
    tracker = Witness()
    outcomes(tracker, jobs_of(2, 7, 3), batch=2)
    assert tracker.batches == [[1, 2], [1, 2], [1], [1, 0], [1], [1]]


def test_a_batch_that_is_too_large_shrinks():
    tracker = Witness(lambda frames: len(frames) > 2)
    tracks, failures = outcomes(tracker, jobs_of(*[8] * 9), batch=8)
    assert (len(tracks), failures, max(map(len, tracker.batches))) == (9, {}, 2)
    assert_undisturbed(tracks)


def test_unreadable_and_miscounted_frames_fail_their_sequence():
    jobs = jobs_of(6, 6, 6, 6)
    jobs[0].frames.damaged = 3
    jobs[1].frames.frames.pop()
    jobs[2].frames.frames *= 2
    tracks, failures = outcomes(Witness(), jobs, batch=4)
    assert list(tracks) == ["s3"]
    assert (failures["s0"].frame, failures["s0"].message) == (4, "damaged frame")
    assert "5 frames, but its ground truth has 6" in failures["s1"].message
    assert "12 frames, but its ground truth has 6" in failures["s2"].message


def test_reading_keeps_only_a_few_frames_ahead():
    [job] = jobs_of(40)
    leads = []
    outcomes(Witness(lambda frames: leads.append(job.frames.read - index_of(frames[0]) - 1)), [job], batch=1)
    assert max(leads) <= FRAMES_AHEAD + 1


class Drifter(Tracker):
    def init(self, frame, box):
        self.box = box

    def update(self, frame):
        self.box[0] += 1
        return self.box


def test_a_plain_tracker_that_changes_its_box_in_place_does_not_change_earlier_rows():
    jobs = jobs_of(4, 3)
    tracks, _ = outcomes(Drifter(), jobs, batch=8)
    assert [tracks[name].boxes[:, 0].tolist() for name in ("s0", "s1")] == [[0, 1, 2, 3], [1, 2, 3]]
    assert jobs[0].box[0] == 0


@pytest.mark.parametrize("answer", [None, [1, 2, 3], (True, (1, 2, 3, 4)), "box", {"box": [1, 2, 3, 4]}])
def test_an_answer_that_is_no_box_fails_the_sequence(answer):
    tracker = Drifter()
    tracker.update = lambda frame: answer
    _, failures = outcomes(tracker, jobs_of(3), batch=1)
    assert failures["s0"].frame == 2
    assert "must return x, y, w, h" in failures["s0"].message
