"""Where a run's time goes. Throughput is the whole run's; latency is what one frame waits for its box."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from time import perf_counter
from typing import Any

from evaltrack.core.wording import count_of, some_of


class Meter:
    """Totals of seconds and of counts, which several threads add to."""

    def __init__(self) -> None:
        self._totals: dict[str, float] = defaultdict(float)
        self._lock = Lock()

    def add(self, **amounts: float) -> None:
        with self._lock:
            for name, amount in amounts.items():
                self._totals[name] += amount

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.add(**{activity: perf_counter() - began})

    def take(self) -> dict[str, float]:
        """The totals since the last call."""
        with self._lock:
            totals, self._totals = self._totals, defaultdict(float)
        return totals


@dataclass(frozen=True)
class Timing:
    """One tracker's pass over the sequences of one dataset that were left to do."""

    frames: int
    seconds: float  # by the clock, start-up included
    frames_per_second: float
    seconds_starting: float  # until the first worker had its tracker
    seconds_in: dict[str, float | None]  # summed over workers and threads, which overlap
    seconds_waiting: float  # that trackers spent on getting their frames, summed likewise
    latency_seconds: float | None  # a step's mean time
    single_stream: bool  # whether that is the latency of one sequence with the machine to itself
    amortised: bool  # whether the time files hold shares of a batch's time
    batch: int
    workers: int
    threads: int  # of each worker
    hardware: list[str]

    def __str__(self) -> str:
        shares = [f"{activity} {seconds:,.1f}" for activity, seconds in self.seconds_in.items() if seconds is not None]
        lines = [
            f"{count_of(self.frames, 'frame')} in {self.seconds:,.1f} s, {self.frames_per_second:,.1f} frames/s "
            f"overall ({count_of(self.workers, 'worker')} of {count_of(self.threads, 'thread')}, batch {self.batch}; "
            f"{some_of(self.hardware)}).",
            f"Seconds: start-up {self.seconds_starting:,.1f}; over all workers, {', '.join(shares)}.",
        ]
        if self.latency_seconds is not None:
            latency = f"{1000 * self.latency_seconds:,.2f} ms"
            lines.append(
                f"Single-stream latency: {latency}."
                if self.single_stream
                else f"Latency under load: {latency}{'; time files are amortised over batches' * self.amortised}. "
                "--batch 1 --workers 1 measures a single stream."
            )
        return "\n  ".join(lines)


@dataclass
class Tally:
    """Gathers a `Timing` while the pass goes on."""

    began: float = field(default_factory=perf_counter)
    meter: Meter = field(default_factory=Meter)
    seconds_starting: float | None = None
    batch: int = 1
    workers: int = 0
    threads: int = 0
    hardware: set[str] = field(default_factory=set)

    def note_work(self, environment: dict[str, Any], batch: int, workers: int, threads: int) -> None:
        if self.seconds_starting is None:
            self.seconds_starting = perf_counter() - self.began
        self.batch, self.workers = max(self.batch, batch), max(self.workers, workers)
        self.threads = max(self.threads, threads)
        self.hardware |= {environment[part] for part in ("cpu", "gpu") if part in environment}

    def finish(self) -> Timing:
        seconds, spent = perf_counter() - self.began, self.meter.take()
        cropping = spent.get("cropping")  # only some trackers tell
        tracking = spent["starting"] + spent["stepping"]
        return Timing(
            frames=int(spent["frames"]),
            seconds=seconds,
            frames_per_second=spent["frames"] / seconds,
            seconds_starting=self.seconds_starting or 0.0,
            seconds_in={
                "reading": spent["reading"],
                "decoding": spent["decoding"],
                "cropping": cropping,
                "network": None if cropping is None else tracking - cropping,
                "tracker": tracking if cropping is None else None,
            },
            seconds_waiting=spent["waiting"],
            latency_seconds=spent["stepping"] / spent["steps"] if spent["steps"] else None,
            single_stream=self.batch == self.workers == 1,
            amortised=self.batch > 1,
            batch=self.batch,
            workers=self.workers,
            threads=self.threads,
            hardware=sorted(self.hardware),
        )
