"""What adapters share in finding their way around a dataset's folders."""

import os
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.files import check_file_name, is_clutter, natural_key
from evaltrack.core.textfiles import read_integers
from evaltrack.core.wording import some_of


@dataclass(frozen=True)
class Request:
    """What the user asked of an adapter."""

    root: Path
    split: str
    patterns: tuple[str, ...] = ()
    annotations: Path | None = None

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


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir() and not is_clutter(entry.name)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # the last: lost+found at the top of a disk
        return []
    return [folder / name for name in sorted(names, key=natural_key)]


def find_folders(root: Path, matches: Callable[[Path], bool], depth: int) -> list[Path]:
    """Matching folders from `root` itself to `depth` levels below it. What is inside a match is not searched."""
    if matches(root):
        return [root]
    children = subfolders(root) if depth else []
    return [found for child in children for found in find_folders(child, matches, depth - 1)]


def by_name(folders: Iterable[Path]) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for folder in folders:
        if index.setdefault(folder.name, folder) != folder:
            raise InputError(f"Both {index[folder.name]} and {folder} exist. Point --root at the copy that you mean.")
    return index


def find_list(name: str, folders: Collection[Path], root: Path) -> Path | None:
    """The list file nearest above all of these sequence folders, within the root."""
    common = Path(os.path.commonpath({folder.parent for folder in folders}))
    places = [place for place in (common, *common.parents) if place.is_relative_to(root)]
    return next((place / name for place in places if (place / name).is_file()), None)


def files_by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    wanted = (name for name in names if name.lower().endswith(suffix) and not is_clutter(name))
    return {name[: -len(suffix)]: folder / name for name in wanted}


def wrong_layout(root: Path, what: str, expected: str, option: str = "--root") -> InputError:
    entries = sorted(root.iterdir()) if root.is_dir() else [root]
    found = some_of([entry.name + "/" * entry.is_dir() for entry in entries if not is_clutter(entry.name)], 8)
    return InputError(
        f"{root} does not hold {what}. Expected:\n{expected}\nFound: {found or 'nothing'}\n"
        f"Point {option} at the folder that is laid out like this."
    )


def require_listed(names: list[str], present: Container[str], listing: object) -> None:
    if missing := [name for name in names if name not in present]:
        raise InputError(
            f"{listing} names {len(missing)} sequence(s) that are not there: {some_of(missing)}. "
            "Download them, or choose among the others with --sequences."
        )


def read_per_frame(path: Path, rows: int) -> NDArray[np.int64]:
    """A file with one integer for each of `rows` annotated frames."""
    values = np.asarray(read_integers(path), dtype=np.int64)
    if len(values) != rows:
        raise InputError(f"{path} has {len(values)} values for {rows} boxes. Restore the sequence's annotations.")
    return values
