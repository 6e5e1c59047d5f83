"""Reads and decodes a sequence in a thread, a few frames ahead of the tracker."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread

from evaltrack.core.boxes import Image
from evaltrack.dataset_adapters.sequence import count_mismatch
from evaltrack.running.jobs import Job

FRAMES_AHEAD = 4


class Feed:
    def __init__(self, job: Job) -> None:
        self._queue: Queue[Image | Exception] = Queue(FRAMES_AHEAD)
        self._closed = Event()
        self._thread = Thread(target=self._fill, args=(job,), name=f"read {job.sequence}", daemon=True)
        self._thread.start()

    def next(self) -> Image:
        """Raises whatever reading this frame raised."""
        item = self._queue.get()
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._closed.set()
        with suppress(Empty):
            while True:  # makes room for a thread that is waiting to put a frame
                self._queue.get_nowait()
        self._thread.join()

    def _fill(self, job: Job) -> None:
        try:
            for frame in _exactly(job):
                self._queue.put(frame)
                if self._closed.is_set():
                    return
        except Exception as error:
            self._queue.put(error)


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
