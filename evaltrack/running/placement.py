"""Decides whether a tracker runs in this process or in workers."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evaltrack.running import machine
from evaltrack.running.hosts import Hosts, ThisMachine, ThisProcess
from evaltrack.running.jobs import Job
from evaltrack.running.pool import Pool
from evaltrack.running.settings import Settings
from evaltrack.running.staffing import Staffing
from evaltrack.trackers.spec import TrackerSpec


def is_callers_own(tracker: Any) -> bool:
    """An object, or `module:Class` of a module that the calling program has imported. Ask before loading it."""
    return not isinstance(tracker, str) or tracker.partition("=")[0].rpartition(":")[0] in sys.modules


@contextmanager
def open_pool(
    spec: TrackerSpec, callers_own: bool, datasets: list[list[Job]], settings: Settings, cluster: Hosts | None
) -> Iterator[Pool]:
    """No lane starts until there is work for it."""
    staffing = Staffing.of(datasets, settings.workers, spec)
    hosts: Hosts = cluster or ThisMachine()
    if not settings.needs_workers:
        nothing_to_gain = spec.built_in and staffing.planned(machine.usable_cores()) == 1
        # A copy in another process would miss what the caller's program has set up, and hide its own state from it.
        portable = not callers_own and _is_data(spec.parameters) and all(map(_has_stock_frames, datasets))
        if settings.workers == 0 or nothing_to_gain or not portable:
            hosts, staffing = ThisProcess(), Staffing(1, True, spec.built_in)
    with closing(Pool(spec, settings, hosts, staffing)) as pool:
        yield pool


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return all(map(_is_data, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | bytes | int | float | complex | Path | np.generic | np.ndarray)


def _has_stock_frames(jobs: list[Job]) -> bool:
    return all(type(job.frames).__module__.startswith("evaltrack.") for job in jobs)
