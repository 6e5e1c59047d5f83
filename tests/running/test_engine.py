import threading
import weakref
from contextlib import closing

import numpy as np
import pytest
from layouts import index_of, moving_square

from evaltrack import BatchTracker, InputError, Prediction, Tracker
from evaltrack.dataset_adapters.sequence import Frames
from evaltrack.running import machine
from evaltrack.running.feed import FRAMES_AHEAD
from evaltrack.running.hosts import HERE, ThisProcess
from evaltrack.running.jobs import Failure, Job
from evaltrack.running.pool import Pool
from evaltrack.running.settings import Settings
from evaltrack.running.staffing import Staffing, sites_of
from evaltrack.running.timing import Tally
from evaltrack.trackers.spec import resolve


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


class Threadless:
    """A machine whose lanes all take turns in this process."""

    def __init__(self, cores):
        self.count, self.started = cores, 0

    def cores(self):
        return {HERE: self.count}

    def start(self, host, threads, timeout):
        self.started += 1
        return ThisProcess()


def outcomes(tracker, jobs, batch, workers=1, hosts=None, device="auto", built_in=False, tally=None):
    spec = resolve(tracker)
    spec.source = "static" if built_in else spec.source
    staffing, advanced = Staffing.of([jobs], workers, spec), []
    with closing(Pool(spec, Settings(device, batch=batch), hosts or Threadless(2), staffing)) as pool:
        found = list(pool.track(jobs, 0, tally or Tally(), advanced.append))
    assert sum(advanced) == sum(job.length for job in jobs)
    assert sorted(each.sequence for each in found) == sorted(job.sequence for job in jobs)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("read ")]
    failures = {each.sequence: each for each in found if isinstance(each, Failure)}
    return {each.sequence: each for each in found if not isinstance(each, Failure)}, failures


def assert_undisturbed(tracks):
    for name, track in tracks.items():
        owner = int(name[1:])
        expected = [[owner, 0, 0, 1]] + [[owner, step, step, owner] for step in range(1, len(track.boxes))]
        assert track.boxes.tolist() == expected


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_batch_and_the_lanes_a_fault_costs_only_its_own_sequence(seed):
    random = np.random.default_rng(seed)
    lengths, batch = random.integers(1, 15, 9).tolist(), int(random.integers(1, 7))
    faults = {(owner, int(random.integers(1, 15))) for owner in (1, 4, 5)}
    tracker = Witness(lambda frames: any((frame[2, 2, 0], index_of(frame)) in faults for frame in frames))
    tracks, failures = outcomes(tracker, jobs_of(*lengths), batch, workers=1 + seed % 3)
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


def test_a_trackers_own_batch_is_the_default():
    tracker = Witness()
    tracker.batch = 3
    outcomes(tracker, jobs_of(*[4] * 9), batch=None)
    assert max(map(len, tracker.batches)) == 3


def test_lanes_share_the_frames_evenly_though_one_batch_could_hold_them_all():
    made = []
    outcomes(lambda: made.append(Witness()) or made[-1], jobs_of(20, 20, 12, 12), batch=8, workers=2)
    assert [sum(map(len, tracker.batches)) for tracker in made] == [30, 30]


@pytest.mark.parametrize(
    ("device", "built_in", "copies", "lanes"),
    [
        ("cpu", True, 99, {"cpu": 8}),
        ("cpu", False, 99, {"cpu": 8}),
        ("cpu", True, 3, {"cpu": 3}),
        ("cuda", True, 99, {"cuda": 4}),
        ("cuda:0,cuda:1", True, 99, {"cuda:0": 4, "cuda:1": 4}),
        ("cuda:0,cuda:1", False, 99, {"cuda:0": 1, "cuda:1": 1}),
    ],
)
def test_the_default_lanes_suit_the_cores_the_memory_and_the_devices(monkeypatch, device, built_in, copies, lanes):
    monkeypatch.setattr(machine, "room_for_copies", lambda: copies)
    monkeypatch.setattr(machine, "describe", lambda device: {})
    made = []

    def make(device):
        made.append(Witness())
        made[-1].device = device
        return made[-1]

    tracks, _ = outcomes(make, jobs_of(*[30] * 30), 2, None, Threadless(8), device, built_in)
    assert {name: sum(each.device == name and bool(each.batches) for each in made) for name in lanes} == lanes
    assert len(made) == sum(lanes.values())
    assert_undisturbed(tracks)


@pytest.mark.parametrize(("opened", "lanes"), [(False, 4), (True, 1)])
def test_a_plug_in_whose_device_is_auto_is_on_a_gpu_only_if_it_has_opened_one(monkeypatch, opened, lanes):
    monkeypatch.setattr(machine, "room_for_copies", lambda: 99)
    monkeypatch.setattr(machine, "has_opened_gpu", lambda: opened)
    monkeypatch.setattr(Witness, "device", "auto", raising=False)
    outcomes(Witness, jobs_of(*[30] * 20), 1, None, hosts := Threadless(4))
    assert hosts.started == lanes


@pytest.mark.parametrize(("lengths", "lanes", "threads"), [([50] * 3, 1, 8), ([900, 90], 1, 8), ([500] * 4, 4, 2)])
def test_cores_that_no_lane_could_use_become_threads(monkeypatch, lengths, lanes, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    staffing = Staffing.of([[Job("s", None, length, 0, None, "") for length in lengths]], None, resolve("static"))
    [site] = sites_of({HERE: 8}, ["auto"])
    assert (staffing.expected(site), staffing.threads(site)) == (lanes, threads)


@pytest.mark.parametrize(("megabytes", "length", "lanes"), [(9, 12, 1), (90, 12, 2), (90, 5, 1)])
def test_a_large_network_gets_a_second_lane_for_few_frames(tmp_path, megabytes, length, lanes):
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(megabytes << 20)
    spec = resolve(lambda weights: Witness(), tmp_path / "weights")
    assert Staffing.of([jobs_of(length, length)], None, spec).planned(8) == lanes


@pytest.mark.parametrize("group", ["0::/job/step", "3:cpu,cpuacct:/job"])
def test_a_control_groups_quota_limits_the_cores(monkeypatch, group):
    contents = {
        "/proc/self/cgroup": group,
        "/sys/fs/cgroup/job/step/cpu.max": "max 100000",
        "/sys/fs/cgroup/job/cpu.max": "250000 100000",
        "/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "300000",
        "/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    }
    monkeypatch.setattr(machine, "_read", lambda path: contents.get(str(path), ""))
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert machine.usable_cores() == 3


@pytest.mark.parametrize(("workers", "batch"), [(1, 8), (3, 1), (2, 4)])
def test_a_device_with_memory_for_one_sequence_still_tracks_them_all(workers, batch):
    class State(dict): ...

    alive = weakref.WeakValueDictionary()

    class Hungry(Witness):
        def start(self, frame, box):
            if alive:
                raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
            return alive.setdefault(box[0], State(super().start(frame, box)))

    tracks, failures = outcomes(Hungry, jobs_of(*[5] * 6), batch, workers)
    assert (len(tracks), failures) == (6, {})
    assert_undisturbed(tracks)


def test_a_sequence_that_never_fits_in_memory_fails():
    def breaks(frames):
        if any(frame[2, 2, 0] == 1 for frame in frames):
            raise MemoryError

    tracks, failures = outcomes(Witness(breaks), jobs_of(*[5] * 6), batch=4, workers=2)
    assert (len(tracks), list(failures)) == (5, ["s1"])


def test_a_lane_too_many_is_done_without_but_a_device_that_does_not_work_is_an_error():
    made = []

    def make(device):
        if made:
            raise RuntimeError(f"no room on {device}")
        made.append(Witness())
        return made[0]

    assert len(outcomes(make, jobs_of(4, 4, 4), batch=1, workers=3)[0]) == 3
    made.clear()
    with pytest.raises(InputError, match="no room on cuda:7"):
        outcomes(make, jobs_of(4, 4, 4), batch=1, device="cuda:0,cuda:7")


def test_the_time_in_a_tracker_is_split_and_frame_times_add_up_to_it():
    class Cropping(Witness):
        seconds_cropping = 5.0

        def step(self, states, frames):
            self.seconds_cropping += 1e-7
            return super().step(states, frames)

    tracks, _ = outcomes(Cropping(), jobs_of(6, 6), batch=2, tally=(tally := Tally()))
    timing = tally.finish()
    assert (timing.frames, timing.batch, timing.amortised, timing.single_stream) == (12, 2, True, False)
    assert timing.seconds_in["cropping"] == pytest.approx(5e-7)
    in_files = sum(track.seconds.sum() for track in tracks.values())
    assert timing.seconds_in["cropping"] + timing.seconds_in["network"] == pytest.approx(in_files)
    assert timing.latency_seconds == pytest.approx(2 * tracks["s0"].seconds[1:].mean())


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
