"""Find trackers' result files in folders and zips, whichever toolkit wrote them."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes
from evaltrack.core.errors import InputError
from evaltrack.core.files import natural_key
from evaltrack.core.run_record import FILE_NAME, RunRecord
from evaltrack.core.textfiles import parse_boxes, parse_numbers, read_bytes
from evaltrack.dataset_adapters.archives import Member
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.dataset_adapters.zips import Zip

log = logging.getLogger(__name__)

MAX_DEPTH = 4  # folders searched below the one given: <toolkit>/<dataset>/<tracker>/<parameters>
MAX_FOLDERS = 20_000
MAX_UNPACKED_BYTES = 16 * 2**30  # 200 trackers on LaSOT take under 10 GB at full precision

_NOT_RESULTS = {"__MACOSX", "annos", "anno", "failures"}
_HUMAN4 = ("human4", "human4-2")


@dataclass(frozen=True)
class ResultFile:
    path: str  # on disk, or inside `archive`
    archive: Zip | None = None

    def __str__(self) -> str:
        return f"{self.archive.path}/{self.path}" if self.archive else self.path

    def read_boxes(self) -> Boxes:
        return parse_boxes(self._read(), str(self))

    def read_numbers(self) -> NDArray[np.float64]:
        return parse_numbers(self._read(), str(self))

    def read_record(self) -> RunRecord:
        return RunRecord.parse(self._read(), str(self))

    def _read(self) -> bytes:
        return read_bytes(Member(self.archive, self.path) if self.archive else Path(self.path))


@dataclass
class ResultFolder:
    """One folder's files for one dataset."""

    path: Path
    runs: dict[int, dict[str, ResultFile]] = field(default_factory=dict)  # repetition -> sequence -> boxes
    times: dict[str, ResultFile] = field(default_factory=dict)
    record_file: ResultFile | None = None

    @cached_property
    def record(self) -> RunRecord | None:
        return self.record_file.read_record() if self.record_file else None

    @property
    def sequences(self) -> set[str]:
        return {name for files in self.runs.values() for name in files}


@dataclass
class TrackerResults:
    """One row of a table: a tracker's folder, or several that hold repeated runs or training seeds."""

    name: str
    folders: list[ResultFolder]

    def __post_init__(self) -> None:
        self.runs = [folder.runs[number] for folder in self.folders for number in sorted(folder.runs)]
        self.records = [folder.record for folder in self.folders if folder.record]
        self.times: dict[str, list[ResultFile]] = defaultdict(list)
        for folder in self.folders:
            for sequence, file in folder.times.items():
                self.times[sequence].append(file)


def find_folders(path: Path, dataset: Dataset) -> list[ResultFolder]:
    """The folders at or below `path`, which may be a zip, that hold results for `dataset`."""
    index = _SequenceIndex(dataset)
    try:
        return list(_search_disk(path, index)) if path.is_dir() else _search_zip(path, index)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from error


class _SequenceIndex:
    """Tells which sequence a file belongs to, going by the dataset's names, which may themselves end in numbers."""

    def __init__(self, dataset: Dataset) -> None:
        self._exact = {sequence.name for sequence in dataset.sequences}
        spellings = Counter(self._loosely(name) for name in self._exact)
        self._loose = {self._loosely(name): name for name in self._exact if spellings[self._loosely(name)] == 1}
        if dataset.name == "otb":  # Human4's only annotation is its second
            self._loose |= {key: name for name in self._exact if name.lower().startswith("human4") for key in _HUMAN4}

    @staticmethod
    def _loosely(name: str) -> str:
        return unicodedata.normalize("NFC", name).lower().replace(".", "-").replace("_", "-")

    def sequence(self, stem: str) -> str | None:
        return stem if stem in self._exact else self._loose.get(self._loosely(stem))

    def is_inner_folder(self, name: str) -> bool:
        """Whether a folder of this name can be a part of one tracker's results."""
        return name == "times" or self.sequence(name) is not None

    def add(self, folder: ResultFolder, file_name: str, file: ResultFile) -> None:
        if file_name == FILE_NAME:
            folder.record_file = file
        stem, extension = file_name[:-4], file_name[-4:]
        if extension.lower() not in (".txt", ".csv"):
            return
        sequence, run = self.sequence(stem), 1
        if sequence is None:
            head, _, suffix = stem.rpartition("_")
            sequence = self.sequence(head)
            if sequence and suffix.lower() == "time":
                folder.times[sequence] = file
            in_own_folder = PurePosixPath(file.path).parent.name == head
            if sequence is None or not re.fullmatch(r"[0-9]{1,9}" if in_own_folder else r"[0-9]{3}", suffix):
                return
            run = int(suffix)
        other = folder.runs.setdefault(run, {}).setdefault(sequence, file)
        if other is not file:
            raise InputError(f"There are two results for {sequence}: {other} and {file}. Remove one of them.")


def _search_disk(root: Path, index: _SequenceIndex) -> Iterator[ResultFolder]:
    waiting, visited = [(root, 0)], 0
    while waiting:
        path, depth = waiting.pop()
        visited += 1
        if visited > MAX_FOLDERS:
            raise InputError(f"{root} holds more than {MAX_FOLDERS:,} folders. Give the folders of results themselves.")
        folder, subfolders = ResultFolder(path), []
        for entry in sorted(os.scandir(path), key=lambda entry: natural_key(entry.name)):
            if not entry.is_dir():
                index.add(folder, entry.name, ResultFile(entry.path))
            elif not entry.name.startswith(".") and entry.name not in _NOT_RESULTS:
                subfolders.append(path / entry.name)
        for inner in subfolders:
            # A tracker may share a sequence's name, so a sequence's own folder gives that sequence's files alone.
            if index.is_inner_folder(inner.name):
                for entry in os.scandir(inner):
                    if inner.name == "times" or entry.name.lower().startswith(inner.name.lower()):
                        index.add(folder, entry.name, ResultFile(entry.path))
        if folder.runs:
            yield folder
        elif folder.record_file and any(index.sequence(failure.stem) for failure in path.glob("failures/*.log")):
            log.warning(f"{path} is left out: its sequences failed, so it has no results.")
        elif depth < MAX_DEPTH:
            waiting += [(inner, depth + 1) for inner in reversed(subfolders)]


def _search_zip(path: Path, index: _SequenceIndex) -> list[ResultFolder]:
    archive = Zip(path)
    try:
        names = archive.names()
    except InputError as error:
        raise InputError(f"{path} is neither a folder nor a whole zip. Give the folder of result files.") from error
    if sum(archive.sizes([name for name in names if name.lower().endswith((".txt", ".csv"))])) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB of text, the limit. Give fewer results."
        )
    members: dict[PurePosixPath, list[tuple[str, ResultFile]]] = defaultdict(list)
    for name in names:
        member = PurePosixPath(name.replace("\\", "/"))
        if "__MACOSX" not in member.parts:
            home = member.parent.parent if index.is_inner_folder(member.parent.name) else member.parent
            members[home].append((member.name, ResultFile(name, archive)))

    def collect(folder_path: Path, homes: list[PurePosixPath]) -> ResultFolder:
        folder = ResultFolder(folder_path)
        for home in homes:
            for file_name, file in members[home]:
                index.add(folder, file_name, file)
        return folder

    folders = [folder for home in sorted(members) if (folder := collect(path / home, [home])).runs]
    half = len({name for folder in folders for name in folder.sequences}) / 2
    if len(folders) > 1 and all(len(folder.sequences) > half and folder.path != path for folder in folders):
        return folders  # several trackers side by side
    # Otherwise the zip is one submission, and a server looks for each file everywhere in it.
    whole = collect(path, list(members))
    whole.record_file = folders[0].record_file if len(folders) == 1 else None
    return [whole] if folders else []
