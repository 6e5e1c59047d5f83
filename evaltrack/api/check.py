"""`evaltrack.check`."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from evaltrack.api.pack import read_entry
from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.checking import check_sequence, describe_layout
from evaltrack.dataset_adapters.registry import open_dataset
from evaltrack.dataset_adapters.sequence import NO_FRAMES, Dataset
from evaltrack.running import machine, submission, uploads
from evaltrack.running.progress import progress_bar
from evaltrack.scoring.engine import Oddities, read_runs
from evaltrack.scoring.protocols import find_protocol
from evaltrack.scoring.results import TrackerResults
from evaltrack.scoring.rows import ResultsArgument, find_trackers


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        verdict = f"{count_of(len(self.faults), 'fault')}:" if self.faults else "No faults."
        return "\n".join([*self.notes, verdict, *(f"  {fault}" for fault in self.faults)])


def check(
    dataset: str | Dataset,
    results: str | Path | None = None,
    *,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
    quick: bool = False,
) -> Findings:
    """List what is wrong with a dataset or, if they are given, with results or a submission zip for it.

    Every frame of a dataset is decoded, unless `quick`.
    """
    found = Findings()
    if isinstance(dataset, str):
        dataset = open_dataset(dataset, root=root, split=split, sequences=sequences, faults=found.faults)
    subset = f", a subset of its {dataset.full_size:,}" if dataset.is_subset else ""
    found.notes.append(f"{dataset.name} {dataset.split}: {count_of(len(dataset.sequences), 'sequence')}{subset}")
    if results is None:
        _check_dataset(dataset, quick, found)
    elif dataset.sequences:
        for given in ResultsArgument.parse(results):
            _check_results(given.path, dataset, found)
    return found


def _has_server(dataset: Dataset) -> bool:
    return dataset.name in submission.SERVERS and dataset.split == "test"


def _check_dataset(dataset: Dataset, quick: bool, found: Findings) -> None:
    found.notes += describe_layout(dataset)
    has_frames = any(sequence.frames is not None for sequence in dataset.sequences)
    total = 0
    pool = ThreadPoolExecutor(min(machine.usable_cores(), 16))
    try:
        outcomes = pool.map(lambda own: check_sequence(own, dataset.labels_hidden, not quick), dataset.sequences)
        with progress_bar(f"Checking {dataset.key}", len(dataset.sequences), "sequences", delay=2) as bar:
            for sequence, (count, faults) in zip(dataset.sequences, outcomes, strict=True):
                if has_frames and sequence.frames is None:
                    faults.append(NO_FRAMES)
                found.faults += [f"{sequence.name}: {fault}" for fault in faults]
                total += count
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    if has_frames:
        found.notes.append(f"{count_of(total, 'frame')}, {'not decoded' if quick else 'each one decoded'}")
        if _has_server(dataset) and (fault := submission.wrong_total(dataset, total)):
            found.faults.append(fault)


def _check_results(path: Path, dataset: Dataset, found: Findings) -> None:
    if _has_server(dataset) and path.is_file():
        found.notes.append(f"{path}: checked as the server will read it")
        if dataset.is_subset:
            found.notes.append(
                f"A zip of this subset is not fit to upload: the server needs all {dataset.full_size:,}."
            )
        uploads.check_upload(path, dataset, found.notes, found.faults)
        return
    try:
        [trackers] = find_trackers([path], [dataset])
    except InputError as error:
        found.faults.append(str(error))
        return
    for tracker in trackers:
        if _has_server(dataset):
            found.notes.append(f"{tracker.name}: checked for `evaltrack pack`, which rewrites separators and folders")
            faults = submission.review(dataset, partial(read_entry, tracker), strict=True).faults
        else:
            faults = _scoring_faults(tracker, dataset, found.notes)
        found.faults += [f"{tracker.name}: {fault}" for fault in faults] if len(trackers) > 1 else faults


def _scoring_faults(tracker: TrackerResults, dataset: Dataset, notes: list[str]) -> list[str]:
    protocol, oddities, faults = find_protocol("official", dataset), Oddities(), []
    notes.append(f"{tracker.name}: checked under {protocol.title}")
    for number, files in enumerate(tracker.runs, 1):
        if lacking := [sequence.name for sequence in dataset.sequences if sequence.name not in files]:
            where = f" in run {number}" if len(tracker.runs) > 1 else ""
            faults.append(f"{', '.join(lacking)}: there is no result file{where}. Track what is missing.")
    for sequence in dataset.sequences:
        try:
            for run, boxes in read_runs(tracker, sequence, protocol, oddities):
                if protocol.repair == "none" and (fault := submission.not_finite(boxes)):
                    faults.append(f"{sequence.name}: {tracker.runs[run][sequence.name]} {fault}")
        except InputError as error:
            faults.append(f"{sequence.name}: {error}")
    if oddities.long:
        notes.append(f"{tracker.name}: surplus rows will be cut in {some_of(oddities.long, 20)}")
    if without_box := oddities.without_box:
        frames = count_of(sum(without_box.values()), "frame")
        notes.append(f"{tracker.name}: NaN or a box without area in {frames} ({some_of(list(without_box), 20)})")
    return faults
