"""From the user's RESULTS arguments to the rows of a table: which folders make one tracker, and what it is called."""

import logging
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from glob import escape, glob
from pathlib import Path

from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.scoring.results import ResultFolder, TrackerResults, find_folders

log = logging.getLogger(__name__)

MAX_TRACKERS = 200

# OSTrack and pysot put these below the tracker's own folder.
_DATASET_FOLDERS = re.compile(r"lasot|got-?10k|trackingnet|otb(100|2015)?", re.IGNORECASE)


@dataclass(frozen=True)
class ResultsArgument:
    """`PATH` or `NAME=PATH`, with any wildcards expanded."""

    name: str | None
    path: Path

    @classmethod
    def parse(cls, argument: str | os.PathLike[str]) -> list["ResultsArgument"]:
        name, text = None, os.fspath(argument)
        if "=" in text and not os.path.lexists(text):
            name, text = text.split("=", 1)
        text = str(Path(text).expanduser()) if text.startswith("~/") else text
        # pytracking users name a tracker without the number of its run.
        patterns = (escape(text), text, f"{text}_[0-9][0-9][0-9]")
        paths = next(filter(None, map(glob, patterns)), None)
        if not paths:
            raise InputError(f"There is no {text!r}. Give a folder or zip of result files, as PATH or NAME=PATH.")
        return [cls(name or None, Path(path)) for path in sorted(paths)]


def find_trackers(arguments: list[str | os.PathLike[str]], datasets: list[Dataset]) -> list[list[TrackerResults]]:
    """The trackers for each dataset, in the order given. Each argument has to serve at least one dataset."""
    found: list[list[tuple[str | None, ResultFolder]]] = [[] for _ in datasets]
    for given in (given for argument in arguments for given in ResultsArgument.parse(argument)):
        folders = _share_out([find_folders(given.path, dataset) for dataset in datasets], datasets)
        if not any(folders):
            raise _nothing_found(str(given.path), datasets)
        for pairs, own in zip(found, folders, strict=True):
            pairs += [(given.name, folder) for folder in own]
    for pairs, dataset in zip(found, datasets, strict=True):
        if not pairs and not dataset.labels_hidden:
            raise _nothing_found(some_of([os.fspath(argument) for argument in arguments]) or "nothing", [dataset])
        if len(pairs) > MAX_TRACKERS:
            raise InputError(f"Found {len(pairs)} folders of results, and the limit is {MAX_TRACKERS}. Give fewer.")
    return [_name_trackers(pairs) for pairs in found]


def _share_out(candidates: list[list[ResultFolder]], datasets: list[Dataset]) -> list[list[ResultFolder]]:
    """Sequences' names do not always tell datasets apart: `demo` and `demo-val` have the same ones."""
    keys = {dataset.key for dataset in datasets}
    owners: dict[tuple[Path, str], str] = {}
    shares: list[list[ResultFolder]] = [[] for _ in datasets]
    for share, folders, dataset in zip(shares, candidates, datasets, strict=True):
        for folder in folders:
            recorded = folder.record and folder.record.dataset
            made_for = recorded or folder.path.absolute().parent.name
            other_split = recorded and recorded.partition("-")[0] == dataset.name
            if made_for != dataset.key and (made_for in keys or other_split):
                log.log(logging.DEBUG if made_for in keys else logging.INFO, f"{folder.path} is for {made_for}.")
                continue
            for name in () if dataset.labels_hidden else folder.sequences:  # nothing is scored there
                if (owner := owners.setdefault((folder.path, name), dataset.key)) != dataset.key:
                    raise InputError(
                        f"{folder.path} could be for {owner} or {dataset.key}, which both have a sequence {name}. "
                        f"Move it into a folder called {owner} or {dataset.key}."
                    )
            share.append(folder)
    return shares


def _nothing_found(where: str, datasets: list[Dataset]) -> InputError:
    examples = " or ".join(f"{dataset.sequences[0].name}.txt" for dataset in datasets)
    return InputError(
        f"Found no results for {' or '.join(dataset.key for dataset in datasets)} in {where}. "
        f"Expected one file for each sequence, such as {examples}. Check the path, --dataset and --split."
    )


def sequences_without_results(trackers: list[TrackerResults], dataset: Dataset, partial: bool) -> list[str]:
    """The sequences to leave out for every tracker, so that all are scored on the same ones. It takes `partial`."""
    names = [sequence.name for sequence in dataset.sequences]
    missing: set[str] = set()
    for tracker in trackers:
        for folder in tracker.folders:
            present = folder.sequences
            lacking = [name for name in names if name not in present]
            if lacking and not partial:
                raise InputError(
                    f"{folder.path} lacks results for {len(lacking)} of {count_of(len(names), 'sequence')}: "
                    f"{some_of(lacking, 10)}. Track them, or add --partial for a score that is labelled as partial."
                )
            missing.update(lacking)
            if uneven := [
                name for name in names if 0 < sum(name in run for run in folder.runs.values()) < len(folder.runs)
            ]:
                log.warning(f"{tracker.name}: some of the {len(folder.runs)} runs lack {some_of(uneven)}.")
        if len(tracker.folders) > 1:
            merged = some_of([folder.path.name for folder in tracker.folders])
            log.info(f"{tracker.name} merges {merged} as repeated runs. To keep them apart, give each as NAME=PATH.")
    if len(missing) == len(names):
        raise InputError("No sequence has results from every tracker. Score the trackers one at a time.")
    left_out = [name for name in names if name in missing]
    if left_out:
        log.warning(
            f"Partial score: {count_of(len(left_out), 'sequence')} left out for every tracker: {some_of(left_out)}."
        )
    return left_out


def _name_trackers(found: list[tuple[str | None, ResultFolder]]) -> list[TrackerResults]:
    """Make one tracker of each folder, but merge those given the same name, and pytracking's numbered runs."""
    paths = [Path(os.path.normpath(folder.path.absolute())) for _, folder in found]  # a link keeps its own name
    for (_, path), count in Counter((name, path) for (name, _), path in zip(found, paths, strict=True)).items():
        if count > 1:
            raise InputError(f"{path} is given twice. Give each folder of results once.")
    paths = [path.parent if _DATASET_FOLDERS.fullmatch(path.name) and path.parent.name else path for path in paths]
    unnamed = {path: path for (name, _), path in zip(found, paths, strict=True) if not name}
    # evaltrack keeps repeated runs in one folder, so a number on its own folders is a checkpoint's.
    own = {path for (_, folder), path in zip(found, paths, strict=True) if folder.record}
    unnamed |= _without_run_numbers([path for path in unnamed if path not in own])
    names = _shortest_distinct_names(set(unnamed.values()))

    groups: dict[str, list[ResultFolder]] = defaultdict(list)
    for (name, folder), path in zip(found, paths, strict=True):
        if name in names.values():
            raise InputError(f"Two sets of results are called {name!r}. Name both, as NAME=PATH; equal names merge.")
        groups[name or names[unnamed[path]]].append(folder)
    return [TrackerResults(name, folders) for name, folders in groups.items()]


def _without_run_numbers(paths: list[Path]) -> dict[Path, Path]:
    """`dimp50_000`, `dimp50_001`, ... are runs of `dimp50`. `epoch_100` and `epoch_200` are not runs of anything."""
    numbered: dict[Path, dict[int, Path]] = defaultdict(dict)
    for path in paths:
        if match := re.fullmatch(r"(.+)_(\d{3})", path.name):
            numbered[path.with_name(match[1])][int(match[2])] = path
    merged = {path: path for path in paths}
    for stem, runs in numbered.items():
        if len(runs) > 1 and min(runs) <= 1 and max(runs) - min(runs) < len(runs) and stem not in merged:
            merged |= dict.fromkeys(runs.values(), stem)
    return merged


def _shortest_distinct_names(paths: set[Path]) -> dict[Path, str]:
    def tail(path: Path, parts: int) -> str:
        return re.sub(r"(?<=.)(_tracking_result)?(\.zip)?$", "", "/".join(path.parts[-parts:]), flags=re.IGNORECASE)

    names = {}
    for path in paths:
        tails = ((tail(path, parts), parts) for parts in range(1, len(path.parts) + 1))
        distinct = (name for name, parts in tails if all(tail(other, parts) != name for other in paths - {path}))
        names[path] = next(distinct, str(path))
    return names
