"""What adapters share in finding their way around a dataset's folders."""

import logging
import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.files import check_file_name, is_clutter, natural_key
from evaltrack.core.textfiles import read_integers
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.archives import Archive, Member, Place
from evaltrack.dataset_adapters.lmdb_store import DATA_FILE, Lmdb
from evaltrack.dataset_adapters.zips import Zip

log = logging.getLogger("evaltrack")

P = TypeVar("P", Path, Member, Place)


@dataclass(frozen=True)
class Request:
    """What the user asked of an adapter."""

    root: Path
    split: str
    patterns: tuple[str, ...] = ()
    annotations: Path | None = None
    faults: list[str] | None = None  # where given, gathers the faults that leave the rest of the dataset readable

    def refuse(self, fault: str) -> None:
        if self.faults is None:
            raise InputError(fault)
        self.faults.append(fault)

    def require(self, names: list[str], present: Container[str], listing: object) -> list[str]:
        """The listed names, all of which have to be present."""
        if missing := [name for name in names if name not in present]:
            self.refuse(
                f"{listing} names {len(missing)} sequence(s) that are not there: "
                f"{some_of(missing, 5 if self.faults is None else len(missing))}. "
                "Download them, or choose among the others with --sequences."
            )
        return [name for name in names if name in present]

    def choose(self, names: Collection[str]) -> list[str]:
        """The names that `--sequences` selects, in their order, checked as fit to name result files."""
        seen: set[str] = set()
        for name in names:
            check_file_name(name, f"In {self.root}, the sequence name")
            if name in seen:
                raise InputError(f"{self.root} has or lists the sequence {name} twice. Remove or rename one.")
            seen.add(name)
        if not names:
            raise InputError(f"{self.root} lists no sequences for the split {self.split!r}. Restore its list.")
        chosen = set() if self.patterns else seen
        for pattern in self.patterns:
            matches = {pattern} if pattern in seen else {name for name in names if fnmatchcase(name, pattern)}
            if not matches:
                raise InputError(f"--sequences {pattern!r} matches no sequence. There are: {some_of(list(names))}.")
            chosen |= matches
        return [name for name in names if name in chosen]


def subfolders(folder: P) -> list[P]:
    if isinstance(folder, Member):
        names = folder.archive.folders(folder.key)
    else:
        try:
            with os.scandir(folder) as entries:
                names = [entry.name for entry in entries if _is_folder(entry)]
        except (FileNotFoundError, NotADirectoryError, PermissionError):  # the last: lost+found at the top of a disk
            return []
    return [folder / name for name in sorted(names, key=natural_key) if not is_clutter(name)]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()  # the latter raises at a link to itself


def file_names(folder: Place) -> list[str]:
    if isinstance(folder, Member):
        return folder.archive.files(folder.key)
    return os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []  # noqa: PTH208


def files_by_stem(folder: P, suffix: str) -> dict[str, P]:
    wanted = (name for name in sorted(file_names(folder)) if name.lower().endswith(suffix) and not is_clutter(name))
    return {name[: -len(suffix)]: folder / name for name in wanted}


def find_folders(root: P, matches: Callable[[P], bool], depth: int) -> list[P]:
    """Matching folders from `root` itself to `depth` levels below it. What is inside a match is not searched."""
    if matches(root):
        return [root]
    children = subfolders(root) if depth else []
    return [found for child in children for found in find_folders(child, matches, depth - 1)]


def find_in_any_form(
    request: Request,
    matches: Callable[[Place], bool],
    depth: int,
    is_whole: Callable[[list[Place]], bool],
    forms: tuple[type[Archive], ...] = (Lmdb, Zip),
) -> list[list[Place]]:
    """The matching folders on disk, then those in each form of archive, unless what is on disk `is_whole`."""
    root: Place = request.root
    found = [find_folders(root, matches, depth)]
    archives = [] if is_whole(found[0]) else list(_find_archives(request.root, set(found[0]), depth))
    faults = []
    for form in forms:
        found.append([])
        for archive in (each for each in archives if isinstance(each, form)):
            top: Place = Member(archive)
            try:
                found[-1] += find_folders(top, matches, depth)
            except InputError as error:
                faults.append(str(error))
    if faults and not any(found):
        raise InputError("\n".join(faults))
    for fault in faults:  # it may be no part of the dataset; if it is, what is left counts as a subset
        (log.warning if request.faults is None else request.faults.append)(fault)
    return found


def _find_archives(path: Path, known: set[Place], depth: int) -> Iterator[Archive]:
    if path.suffix.lower() == ".zip" and path.is_file():
        yield Zip(path)
    elif path not in known:
        if DATA_FILE in file_names(path):
            yield Lmdb(path)
        yield from map(Zip, filter(Path.is_file, files_by_stem(path, ".zip").values()))
        for child in subfolders(path) if depth else []:
            yield from _find_archives(child, known, depth - 1)


def by_name(*forms: Iterable[P]) -> dict[str, P]:
    """A folder in an earlier form hides its copy in a later one. Two copies in one form are ambiguous."""
    index: dict[str, P] = {}
    for folders in forms:
        hidden = set(index)
        for folder in folders:
            if folder.name not in hidden and (first := index.setdefault(folder.name, folder)) != folder:
                raise InputError(f"Both {first} and {folder} exist. Point --root at the copy that you mean.")
    return index


def find_list(name: str, folders: Collection[Place], root: Path) -> Place | None:
    """The list file nearest above all of these sequence folders, within the root."""
    parents = {folder.parent for folder in folders}
    common = Path(os.path.commonpath(list(map(str, parents))))
    place = parents.pop()
    while (path := Path(str(place))).is_relative_to(root):
        if common.is_relative_to(path) and (place / name).is_file():
            return place / name
        if path == root:
            break
        place = place.parent
    return None


def wrong_layout(root: Path, what: str, expected: str, option: str = "--root") -> InputError:
    entries = sorted(root.iterdir()) if root.is_dir() else [root]
    found = some_of([entry.name + "/" * entry.is_dir() for entry in entries if not is_clutter(entry.name)], 8)
    return InputError(
        f"{root} does not hold {what}. Expected:\n{expected}\nFound: {found or 'nothing'}\n"
        f"Point {option} at the folder that is laid out like this."
    )


def read_per_frame(rows: int, *files: Place) -> list[NDArray[np.int64]]:
    """Files with one integer for each of `rows` annotated frames."""
    columns = [read_integers(file) for file in files]
    if wrong := [f"{file} has {len(own)} values" for file, own in zip(files, columns, strict=True) if len(own) != rows]:
        raise InputError(f"{some_of(wrong)} for {rows} boxes. Restore the sequence's annotations.")
    return columns
