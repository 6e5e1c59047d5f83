"""A lane is one copy of the tracker with its own batch. It works the same in any process, on any device or host."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from time import perf_counter
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.running import machine
from evaltrack.running.engine import Engine
from evaltrack.running.jobs import Failure, Job, Track
from evaltrack.running.seeding import seed_everything
from evaltrack.trackers.plugins import blamed_on
from evaltrack.trackers.spec import TrackerSpec
from evaltrack.trackers.weights import Weights

REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Order:
    """Has a lane build its tracker."""

    spec: TrackerSpec
    device: str
    precision: str
    seed: int
    batch: int | None
    own_cores: int
    device_cores: int  # shared by the lanes on this device


@dataclass(frozen=True)
class Footprint:
    """Known after the first step, since many trackers load their model no sooner."""

    on_gpu: bool
    copies: int  # that fit in memory


@dataclass(frozen=True)
class Report:
    batch: int  # the sequences that the lane can hold
    environment: dict[str, Any]
    outcomes: list[Track | Failure] = field(default_factory=list)
    frames_left: int = 0  # in the sequences that it still holds
    spent: dict[str, float] = field(default_factory=dict)
    footprint: Footprint | None = None


class Lane:
    _order: Order
    _engine: Engine

    def __init__(self, watch: Callable[[int], object] | None = None) -> None:
        """`watch` hears the frame's number before each step. Only a lane with a process to itself has one."""
        self._watch = watch
        self._footprint: Footprint | None = None

    def answer(self, message: Order | list[Job]) -> Report:
        """An order comes first. Each later message, of new jobs or none, has the lane work for a moment."""
        return self._build(message) if isinstance(message, Order) else self._work(message)

    def close(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()
            del self._engine

    def _build(self, order: Order) -> Report:
        self.close()  # frees the earlier tracker's memory
        import_module("cv2")  # now, so that it counts neither as decoding nor towards a step's time limit
        _ = order.spec.factory  # imports the libraries that are to be seeded
        if self._watch:
            _make_default(order.device)
        seed_everything(order.seed, "construction")
        tracker = order.spec.build(device=order.device, precision=order.precision, seed=order.seed)
        _check_weights(order.spec)
        self._order, self._engine = order, Engine(tracker, order.batch, order.seed)
        self._environment = machine.describe(self._engine.device)
        return Report(self._engine.batch, self._environment)

    def _work(self, jobs: list[Job]) -> Report:
        """Until a sequence ends or a report is due. The very first step is reported at once, as more lanes await it."""
        engine, until = self._engine, perf_counter() + REPORT_SECONDS
        if jobs:
            engine.add(jobs, self._decoders(engine.held + len(jobs)))
        while True:
            if self._watch:
                self._watch(engine.next_frame)
            outcomes = engine.advance()
            if engine.has_stepped and not self._footprint:
                self._footprint, until = Footprint(self._on_gpu(), machine.room_for_copies()), 0
            if outcomes or perf_counter() > until:
                spent = engine.meter.take()
                return Report(engine.batch, self._environment, outcomes, engine.frames_left, spent, self._footprint)

    def _decoders(self, sequences: int) -> int:
        """Threads for each sequence."""
        if self._on_gpu():
            return math.ceil(self._order.device_cores / sequences)
        return math.ceil(self._order.own_cores / sequences) if self._order.own_cores > 1 else 0

    def _on_gpu(self) -> bool:
        """A plug-in's `device` may be missing, or a word of its own such as "auto"."""
        if self._footprint:
            return self._footprint.on_gpu
        device = self._engine.device or ""
        return device.startswith(("cuda", "mps", "xpu")) or (not device.startswith("cpu") and machine.has_opened_gpu())


def _check_weights(spec: TrackerSpec) -> None:
    """A lane may load them hours after they were hashed for the record, and a training may still be saving them."""
    weights = spec.weights
    if isinstance(weights, Weights) and weights.path.is_file() and sha256(weights.path) != weights.info.sha256:
        raise InputError(f"{weights.path} has changed since the run began. Run on a copy that nothing writes to.")


def _make_default(device: str) -> None:
    """For trackers that say `.cuda()`, and for libraries that would otherwise take memory on the first GPU."""
    if device.startswith("cuda:") and (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        with blamed_on(f"Choosing --device {device}"):
            torch.cuda.set_device(device)
