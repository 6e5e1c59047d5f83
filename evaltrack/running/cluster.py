"""`--cluster`: each Dask worker is a host. It starts the usual worker processes and relays their messages."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.running import machine
from evaltrack.running.hosts import Link, WorkerLink
from evaltrack.running.worker import Lost, Worker

log = logging.getLogger("evaltrack")

POLL_SECONDS = 0.5


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise InputError("--cluster needs Dask. Install it with: pip install 'evaltrack[cluster]'") from error
    with ExitStack() as stack:
        if address == "local":
            own = LocalCluster(
                host="127.0.0.1",
                protocol="tcp",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health check would take port 8787
                processes=False,  # the lanes are the processes
                n_workers=1,
                threads_per_worker=machine.usable_cores(),
                memory_limit=0,
            )
            address = stack.enter_context(own).scheduler_address
        try:
            client = stack.enter_context(Client(address))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Give tcp://HOST:PORT, or local."
            ) from error
        yield Cluster(client)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._cores: dict[str, int] | None = None
        self._told: set[str] = set()

    def cores(self) -> dict[str, int]:
        """Workers come and go, as a queue grants and ends their jobs."""
        if self._client.status != "running":
            raise InputError("The Dask scheduler is gone. Finished sequences are kept, so a rerun does only the rest.")
        cores = self._client.nthreads()
        if not cores and self._cores != {}:
            log.warning("The cluster has no workers. Waiting for some.")
        self._cores = cores
        return cores

    def start(self, host: str, threads: int, timeout: float) -> Link:
        actor = self._client.submit(_Actor, threads, timeout, actor=True, workers=[host], pure=False)
        return WorkerLink(_RemoteWorker(actor, lambda: host in (self._cores or ())), self._told)


class _Actor:
    """Lives on a Dask worker, until its client lets go of it or dies. Plain methods would all share one thread."""

    def __init__(self, threads: int, timeout: float) -> None:
        self._worker, self._thread = Worker(threads, timeout), ThreadPoolExecutor(1)

    async def exchange(self, request: bytes) -> bytes:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._worker.exchange, bytes(request)))
        except asyncio.CancelledError:  # the Dask worker is closing, and a stuck tracker would hold it up
            self._worker.close(0)
            raise

    async def close(self, patience: float) -> None:
        await asyncio.to_thread(self._worker.close, patience)


class _RemoteWorker:
    def __init__(self, future: Any, host_is_there: Callable[[], bool]) -> None:
        self._future, self._host_is_there = future, host_is_there
        self._actor: Any = None
        self._ended = False

    def exchange(self, request: bytes) -> bytes:
        try:
            self._actor = self._actor or self._await(self._future)
            return self._await(self._actor.exchange(request))
        except (Exception, CancelledError) as error:  # Dask has many ways to say that a worker is gone
            self._ended = True
            raise Lost(f"was lost ({type(error).__name__}: {error})", killed=True) from error

    def close(self, patience: float) -> None:
        if self._actor and not self._ended:
            with suppress(OSError, RuntimeError):
                self._actor.close(patience).result(patience + 5)
        self._ended = True
        self._future.release()

    def _await(self, future: Any) -> Any:
        """Left alone, Dask would wait for the host to come back."""
        while self._host_is_there() and not self._ended:
            with suppress(TimeoutError):
                return future.result(POLL_SECONDS)
        raise ConnectionError("its host has left the cluster")
