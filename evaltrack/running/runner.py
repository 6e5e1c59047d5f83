"""One tracker on one dataset: works out what is left to do, does it, and saves each sequence as it ends."""

import logging
from contextlib import closing
from dataclasses import replace
from time import perf_counter

import numpy as np

from evaltrack.running import record, reuse
from evaltrack.running.engine import Engine
from evaltrack.running.folder import RunFolder
from evaltrack.running.jobs import Failure, Job
from evaltrack.running.progress import beside_bars, progress_bar
from evaltrack.running.seeding import seed_everything
from evaltrack.trackers.spec import TrackerSpec

log = logging.getLogger("evaltrack")


class Runner:
    """Making one changes nothing on disk, and raises if results that are already there may not be reused or replaced.

    The caller holds the folder's lock throughout.
    """

    def __init__(
        self, spec: TrackerSpec, folder: RunFolder, jobs: list[Job], faulty: list[Failure], settings: record.Settings
    ) -> None:
        """`faulty` are the sequences that could not be made into jobs."""
        self._spec, self._folder, self._settings = spec, folder, settings
        self._jobs, self._faulty = jobs, faulty
        self._title = f"{spec.name} on {folder.path.parent.name}"
        self._record = record.describe(spec, settings, folder.path.parent.name)
        self._failures: list[Failure] = []
        self._reuse = reuse.decide(folder, self._record, jobs, settings.overwrite)

    def run(self) -> list[Failure]:
        for failure in self._faulty:
            self._fail(failure)
        for repetition in range(self._settings.runs):
            failed = {failure.sequence for failure in self._failures}
            wanted = [job for job in self._jobs if job.sequence not in failed]
            left = [job for job in wanted if not self._is_done(job, repetition)]
            title = self._title + (f", run {repetition + 1}" if self._settings.runs > 1 else "")
            if len(left) < len(wanted):
                log.info(f"{title}: reusing the results of {len(wanted) - len(left)} of {len(wanted)} sequences.")
            if left:
                self._track(left, repetition, title)
        for sequence in {job.sequence for job in self._jobs} - {failure.sequence for failure in self._failures}:
            self._folder.forget_failure(sequence)
        return self._failures

    def _is_done(self, job: Job, repetition: int) -> bool:
        return job.sequence not in self._reuse.superseded and self._folder.is_complete(job, repetition)

    def _track(self, jobs: list[Job], repetition: int, title: str) -> None:
        settings = self._settings
        seed = settings.seed + repetition
        seed_everything(seed, "construction")
        tracker = self._spec.build(device=settings.device, precision=settings.precision, seed=seed)
        engine = Engine(tracker, settings.batch, seed)
        engine.batch = min(engine.batch, len(jobs))  # the record tells whether times are shares of a batch
        self._take_over(engine)
        began, not_finite = perf_counter(), 0
        bar = progress_bar(title, sum(job.length for job in jobs), "frames")
        with bar, closing(engine.track(jobs, bar.update)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    self._fail(outcome)
                else:
                    self._folder.save(outcome, repetition)
                    not_finite += int(np.count_nonzero(~np.isfinite(outcome.boxes).all(axis=1)))
        seconds = perf_counter() - began
        log.info(
            f"{title}: {engine.frames_tracked:,} frames at {engine.frames_tracked / seconds:,.1f} frames/s overall; "
            f"{engine.seconds_tracking:.1f} s in the tracker (batch {engine.batch}), "
            f"{engine.seconds_waiting:.1f} s waiting for frames."
        )
        if not_finite:
            log.warning(f"{title}: the box is not finite in {not_finite} frames, which are saved as NaN.")

    def _take_over(self, engine: Engine) -> None:
        """Called once the tracker is built, so that a mistyped option never costs the old results."""
        self._folder.remove(self._reuse.superseded)
        now, earlier = record.environment(engine), self._reuse.earlier
        saved = record.continued(earlier, now) if earlier else replace(self._record, environment=now)
        saved.save(self._folder.path)
        self._reuse = reuse.Reuse(superseded=set(), earlier=saved)

    def _fail(self, failure: Failure) -> None:
        self._failures.append(failure)
        self._folder.save_failure(failure)
        with beside_bars():
            log.error(f"{self._title}: {failure}")
