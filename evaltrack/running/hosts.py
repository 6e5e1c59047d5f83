"""The places where lanes can run, and the one way of talking to a lane wherever it is."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from evaltrack.core.errors import InputError
from evaltrack.running import machine
from evaltrack.running.jobs import Job
from evaltrack.running.lane import Lane, Order, Report
from evaltrack.running.progress import beside_bars
from evaltrack.running.worker import Worker, pack, unpack

log = logging.getLogger("evaltrack")

HERE = ""  # this machine's name among hosts


class Link(Protocol):
    def ask(self, message: Order | list[Job]) -> Future[Report]:
        """The future raises `Lost` if the lane is gone."""

    def close(self, patience: float) -> None:
        """`patience` is the seconds that the lane has to end by itself."""


class Hosts(Protocol):
    def cores(self) -> dict[str, int]:
        """Of each host that is there now."""

    def start(self, host: str, threads: int, timeout: float) -> Link: ...


class Relay(Protocol):
    """A `Worker`, or what stands for one on another host."""

    def exchange(self, request: bytes) -> bytes: ...

    def close(self, patience: float) -> None: ...


class ThisProcess:
    """Has room for one lane, which works in the caller's own thread."""

    def __init__(self) -> None:
        self._lane, self._cores = Lane(), machine.usable_cores()

    def cores(self) -> dict[str, int]:
        return {HERE: self._cores}

    def start(self, host: str, threads: int, timeout: float) -> Link:
        return self

    def ask(self, message: Order | list[Job]) -> Future[Report]:
        answer: Future[Report] = Future()
        try:
            answer.set_result(self._lane.answer(message))
        except InputError as error:
            answer.set_exception(error)
        return answer

    def close(self, patience: float) -> None:
        self._lane.close()


class ThisMachine:
    def __init__(self) -> None:
        self._cores = machine.usable_cores()
        self._told: set[str] = set()

    def cores(self) -> dict[str, int]:
        return {HERE: self._cores}

    def start(self, host: str, threads: int, timeout: float) -> Link:
        return WorkerLink(Worker(threads, timeout), self._told)


class WorkerLink:
    def __init__(self, worker: Relay, told: set[str]) -> None:
        """`told` is shared among links, so that a notice which every worker gives is shown once."""
        self._worker, self._told = worker, told
        self._thread = ThreadPoolExecutor(1, "worker link")

    def ask(self, message: Order | list[Job]) -> Future[Report]:
        return self._thread.submit(self._exchange, pack(message))

    def close(self, patience: float) -> None:
        self._worker.close(patience)
        self._thread.shutdown()

    def _exchange(self, request: bytes) -> Report:
        answer, notices = unpack(self._worker.exchange(request))
        for level, text in notices:
            with beside_bars():  # its lock serves `told` too
                if text not in self._told:
                    self._told.add(text)
                    log.log(level, text)
        if isinstance(answer, Exception):
            raise answer
        return answer
