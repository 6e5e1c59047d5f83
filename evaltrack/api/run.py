"""`evaltrack.run`."""

import logging
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, nullcontext, redirect_stdout
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evaltrack.analysis.outcome import Outcome
from evaltrack.analysis.records import JSON_FORMAT, Record, summary_json
from evaltrack.api.pack import pack
from evaltrack.api.score import report
from evaltrack.core.errors import InputError, unknown
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.registry import open_datasets
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.running.cluster import connect
from evaltrack.running.folder import RunFolder
from evaltrack.running.jobs import Failure, prepare
from evaltrack.running.placement import is_callers_own, open_pool
from evaltrack.running.runner import Runner
from evaltrack.running.settings import Settings
from evaltrack.running.shards import Shard
from evaltrack.running.submission import server_for
from evaltrack.running.timing import Timing
from evaltrack.scoring.protocols import find_protocol
from evaltrack.trackers.selection import select
from evaltrack.trackers.spec import TrackerSpec

log = logging.getLogger("evaltrack")


@dataclass
class Run:
    """One tracker on one dataset."""

    name: str
    dataset: Dataset = field(repr=False)
    folder: Path
    failures: list[Failure]
    submission: Path | None = None
    timings: list[Timing] = field(default_factory=list)  # one for each repetition that had frames left to track
    shard: Shard | None = None

    @property
    def succeeded(self) -> bool:
        return not self.failures and bool(self.submission or self.shard or not self.dataset.labels_hidden)


@dataclass(repr=False)
class RunOutcome(Outcome):
    """The tables have no row for a run with failures, unless a partial score was asked for."""

    runs: list[Run] = field(default_factory=list)

    @property
    def failures(self) -> list[Failure]:
        return [failure for run in self.runs for failure in run.failures]

    def to_json(self) -> Record | list[Record]:
        """As for scores, with `runs` added. A dataset without scores has an object too."""
        objects = []
        for key, dataset in {run.dataset.key: run.dataset for run in self.runs}.items():
            scored = [summary_json(each) for each in self.evaluations if each.dataset.key == key]
            unscored = {"format": JSON_FORMAT, "dataset": dataset.name, "split": dataset.split, "trackers": []}
            runs = [_run_json(run) for run in self.runs if run.dataset is dataset]
            objects += [each | {"runs": runs} for each in scored or [unscored]]
        return objects[0] if len(objects) == 1 and not any(each.refusals for each in self.datasets) else objects


def run(
    tracker: Any,
    dataset: str | Dataset | Iterable[str | Dataset],
    *,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
    annotations: str | Path | None = None,
    weights: str | Path | None = None,
    name: str | Iterable[str] | None = None,
    set: Mapping[str, Any] | Iterable[str] | None = None,
    runs: int = 1,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "fp32",
    batch: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    shard: str | None = None,
    cluster: str | None = None,
    seed: int = 0,
    results: str | Path = "results",
    reports: str | Path = "reports",
    protocol: str = "official",
    baseline: str | None = None,
    partial: bool = False,
    attributes: str | Path | None = None,
    published: bool = False,
    add_rows: str | Path | None = None,
) -> RunOutcome:
    """Track, score and write the report, or the submission where labels are hidden. The options are the command's.

    `tracker` is one or a list of: a name, `module:Class`, `file.py:Class`, a class, or a tracker. A sequence that
    fails does not raise; see the outcome's `failures`.
    """
    part = None if shard is None else Shard.parse(shard)
    settings = Settings(device, precision, seed, batch, runs, overwrite, workers, timeout, part, cluster)
    datasets = open_datasets(dataset, root=root, split=split, sequences=sequences, annotations=annotations)
    results, reports = (Path(path).expanduser().absolute() for path in (results, reports))  # a plug-in may chdir
    with ExitStack() as locks:
        with redirect_stdout(sys.stderr):  # what trackers print must not get into the table or the JSON
            callers_own = [is_callers_own(each) for each in _as_list(tracker)]
            specs = select(_as_list(tracker), weights, _as_list(name), set)
            _check_report_options(datasets, specs, protocol, baseline, [attributes, add_rows])
            done = _track(specs, callers_own, datasets, results, settings, locks)
        if part:
            log.info(f"Shard {part} has ended. Once all have, the same command without --shard gives the scores.")
            return RunOutcome([], runs=done)
        scorable = [each for each in done if _can_be_scored(each, partial)]
        if not scorable:
            return RunOutcome([], runs=done)
        # A dataset with hidden labels can still have a column, of scores from elsewhere.
        quoted = [each for each in datasets if each.labels_hidden and (published or add_rows)]
        outcome = report(
            [f"{each.name}={each.folder}" for each in scorable],
            [own for own in datasets if any(own is each.dataset for each in scorable)] + quoted,
            reports=reports,
            protocol=protocol,
            baseline=baseline if any(each.name == baseline for each in scorable) else None,
            partial=partial,
            attributes=attributes,
            published=published,
            add_rows=add_rows,
            seed=seed,
        )
    return RunOutcome(outcome.datasets, outcome.report_path, done)


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _check_report_options(
    datasets: list[Dataset], specs: list[TrackerSpec], protocol: str, baseline: str | None, files: list[Any]
) -> None:
    """A typing mistake should show before hours of tracking, not after."""
    if protocol.lower() != "all":
        find_protocol(protocol, datasets[0])
    if baseline is not None and baseline not in (names := [spec.name for spec in specs]):
        raise unknown("baseline", baseline, names)
    for file in filter(None, files):
        if not Path(file).is_file():
            raise InputError(f"There is no file {file}. Check the path.")


def _track(
    specs: list[TrackerSpec],
    callers_own: list[bool],
    datasets: list[Dataset],
    results: Path,
    settings: Settings,
    locks: ExitStack,
) -> list[Run]:
    """Every folder is locked and checked before the first frame is tracked."""
    runners: dict[str, list[Runner]] = {spec.name: [] for spec in specs}
    for dataset in datasets:
        jobs, faulty = prepare(settings.shard.of(dataset) if settings.shard else dataset)
        for spec in specs:
            folder = RunFolder(results / dataset.key / spec.name, nested=dataset.name == "got10k")
            folder.check_names([sequence.name for sequence in dataset.sequences])
            runners[spec.name].append(locks.enter_context(Runner(spec, folder, jobs, faulty, settings).claimed()))
    for notice in dict.fromkeys(spec.weights.notice for spec in specs if spec.weights and spec.weights.notice):
        log.warning(notice)
    with connect(settings.cluster) if settings.cluster else nullcontext() as cluster:
        for spec, stays, own in zip(specs, callers_own, runners.values(), strict=True):
            with open_pool(spec, stays, [runner.jobs for runner in own], settings, cluster) as pool:
                for runner in own:
                    runner.run(pool)
    return [
        _conclude(name, dataset, own[index], settings.shard)
        for index, dataset in enumerate(datasets)
        for name, own in runners.items()
    ]


def _conclude(name: str, dataset: Dataset, runner: Runner, shard: Shard | None) -> Run:
    run = Run(name, dataset, runner.folder.path, runner.failures, timings=runner.timings, shard=shard)
    if run.failures:
        log.error(
            f"{name} on {dataset.key} is incomplete: {len(run.failures)} of {len(dataset.sequences)} sequences failed "
            f"({some_of([failure.sequence for failure in run.failures])}). "
            f"Details are in {runner.folder.failures}. The same command retries only those."
        )
    elif dataset.labels_hidden and not shard:
        run.submission = _pack(run, runner.folder.submission(dataset.is_subset))
    return run


def _pack(run: Run, out: Path) -> Path | None:
    """A refusal must not cost the other runs their zips and scores."""
    try:
        pack(run.folder, run.dataset, out)
    except InputError as error:
        log.error(f"{run.name} on {run.dataset.key} has no submission. {error}")
        return None
    server = server_for(run.dataset).address
    if run.dataset.is_subset:
        log.warning(f"{out} holds a subset, so it is not fit to upload. {server} scores only the whole set.")
    else:
        log.info(f"The labels of {run.dataset.key} are hidden. For scores, upload {out} to {server}")
    return out


def _can_be_scored(run: Run, partial: bool) -> bool:
    if run.dataset.labels_hidden or len(run.failures) == len(run.dataset.sequences):
        return False
    if run.failures and not partial:
        log.warning(f"{run.name} gets no score on {run.dataset.key}. --partial scores the sequences that did not fail.")
    return partial or not run.failures


def _run_json(run: Run) -> Record:
    return {
        "name": run.name,
        "results": str(run.folder),
        "failures": [
            {key: value for key, value in asdict(each).items() if key != "traceback"} for each in run.failures
        ],
        "submission": run.submission and str(run.submission),
        "timings": [asdict(timing) for timing in run.timings],
    }
