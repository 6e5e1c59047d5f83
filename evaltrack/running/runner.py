"""One tracker on one dataset: works out what is left to do, does it, and saves each sequence as it ends."""

import logging
from contextlib import closing
from dataclasses import replace
from time import perf_counter

import numpy as np

from evaltrack.core.errors import InputError, some_of
from evaltrack.core.run_record import RunRecord
from evaltrack.running import record
from evaltrack.running.engine import Engine
from evaltrack.running.folder import ResultFolder
from evaltrack.running.jobs import Failure, Job
from evaltrack.running.progress import beside_bars, progress_bar
from evaltrack.running.seeding import seed_everything
from evaltrack.trackers.spec import TrackerSpec

log = logging.getLogger("evaltrack")


class Runner:
    """Making one changes nothing on disk, and raises if results that are already there may not be reused or replaced.

    The caller holds the folder's lock throughout.
    """

    def __init__(self, spec: TrackerSpec, folder: ResultFolder, jobs: list[Job], settings: record.Settings) -> None:
        self._spec, self._folder, self._jobs, self._settings = spec, folder, jobs, settings
        self._title = f"{spec.name} on {folder.path.parent.name}"
        self._record = record.describe(spec, settings)
        self._earlier = RunRecord.load(folder.path)
        self._failures: list[Failure] = []
        self._superseded = self._find_superseded()

    def run(self, faulty: list[Failure]) -> list[Failure]:
        """`faulty` are the dataset's sequences that could not be made into jobs. Gives those and any new failures."""
        for failure in faulty:
            self._fail(failure)
        for repetition in range(self._settings.runs):
            failed = {failure.sequence for failure in self._failures}
            wanted = [job for job in self._jobs if job.sequence not in failed]
            left = [
                job
                for job in wanted
                if job.sequence in self._superseded or not self._folder.is_complete(job, repetition)
            ]
            title = self._title + (f", run {repetition + 1}" if self._settings.runs > 1 else "")
            if len(left) < len(wanted):
                log.info(f"{title}: reusing the results of {len(wanted) - len(left)} of {len(wanted)} sequences.")
            if left:
                self._track(left, repetition, title)
        for sequence in {job.sequence for job in self._jobs} - {failure.sequence for failure in self._failures}:
            self._folder.forget_failure(sequence)
        return self._failures

    def _find_superseded(self) -> set[str]:
        """The sequences whose results have to go before any new one is saved."""
        folder, chosen = self._folder, {job.sequence for job in self._jobs}
        own = set(folder.own_sequences())
        present = {name for name in chosen | own if folder.has_results(name)}
        if self._earlier is None and (strangers := folder.other_results(chosen | own)):
            raise InputError(
                f"{folder.path} holds files that evaltrack did not write ({some_of(strangers)}), and new results "
                "would be mixed with them. Use another --name or --results."
            )
        if self._earlier is None:
            changes = ["there is no run.json to say how they were made"]
        else:
            changes = list(record.differences(self._earlier, self._record, compare_code=not self._spec.built_in))
        if changes:  # one record speaks for the whole folder, so sequences outside this run go too
            if present and not self._settings.overwrite:
                raise self._refusal(changes)
            if others := present - chosen:
                log.warning(
                    f"{self._title}: the set-up has changed, so the results of {some_of(sorted(others))} go too."
                )
            self._earlier = None
            return chosen | own
        if self._settings.overwrite:
            return chosen
        stale = [
            job.sequence
            for job in self._jobs
            if job.sequence in present and folder.fingerprint(job.sequence) != job.fingerprint
        ]
        if stale:
            raise self._refusal([f"data: they did not come from these frames and first boxes, for {some_of(stale)}"])
        if present and self._earlier and self._earlier.code != self._record.code:
            log.warning(
                f"{self._title}: earlier results are from another version of the tracker; --overwrite redoes them."
            )
        return chosen - present

    def _refusal(self, changes: list[str]) -> InputError:
        return InputError(
            f"{self._folder.path} holds results of a different set-up:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Nothing was changed. Keep both with another --name, or replace them with --overwrite."
        )

    def _track(self, jobs: list[Job], repetition: int, title: str) -> None:
        settings = self._settings
        seed = settings.seed + repetition
        self._spec.factory  # noqa: B018 (imports the tracker's libraries, which must be there to be seeded)
        seed_everything(seed, "construction")
        tracker = self._spec.build(device=settings.device, precision=settings.precision, seed=seed)
        engine = Engine(tracker, settings.batch, seed)
        self._take_over(engine)
        began, not_finite = perf_counter(), 0
        bar = progress_bar(title, sum(job.length for job in jobs), "frames")
        with bar, closing(engine.track(jobs, bar.update)) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, Failure):
                    self._fail(outcome)
                else:
                    self._folder.save(outcome, repetition)
                    not_finite += np.count_nonzero(~np.isfinite(outcome.boxes).all(axis=1))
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
        self._folder.remove(self._superseded)
        self._superseded = set()
        now = record.environment(engine)
        if self._earlier and any(map(self._folder.has_results, self._folder.own_sequences())):
            first = {key: value for key, value in self._earlier.environment.items() if key != "continued_with"}
            kept = (
                self._earlier if first == now else replace(self._earlier, environment=first | {"continued_with": now})
            )
        else:
            kept = replace(self._record, environment=now)
        kept.save(self._folder.path)
        self._earlier = kept

    def _fail(self, failure: Failure) -> None:
        self._failures.append(failure)
        self._folder.save_failure(failure)
        with beside_bars():
            log.error(f"{self._title}: {failure}")
