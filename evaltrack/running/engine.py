"""The tracking loop: steps several sequences together, and refills a slot as soon as its sequence ends."""

import logging
from collections.abc import Callable, Generator
from time import perf_counter
from typing import Any

import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.running.feed import Feed
from evaltrack.running.jobs import Failure, Job, Track
from evaltrack.running.seeding import seed_everything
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

    def __init__(self, job: Job) -> None:
        self.job = job
        self.feed = Feed(job)
        self.index = job.start
        self.track = Track(job, np.zeros((job.length, 4)), np.zeros(job.length), np.full(job.length, np.nan))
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
        self.device = str(getattr(tracker, "device", "")) or None
        default = 32 if "cuda" in (self.device or "") else 8
        self.batch = (batch or default) if isinstance(tracker, BatchTracker) else 1
        self.frames_tracked = 0
        self.seconds_tracking = 0.0
        self.seconds_waiting = 0.0  # for frames

    def track(
        self, jobs: list[Job], advance: Callable[[int], object] = lambda frames: None
    ) -> Generator[Track | Failure, None, None]:
        """Each job's outcome as it ends. `advance` is told of frames that are done with, tracked or not."""
        waiting = sorted(jobs, key=lambda job: job.length)  # taken from the end: no long one is left to run alone
        slots: list[_Slot] = []
        try:
            while waiting or slots:
                running = len(slots)
                while waiting and len(slots) < self.batch:
                    slots.append(_Slot(waiting.pop()))
                before = sum(slot.index for slot in slots[:running])
                self._step([slot for slot in slots[:running] if self._read(slot)])
                for slot in slots[running:]:
                    if self._read(slot):
                        self._start(slot)
                advance(sum(slot.job.length if slot.ended else slot.index for slot in slots) - before)
                for slot in [slot for slot in slots if slot.ended]:
                    slot.feed.close()
                    slots.remove(slot)
                    yield slot.failure or slot.track
        finally:
            for slot in slots:
                slot.feed.close()

    def _read(self, slot: _Slot) -> bool:
        began = perf_counter()
        try:
            slot.frame = slot.feed.next()
        except Exception as error:
            slot.fail(error)
        self.seconds_waiting += perf_counter() - began
        return not slot.failure

    def _start(self, slot: _Slot) -> None:
        seed_everything(self._seed, slot.job.sequence)
        began = perf_counter()
        try:
            slot.state = self._tracker.start(slot.frame, slot.job.box.copy())
        except _FAULTS as error:
            slot.fail(error)
        else:
            self._record([slot], [slot.job.box], began)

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
            self._record(slots, answers, began)
            return
        # Outside the handler, whose traceback would hold on to the failed batch's memory.
        for slot in slots:
            self._step_together([slot])
        if not any(slot.failure for slot in slots):  # the size was at fault, as when memory runs out
            self.batch = len(slots) // 2
            log.warning(f"A batch of {len(slots)} failed ({fault:.200}). Going on with batches of {self.batch}.")

    def _record(self, slots: list[_Slot], answers: list[Any], began: float) -> None:
        seconds = perf_counter() - began
        self.seconds_tracking += seconds
        self.frames_tracked += len(slots)
        for index, slot in enumerate(slots):
            try:
                if len(answers) != len(slots):
                    raise ValueError(f"step() gave {len(answers)} predictions for {len(slots)} sequences")
                slot.record(answers[index], seconds / len(slots))
            except Exception as error:
                slot.fail(error)
