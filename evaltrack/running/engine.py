"""The tracking loop: steps several sequences together. They may join and leave at any step."""

import logging
from time import perf_counter
from typing import Any

import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.running.feed import Feed
from evaltrack.running.jobs import Failure, Job, Track
from evaltrack.running.seeding import seed_everything
from evaltrack.running.timing import Meter
from evaltrack.trackers.base import BatchTracker, Tracker
from evaltrack.trackers.wrappers import as_numbers

log = logging.getLogger("evaltrack")

_FAULTS = (Exception, SystemExit)  # research code calls exit() on errors; Ctrl-C still ends the run


class _OneAtATime(BatchTracker[None]):
    """A plain tracker holds its sequence's state itself, so it runs as a batch of one."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def start(self, frame: Image, box: Boxes) -> None:
        self._tracker.init(frame, box)

    def step(self, states: list[None], frames: list[Image]) -> list[Any]:
        return [self._tracker.update(frames[0])]


class _Slot:
    """A sequence in progress."""

    frame: Image  # the one at `index`
    state: Any

    def __init__(self, job: Job, feed: Feed) -> None:
        self.job, self.feed = job, feed
        self.index = job.start
        rows = np.zeros((job.length, 4)), np.zeros(job.length), np.full(job.length, np.nan)
        self.track = Track(job.sequence, job.fingerprint, *rows)
        self.failure: Failure | None = None

    def record(self, answer: Any, seconds: float) -> None:
        self.track.boxes[self.index], self.track.confidences[self.index] = as_numbers(answer)
        self.track.seconds[self.index] = seconds
        self.index += 1

    def fail(self, error: BaseException) -> None:
        self.failure = Failure.of(self.job.sequence, self.index + 1, error)

    @property
    def ended(self) -> bool:
        return self.failure is not None or self.index == self.job.length


class Engine:
    def __init__(self, tracker: Tracker, batch: int | None = None, seed: int = 0) -> None:
        self._tracker: BatchTracker[Any] = tracker if isinstance(tracker, BatchTracker) else _OneAtATime(tracker)
        self._seed = seed
        self._slots: list[_Slot] = []
        self._seconds_cropping = getattr(tracker, "seconds_cropping", 0.0)
        self.device = str(getattr(tracker, "device", None) or "") or None
        self.batch = (batch or self._default_batch()) if isinstance(tracker, BatchTracker) else 1
        self.meter = Meter()
        self.has_stepped = False

    @property
    def held(self) -> int:
        return len(self._slots)

    @property
    def frames_left(self) -> int:
        return sum(slot.job.length - slot.index for slot in self._slots)

    @property
    def next_frame(self) -> int:
        """Of the sequence that has been here longest, counted from 1."""
        return self._slots[0].index + 1

    def add(self, jobs: list[Job], decoders: int) -> None:
        self._slots += [_Slot(job, Feed(job, decoders, self.meter)) for job in jobs]

    def advance(self) -> list[Track | Failure]:
        """Takes every sequence one frame on, and gives the outcomes of those that end."""
        new = [slot for slot in self._slots if slot.index == slot.job.start]
        self._step([slot for slot in self._slots if slot.index > slot.job.start and self._read(slot)])
        for slot in new:
            if self._read(slot):
                self._start(slot)
        if (cropping := getattr(self._tracker, "seconds_cropping", None)) is not None:
            self.meter.add(cropping=cropping - self._seconds_cropping)
            self._seconds_cropping = cropping
        ended = [slot for slot in self._slots if slot.ended]
        for slot in ended:
            slot.feed.close()
            self._slots.remove(slot)
        return [slot.failure or slot.track for slot in ended]

    def close(self) -> None:
        for slot in self._slots:
            slot.feed.close()

    def _default_batch(self) -> int:
        preferred = getattr(self._tracker, "batch", None)
        if isinstance(preferred, int) and preferred > 0:  # a plug-in may use the name for something else
            return preferred
        return 32 if "cuda" in (self.device or "") else 8

    def _read(self, slot: _Slot) -> bool:
        try:
            slot.frame = slot.feed.next()
        except Exception as error:
            slot.fail(error)
        return not slot.failure

    def _start(self, slot: _Slot) -> None:
        seed_everything(self._seed, slot.job.sequence)
        began = perf_counter()
        try:
            slot.state = self._tracker.start(slot.frame, slot.job.box.copy())
        except _FAULTS as error:
            slot.fail(error)
        else:
            self._record([slot], [slot.job.box], "starting", began)

    def _step(self, slots: list[_Slot]) -> None:
        for first in range(0, len(slots), size := self.batch):
            self._step_together(slots[first : first + size])

    def _step_together(self, slots: list[_Slot]) -> None:
        began = perf_counter()
        try:
            answers = list(self._tracker.step([slot.state for slot in slots], [slot.frame for slot in slots]))
        except _FAULTS as error:
            if len(slots) == 1:
                slots[0].fail(error)
                return
            fault = f"{type(error).__name__}: {error}"
        else:
            self._record(slots, answers, "stepping", began)
            self.has_stepped = True
            return
        # Outside the handler, whose traceback would hold on to the failed batch's memory.
        for slot in slots:
            self._step_together([slot])
        if not any(slot.failure for slot in slots):  # the size was at fault, as when memory runs out
            self.batch = len(slots) // 2
            log.warning(f"A batch of {len(slots)} failed ({fault:.200}). Going on with batches of {self.batch}.")

    def _record(self, slots: list[_Slot], answers: list[Any], activity: str, began: float) -> None:
        seconds = perf_counter() - began
        self.meter.add(**{activity: seconds}, frames=len(slots), steps=activity == "stepping")
        for index, slot in enumerate(slots):
            try:
                if len(answers) != len(slots):
                    raise ValueError(f"step() gave {len(answers)} predictions for {len(slots)} sequences")
                slot.record(answers[index], seconds / len(slots))
            except Exception as error:
                slot.fail(error)
