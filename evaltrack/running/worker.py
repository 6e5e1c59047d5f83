"""A lane in a process of its own: `Worker` starts that process, and `serve` runs in it.

The process is a fresh interpreter. A fork would break CUDA and OpenMP, and multiprocessing's other ways would run
the user's script again. Requests go to its standard input. Its standard output carries the replies and, if it dies,
its traceback. It keeps the number of its frame in a mapped file, which costs no time and survives a crash.
"""

import faulthandler
import io
import logging
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import IO, Any

import cloudpickle

from evaltrack.core.errors import InputError
from evaltrack.running.jobs import Failure, Job, is_out_of_memory
from evaltrack.running.lane import Lane, Order, Report
from evaltrack.trackers import plugins

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# glibc would hand a frame's memory back to the system and fault it in again, which can double the time to decode it.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
EXIT_SECONDS = 5.0  # for a plug-in to flush its own files

_SERVE = "import sys; sys.path.append(sys.argv[1]); from evaltrack.running.worker import serve; serve()"
# Its input ends when the worker's owner closes it or dies. A thread could not act while a stuck tracker holds the GIL.
_GUARD = """import os, sys
sys.stdin.read()
try: getattr(os, "killpg", os.kill)(int(sys.argv[1]), 9)
finally: os.remove(sys.argv[2])"""
_MESSAGE = b"\0bytes "


class Lost(Exception):
    """A lane is gone. It was `killed` if the cause lay outside it, as far as can be told."""

    def __init__(self, cause: str, killed: bool, frame: int | None = None, details: str = "") -> None:
        super().__init__(cause, killed, frame, details)
        self.cause, self.killed, self.frame, self.details = cause, killed, frame, details


class Worker:
    def __init__(self, threads: int, timeout: float) -> None:
        """The process group takes in whatever the tracker starts, and keeps Ctrl-C from it."""
        self._timeout = timeout
        handle, path = tempfile.mkstemp(prefix="evaltrack-")
        with os.fdopen(handle, "r+b", buffering=0) as file:
            self._frame = mmap.mmap(handle, file.write(bytes(8)))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, str(Path(__file__).parents[2]), str(timeout), path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**KEEP_FREED_MEMORY, **os.environ, **dict.fromkeys(THREAD_VARIABLES, str(threads))},
            process_group=0,
        )
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, str(self._process.pid), path],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._kill = weakref.finalize(self, guard.communicate)

    def exchange(self, request: bytes) -> bytes:
        """Bytes both ways, so that a cluster can relay them. See `pack` and `unpack`."""
        with suppress(OSError, ValueError):  # it has died, or has been closed
            _send(self._requests, request)
        last_words = []
        for line in self._replies:
            if not line.startswith(_MESSAGE):
                last_words.append(line.decode(errors="replace"))
            elif reply := _receive(self._replies, line):
                return reply
        self.close(EXIT_SECONDS)
        return pickle.dumps((self._loss("".join(last_words)), []))

    def close(self, patience: float) -> None:
        if patience:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._requests.close()
                self._process.wait(patience)
        self._kill()
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()

    def _loss(self, details: str) -> Lost:
        status, frame = self._process.returncode, int.from_bytes(self._frame[:]) or None
        if details.startswith("Timeout ("):
            return Lost(f"hung for {self._timeout:g} s (--timeout sets that limit)", False, frame, details)
        if status >= 0:
            return Lost(f"exited with status {status}", False, frame, details)
        if -status == signal.SIGKILL:
            return Lost("was killed, as happens when memory runs out", True, frame)
        return Lost(f"crashed ({signal.strsignal(-status)})", False, frame, details)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        return plugins.way_to_load(thing) or super().reducer_override(thing)


def pack(message: Order | list[Job]) -> bytes:
    stream = io.BytesIO()
    pickle.dump((sys.path, sys.argv, Path.cwd()) if isinstance(message, Order) else None, stream)
    try:
        _Pickler(stream).dump(message)
    except (pickle.PickleError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The tracker or its frames cannot be sent to a worker process ({error}). "
            "Pass a class or a function that builds the tracker, or use workers=0."
        ) from error
    return stream.getvalue()


def unpack(reply: bytes) -> tuple[Report | Exception, list[tuple[int, str]]]:
    """The lane's answer, and the level and text of what it logged."""
    return pickle.loads(reply)


def serve() -> None:
    timeout = float(sys.argv[2])
    with Path(sys.argv[3]).open("r+b") as file:
        frame_number = mmap.mmap(file.fileno(), 0)
    requests, replies = _take_over_streams()
    faulthandler.enable(replies)
    notices = _Notices()
    wound = 0.0

    def watch(frame: int) -> None:
        nonlocal wound
        frame_number[:] = frame.to_bytes(8)
        if timeout and monotonic() - wound > timeout / 100:  # winding it starts a thread, so not for every frame
            faulthandler.dump_traceback_later(timeout * 1.01, file=replies, exit=True)
            wound = monotonic()

    lane = Lane(watch)
    with suppress(BrokenPipeError), replies:  # the owner has died
        while request := _receive(requests, requests.readline()):
            answer = _answer(lane, io.BytesIO(request))
            faulthandler.cancel_dump_traceback_later()
            wound = 0.0
            _send(replies, pickle.dumps((answer, notices.take())))
    lane.close()


def _answer(lane: Lane, request: IO[bytes]) -> Report | InputError | Lost:
    try:
        with plugins.blamed_on("The worker process"):
            if surroundings := pickle.load(request):
                _adopt(*surroundings)
            report = lane.answer(pickle.load(request))
    except InputError as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        return error
    for outcome in report.outcomes:
        # After one of these, every later sequence in this process would fail too.
        if isinstance(outcome, Failure) and "CUDA error" in outcome.message and not is_out_of_memory(outcome.message):
            return Lost(
                f"cannot go on after {outcome.message.splitlines()[0]}", False, outcome.frame, outcome.traceback
            )
    return report


def _adopt(search_path: list[str], arguments: list[str], folder: Path) -> None:
    sys.path[:], sys.argv = dict.fromkeys([*search_path, *sys.path]), arguments
    with suppress(OSError):  # a cluster's node may lack it
        os.chdir(folder)


def _take_over_streams() -> tuple[IO[bytes], IO[bytes]]:
    """What the tracker prints goes to standard error, and its forks cannot hide its death by keeping a pipe open."""
    requests, replies, nothing = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, pipe, False) for pipe in (requests, replies)])
    return os.fdopen(requests, "rb"), os.fdopen(replies, "wb")


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._notices: list[tuple[int, str]] = []
        log = logging.getLogger("evaltrack")
        log.addHandler(self)
        log.setLevel(logging.INFO)
        log.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        self._notices.append((record.levelno, record.getMessage()))

    def take(self) -> list[tuple[int, str]]:
        taken, self._notices = self._notices, []
        return taken


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(b"%s%d\n%s" % (_MESSAGE, len(data), data))
    stream.flush()


def _receive(stream: IO[bytes], header: bytes) -> bytes | None:
    """None if the sender ended first."""
    size = int(header.removeprefix(_MESSAGE) or 0)
    data = stream.read(size)
    return data if size and len(data) == size else None
