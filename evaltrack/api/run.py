"""`evaltrack.run`."""

import logging
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, redirect_stdout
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
from evaltrack.running.folder import RunFolder
from evaltrack.running.jobs import Failure, prepare
from evaltrack.running.record import Settings
from evaltrack.running.runner import Runner
from evaltrack.running.submission import server_for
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

    @property
    def succeeded(self) -> bool:
        return not self.failures and (self.submission is not None or not self.dataset.labels_hidden)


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
    set: Mapping[str, Any] | None = None,
    runs: int = 1,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "fp32",
    batch: int | None = None,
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
    settings = Settings(device, precision, seed, batch, runs, overwrite)
    datasets = open_datasets(dataset, root=root, split=split, sequences=sequences, annotations=annotations)
    results, reports = (Path(path).expanduser().absolute() for path in (results, reports))  # a plug-in may chdir
    with ExitStack() as locks:
        with redirect_stdout(sys.stderr):  # what trackers print must not get into the table or the JSON
            specs = select(_as_list(tracker), weights, _as_list(name), set or {})
            _check_report_options(datasets, specs, protocol, baseline, [attributes, add_rows])
            done = _track(specs, datasets, results, settings, locks)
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
    specs: list[TrackerSpec], datasets: list[Dataset], results: Path, settings: Settings, locks: ExitStack
) -> list[Run]:
    """Every folder is locked and checked before the first frame is tracked."""
    planned = []
    for dataset in datasets:
        jobs, faulty = prepare(dataset)
        for spec in specs:
            folder = RunFolder(results / dataset.key / spec.name, nested=dataset.name == "got10k")
            folder.check_names([sequence.name for sequence in dataset.sequences])
            locks.enter_context(folder.locked())
            planned.append((spec.name, dataset, folder, Runner(spec, folder, jobs, faulty, settings)))
    for notice in dict.fromkeys(spec.weights.notice for spec in specs if spec.weights and spec.weights.notice):
        log.warning(notice)
    done = [(Run(name, dataset, folder.path, runner.run()), folder) for name, dataset, folder, runner in planned]
    for each, folder in done:
        if each.failures:
            log.error(
                f"{each.name} on {each.dataset.key} is incomplete: {len(each.failures)} of "
                f"{len(each.dataset.sequences)} sequences failed ({some_of([f.sequence for f in each.failures])}). "
                f"Details are in {folder.failures}. The same command retries only those."
            )
        elif each.dataset.labels_hidden:
            each.submission = _pack(each, folder.submission(each.dataset.is_subset))
    return [each for each, _ in done]


def _pack(run: Run, out: Path) -> Path | None:
    """A refusal must not cost the other runs their zips and scores."""
    try:
        pack(run.folder, run.dataset, out)
    except InputError as error:
        log.error(f"{run.name} on {run.dataset.key} has no submission. {error}")
        return None
    server = server_for(run.dataset).address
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
    }
