"""Zips for the GOT-10k and TrackingNet servers, which reject or mis-score a faulty upload without a word."""

import logging
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes
from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path
from evaltrack.dataset_adapters.sequence import Dataset, Sequence
from evaltrack.running.folder import format_boxes

log = logging.getLogger("evaltrack")

MAX_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Entry:
    """One sequence's results, each with the name of the file that it came from."""

    runs: dict[str, Boxes]
    times: dict[str, NDArray[np.float64]]  # flat, row by row: a file may have a column for each run


@dataclass(frozen=True)
class Server:
    address: str
    frames: int  # in the whole test set
    members: Callable[[str, Entry, int], Iterator[tuple[str, str]]]  # names and texts, from an entry and its length


@dataclass
class Review:
    faults: list[str] = field(default_factory=list)
    run_counts: dict[int, str] = field(default_factory=dict)  # each with a sequence that has that many runs
    frames: int = 0


def _got10k_members(sequence: str, entry: Entry, length: int) -> Iterator[tuple[str, str]]:
    for number, boxes in enumerate(entry.runs.values(), 1):
        yield f"{sequence}/{sequence}_{number:03d}.txt", format_boxes(boxes)
    rows = np.hstack([times.reshape(length, -1) for times in entry.times.values()])
    yield f"{sequence}/{sequence}_time.txt", "".join(",".join(f"{time:.8f}" for time in row) + "\n" for row in rows)


def _trackingnet_members(sequence: str, entry: Entry, length: int) -> Iterator[tuple[str, str]]:
    source, boxes = next(iter(entry.runs.items()))
    if bad := np.count_nonzero(~np.isfinite(boxes).all(axis=1)):
        log.warning(f"{source} is not finite in {bad} rows, which the server will count as misses.")
    yield f"{sequence}.txt", format_boxes(boxes)


SERVERS = {
    "got10k": Server("http://got-10k.aitestunion.com/submit_instructions", 22_834, _got10k_members),
    "trackingnet": Server("https://eval.ai/web/challenges/challenge-page/1805", 225_589, _trackingnet_members),
}


def server_for(dataset: Dataset) -> Server:
    if dataset.name not in SERVERS:
        raise InputError(f"Only got10k and trackingnet have servers. Score {dataset.name} with `evaltrack score`.")
    return SERVERS[dataset.name]


def write_submission(dataset: Dataset, read: Callable[[str], Entry], out: Path) -> None:
    """Writes `out` only if every sequence passes; otherwise the error lists the faults."""
    server = server_for(dataset)
    with atomic_path(out) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:

        def write(sequence: str, entry: Entry, length: int) -> None:
            for name, text in server.members(sequence, entry, length):
                archive.writestr(name, text)

        reviewed = review(dataset, read, passed=write)
        if faults := reviewed.faults:
            hidden = len(faults) - MAX_FAULTS_SHOWN
            more = [f"and {hidden} more, which `evaltrack check` lists"] if hidden > 0 else []
            lines = "".join(f"  {fault}\n" for fault in faults[:MAX_FAULTS_SHOWN] + more)
            raise InputError(
                f"These results cannot be submitted:\n{lines}Mend or rerun these sequences, then pack again."
            )
    if max(reviewed.run_counts) > 1 and dataset.name == "trackingnet":
        log.warning(f"The TrackingNet server takes one run, so {out} holds the first.")
    if dataset.is_subset:
        log.warning(
            f"{out} covers a subset: {len(dataset.sequences)} of the {dataset.full_size} sequences the server needs."
        )
    elif mismatch := wrong_total(dataset, reviewed.frames):
        log.warning(mismatch)


def review(
    dataset: Dataset,
    read: Callable[[str], Entry],
    passed: Callable[[str, Entry, int], None] | None = None,
    strict: bool = False,
) -> Review:
    """Every fault in one tracker's results. Only if `strict` is a NaN one for TrackingNet, whose server takes it."""
    found, is_got10k = Review(), dataset.name == "got10k"
    for sequence in dataset.sequences:
        try:
            entry, length = read(sequence.name), _length(sequence, dataset)
            faults = list(_box_faults(entry, length, finite=strict or is_got10k))
            faults += _time_faults(sequence.name, entry, length) if is_got10k and entry.runs else ()
        except InputError as error:
            faults = [str(error)]
        found.faults += [f"{sequence.name}: {fault}" for fault in faults]
        if not faults:
            found.run_counts[len(entry.runs)] = sequence.name
            found.frames += length
            if passed:
                passed(sequence.name, entry, length)
    if len(found.run_counts) > 1 and is_got10k:
        uneven = ", ".join(f"{name} has {count}" for count, name in sorted(found.run_counts.items()))
        found.faults.append(f"the number of runs varies, which would weight the sequences unevenly: {uneven}")
    if strict and not found.faults and (mismatch := wrong_total(dataset, found.frames)):
        found.faults.append(mismatch)
    return found


def wrong_total(dataset: Dataset, frames: int) -> str | None:
    """With hidden labels, only the total shows that a sequence has lost its last frames."""
    official = server_for(dataset).frames
    if dataset.is_subset or frames == official:
        return None
    return f"This copy has {frames:,} frames and the official test set {official:,}. Check the download."


def not_finite(boxes: Boxes) -> str | None:
    bad = np.flatnonzero(~np.isfinite(boxes).all(axis=1))
    if not bad.size:
        return None
    return f"is not finite in row {bad[0] + 1} ({bad.size} in all), which spoils the score. Write 0,0,0,0 for a miss."


def _length(sequence: Sequence, dataset: Dataset) -> int:
    if not dataset.labels_hidden:
        return len(sequence.labels.boxes)
    if sequence.frames is None:
        raise InputError("its frames are not in the dataset's root, so the number of rows cannot be checked")
    return len(sequence.frames)


def _box_faults(entry: Entry, length: int, finite: bool) -> Iterator[str]:
    if not entry.runs:
        yield "there is no result file"
    for source, boxes in entry.runs.items():
        if len(boxes) != length:
            yield f"{source} has {len(boxes)} rows for {length} frames"
        if finite and (fault := not_finite(boxes)):
            yield f"{source} {fault}"


def _time_faults(sequence: str, entry: Entry, length: int) -> Iterator[str]:
    if not entry.times:
        yield f"there is no {sequence}_time.txt, which the server requires"
    for source, times in entry.times.items():
        if not times.size or times.size % max(length, 1):
            yield f"{source} has {times.size} times for {length} frames"
