"""One tracker on one dataset: works out what is left to do, has it done, and saves each sequence as it ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.run_record import RunRecord
from evaltrack.running import record, reuse
from evaltrack.running.folder import RunFolder
from evaltrack.running.jobs import Failure, Job
from evaltrack.running.locks import Locks
from evaltrack.running.pool import Pool
from evaltrack.running.progress import beside_bars, progress_bar
from evaltrack.running.settings import Settings
from evaltrack.running.timing import Tally, Timing
from evaltrack.trackers.spec import TrackerSpec

log = logging.getLogger("evaltrack")


class Runner:
    def __init__(
        self, spec: TrackerSpec, folder: RunFolder, jobs: list[Job], faulty: list[Failure], settings: Settings
    ) -> None:
        """`faulty` are the sequences that could not be made into jobs."""
        self.folder, self.jobs = folder, jobs
        self.failures: list[Failure] = []
        self.timings: list[Timing] = []
        self._faulty, self._settings, self._locks = faulty, settings, Locks(folder.path)
        self._title = f"{spec.name} on {folder.path.parent.name}"
        self._record = record.describe(spec, settings, folder.path.parent.name)
        self._recorded_batch = 0  # until the folder is taken over

    @contextmanager
    def claimed(self) -> Iterator["Runner"]:
        """Changes no result. Raises if the folder is in use, or its results may be neither reused nor replaced."""
        with self._locks.claim(self._settings.shard, record.digest(self._record)):
            with self._locks.turn():
                decision = self._decide()
            self._superseded = decision.superseded
            for warning in decision.warnings:
                log.warning(warning)
            yield self

    def run(self, pool: Pool) -> None:
        for failure in self._faulty:
            self._fail(failure)
        runs = self._settings.runs
        for repetition in range(runs):
            failed = {failure.sequence for failure in self.failures}
            wanted = [job for job in self.jobs if job.sequence not in failed]
            left = [job for job in wanted if not self._is_done(job, repetition)]
            title = self._title + (f", run {repetition + 1}" if runs > 1 else "")
            if len(left) < len(wanted):
                log.info(f"{title}: reusing the results of {len(wanted) - len(left)} of {len(wanted)} sequences.")
            if left:
                self._track(pool, left, repetition, title)
        done = {job.sequence for job in self.jobs} - {failure.sequence for failure in self.failures}
        with self._locks.turn():
            self.folder.forget_failures(done)
        if (found := max(map(self.folder.repetitions, done), default=0)) > runs:
            log.warning(
                f"{self._title}: {self.folder.path} holds {found} runs from an earlier --runs {found}, and all of them "
                f"count. To keep only {runs}, add --overwrite."
            )

    def _decide(self) -> reuse.Reuse:
        return reuse.decide(self.folder, self._record, self.jobs, self._settings.overwrite)

    def _is_done(self, job: Job, repetition: int) -> bool:
        return job.sequence not in self._superseded and self.folder.is_complete(job, repetition)

    def _track(self, pool: Pool, jobs: list[Job], repetition: int, title: str) -> None:
        tally, not_finite = Tally(), 0
        with progress_bar(title, sum(job.length for job in jobs), "frames") as bar:
            for outcome in pool.track(jobs, self._settings.seed + repetition, tally, bar.update):
                if tally.batch > self._recorded_batch:
                    self._take_over(pool, tally.batch)
                if isinstance(outcome, Failure):
                    self._fail(outcome)
                else:
                    with self._writing():
                        self.folder.save(outcome, repetition)
                    not_finite += int(np.count_nonzero(~np.isfinite(outcome.boxes).all(axis=1)))
        self.timings.append(timing := tally.finish())
        log.info(f"{title}: {timing}")
        with self._writing(), self._locks.turn():
            saved = RunRecord.load(self.folder.path) or self._record
            replace(saved, timings=[*saved.timings, asdict(timing)]).save(self.folder.path)
        if not_finite:
            log.warning(f"{title}: the box is not finite in {not_finite} frames, which are saved as NaN.")

    def _take_over(self, pool: Pool, batch: int) -> None:
        """Not before a sequence has ended, so that a mistyped option never costs the old results."""
        with self._writing(), self._locks.turn():
            if self._recorded_batch:
                earlier = RunRecord.load(self.folder.path)
            else:
                decision = self._decide()  # afresh, since another shard may have taken over meanwhile
                self.folder.remove(decision.superseded)
                earlier, self._superseded = decision.earlier, set()
            record.continued(earlier or self._record, pool.environment, batch).save(self.folder.path)
        self._recorded_batch = batch

    def _fail(self, failure: Failure) -> None:
        self.failures.append(failure)
        with beside_bars():
            log.error(f"{self._title}: {failure}")
        with self._writing(), self._locks.turn():
            self.folder.save_failure(failure)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder.path}: {error.strerror or error}. "
                "The sequences saved so far are kept, so once that is mended a rerun does only the rest."
            ) from error
