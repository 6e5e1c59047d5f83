"""Gets a sequence's frames ready, a few ahead of the tracker."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

from evaltrack.core.boxes import Image
from evaltrack.dataset_adapters.frames import ImageFiles
from evaltrack.dataset_adapters.sequence import count_mismatch
from evaltrack.running.jobs import Job
from evaltrack.running.timing import Meter

FRAMES_AHEAD = 4
MOST_THREADS = 8
FILES_TOGETHER = 8  # waking a thread for each file would cost a twentieth of the time to decode it

T = TypeVar("T")


class Feed:
    def __init__(self, job: Job, decoders: int, meter: Meter) -> None:
        """With no `decoders`, files are still read ahead, but `next` decodes.

        That suits a worker with one core, where a decoding thread would only interrupt the tracker and spoil its times.
        """
        self._meter, self._indices = meter, range(job.start, job.length)
        files = job.frames if isinstance(job.frames, ImageFiles) else None
        self._threads = 1 if files is None else min(max(decoders, 1), MOST_THREADS)
        self._executor = ThreadPoolExecutor(self._threads, f"read {job.sequence}")
        if files is None:
            decode_next = partial(self._decode_next, _exactly(job))
            self._frames = self._ahead(decode_next) if decoders else map(decode_next, self._indices)
        elif decoders:
            self._frames = self._ahead(lambda index: self._decode(files, self._read(files, index), index))
        else:
            encoded = self._ahead(partial(self._read, files), FILES_TOGETHER)
            self._frames = map(partial(self._decode, files), encoded, self._indices)

    def next(self) -> Image:
        """Raises whatever reading this frame raised."""
        with self._meter.timing("waiting"):
            return next(self._frames)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._frames = iter(())  # frees a video's decoder now, not when the collector finds the cycle

    def _ahead(self, work: Callable[[int], T], together: int = 1) -> Iterator[T]:
        """Begins at once, so that the sequences of a batch get their first frames side by side."""
        unbegun = (self._executor.submit(work, index) for index in self._indices)
        depth = FRAMES_AHEAD + self._threads - 1
        begun = deque(islice(unbegun, depth))

        def take(_: int) -> T:
            if len(begun) <= depth:
                begun.extend(islice(unbegun, together))
            return begun.popleft().result()

        return map(take, self._indices)

    def _read(self, files: ImageFiles, index: int) -> bytes:
        with self._meter.timing("reading"):
            return files.encoded(index)

    def _decode(self, files: ImageFiles, data: bytes, index: int) -> Image:
        with self._meter.timing("decoding"):
            return files.decode(data, index)

    def _decode_next(self, frames: Iterator[Image], _: int) -> Image:
        with self._meter.timing("decoding"):
            return next(frames)


def _exactly(job: Job) -> Iterator[Image]:
    """The job's frames. A video can hold more or fewer than it states, so the last is given only once that is known."""
    frames = iter(job.frames)
    count = 0
    for count, frame in enumerate(frames, 1):
        if count == job.length and (extra := sum(1 for _ in frames)):
            raise count_mismatch(job.frames, count + extra, job.length)
        if count > job.start:
            yield frame
    if count < job.length:
        raise count_mismatch(job.frames, count, job.length)
