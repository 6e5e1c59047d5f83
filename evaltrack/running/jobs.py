"""A job is one sequence, checked and ready to track. It ends as a `Track` or as a `Failure`."""

import hashlib
import re
import traceback
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, has_area
from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.sequence import NO_FRAMES, Dataset, Frames, Sequence, count_mismatch
from evaltrack.running.progress import progress_bar

_PIL_ONLY = {"convert", "crop", "getpixel", "height", "mode", "width"}


@dataclass(frozen=True)
class Job:
    sequence: str
    frames: Frames
    length: int
    start: int  # the index of the first frame with a box; nearly always 0
    box: Boxes
    fingerprint: str  # of everything that the tracker is given


@dataclass(frozen=True, eq=False)
class Track:
    """A row for each frame. Rows before the job's start are zero."""

    sequence: str
    fingerprint: str  # the job's
    boxes: Boxes
    seconds: NDArray[np.float64]  # in a batch, an equal share of the step's time
    confidences: NDArray[np.float64]  # NaN where the tracker gave none


@dataclass(frozen=True)
class Failure:
    sequence: str
    frame: int | None  # counted from 1; None if tracking could not begin
    message: str
    traceback: str

    @classmethod
    def of(cls, sequence: str, frame: int | None, error: BaseException) -> "Failure":
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray) and error.name in _PIL_ONLY:
            message += ". Frames are RGB arrays; for PIL images, subclass got10k.trackers.Tracker."
        return cls(sequence, frame, message, "".join(traceback.format_exception(error)))

    def __str__(self) -> str:
        return f"{self.sequence} failed{f' at frame {self.frame}' if self.frame else ''}: {self.message}"


def is_out_of_memory(message: str) -> bool:
    """By the wording, since each library has its own exception."""
    return bool(re.search(r"out of memory|MemoryError|n[o']t allocate memory|ALLOC_FAILED|ResourceExhausted", message))


def prepare(dataset: Dataset) -> tuple[list[Job], list[Failure]]:
    """The checks that are cheap enough to make before a model is loaded."""
    if dataset.sequences and all(sequence.frames is None for sequence in dataset.sequences):
        raise InputError(
            f"This copy of {dataset.name} has annotations but no frames, so it serves for `score` and `report` only. "
            "To track, point --root at the dataset itself."
        )
    jobs, failures = [], []
    with progress_bar(f"Checking {dataset.key}", len(dataset.sequences), "sequences", delay=2) as bar:
        for sequence in dataset.sequences:
            try:
                jobs.append(_job(sequence, dataset.labels_hidden))
            except (InputError, OSError) as error:
                failures.append(Failure.of(sequence.name, None, error))
            bar.update()
    return jobs, failures


def length_of(sequence: Sequence, labels_hidden: bool) -> int:
    return len(sequence.frames or ()) if labels_hidden else len(sequence.labels.boxes)


def _job(sequence: Sequence, labels_hidden: bool) -> Job:
    frames, boxes = sequence.frames, sequence.labels.boxes
    if frames is None:
        raise InputError(NO_FRAMES)
    length = length_of(sequence, labels_hidden)
    if not frames.has_length(length):
        raise count_mismatch(frames, len(frames), length)
    usable = np.flatnonzero(has_area(boxes))
    if not len(usable):
        raise InputError("Its ground truth has no box with a width and a height to start from. Restore or correct it.")
    start = int(usable[0])
    inputs = f"{frames.fingerprint()} {length} {start} {boxes[start].round(4).tolist()}"
    return Job(sequence.name, frames, length, start, boxes[start], hashlib.sha256(inputs.encode()).hexdigest())
