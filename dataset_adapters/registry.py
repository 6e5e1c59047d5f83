"""Datasets by name. An adapter is a function from a `Request` to a `Dataset`, imported when it is first used."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from evaltrack.core.errors import InputError, unknown

if TYPE_CHECKING:
    from evaltrack.dataset_adapters.layout import Request
    from evaltrack.dataset_adapters.sequence import Dataset

log = logging.getLogger("evaltrack")

ENTRY_POINTS = "evaltrack.datasets"


@dataclass(frozen=True)
class DatasetEntry:
    adapter: str | None  # module:function within this package; None for still images, which only training reads
    summary: str
    splits: tuple[str, ...]  # empty where any will do
    source: str | None  # how to get the data; None where it is generated
    package: str | None = None  # the other package that offers it; `adapter` is then a full name


_BUILT_IN = {
    "lasot": DatasetEntry(
        "lasot:load",
        "LaSOT: 280 long test videos with 14 attributes",
        ("test", "train", "extension"),
        "Download it with `evaltrack download --dataset lasot`, or the test set alone (48 GB) from "
        "http://vision.cs.stonybrook.edu/~lasot/download.html. For scoring alone, `--annotations-only` is enough.",
    ),
    "got10k": DatasetEntry(
        "got10k:load",
        "GOT-10k: unseen object classes; its server scores the test split",
        ("test", "val", "train"),
        "It needs registration: `evaltrack download --dataset got10k` shows the steps.",
    ),
    "trackingnet": DatasetEntry(
        "trackingnet:load",
        "TrackingNet: YouTube videos; its server scores the test split",
        ("test", "train"),
        "Download it with `evaltrack download --dataset trackingnet` (the test set is 34 GB).",
    ),
    "otb": DatasetEntry(
        "otb:load",
        "OTB-100",
        ("test",),
        "Download it from http://cvlab.hanyang.ac.kr/tracker_benchmark (2.7 GB).",
    ),
    "coco": DatasetEntry(
        None, "COCO-format still images, for training only", ("train",), "See https://cocodataset.org."
    ),
    "folder": DatasetEntry(
        "folder:load",
        "your own videos or frames",
        (),
        "It needs a subfolder for each sequence, holding groundtruth.txt and either frames or one video.",
    ),
    "demo": DatasetEntry(
        "scenes.demo:load", "short generated scenes with LaSOT's attributes", ("test", "val", "train"), None
    ),
    "crossing": DatasetEntry(
        "scenes.crossing:load",
        "generated scenes in which identical objects cross the target's path",
        ("test", "val", "train"),
        None,
    ),
    "pathtracker": DatasetEntry(
        "pathtracker:load",
        "generated videos of identical dots, one of which is the target",
        ("test", "val", "train"),
        None,
    ),
}


class _Datasets(Mapping[str, DatasetEntry]):
    """The built-in datasets, then those of installed packages. A package is not imported until its dataset is used."""

    def __getitem__(self, name: str) -> DatasetEntry:
        return _BUILT_IN.get(name) or self._installed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_BUILT_IN | self._installed)

    def __len__(self) -> int:
        return len(_BUILT_IN) + len(self._installed)

    @cached_property
    def _installed(self) -> dict[str, DatasetEntry]:
        from evaltrack.core.entry_points import offered

        points, entries = offered(ENTRY_POINTS), {}
        for package, point in points:
            name = point.name
            if name in _BUILT_IN or any(other.name == name and other.value != point.value for _, other in points):
                log.warning(f"The dataset {name} of {package} is left out: another one has that name.")
            elif not re.fullmatch(r"\w{1,100}", name):
                log.warning(f"The dataset {name!r} of {package} is left out: a name has letters, digits and _ only.")
            else:
                entries[name] = DatasetEntry(point.value, f"from {package}", (), f"See {package} for it.", package)
        return entries


DATASETS = _Datasets()


def open_dataset(
    spec: str,
    *,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
    annotations: str | Path | None = None,
    faults: list[str] | None = None,
) -> "Dataset":
    """`spec` is `name[-split][=DIR]`. `sequences` is one glob or several. No labels or frames are read yet.

    With `faults`, sequences that are missing are noted there and left out, instead of being an error.
    """
    from evaltrack.core.files import check_file_name
    from evaltrack.dataset_adapters.layout import Request

    spec, split = take_split(spec, split)
    name, folder = locate(spec, root)
    entry = DATASETS[name]
    if entry.adapter is None:
        raise InputError(f"{name} has still images, so it serves for `evaltrack train` only.")
    if entry.splits and split not in entry.splits:
        raise unknown(f"{name} split", split, entry.splits)
    check_file_name(split, "The split")
    patterns = (sequences,) if isinstance(sequences, str) else tuple(() if sequences is None else sequences)
    request = Request(folder, split, patterns, Path(annotations).expanduser() if annotations else None, faults)
    if entry.package:
        return _open_installed(name, entry, request)
    return resolve_name(f"{__package__}.{entry.adapter}")(request)


def _open_installed(name: str, entry: DatasetEntry, request: "Request") -> "Dataset":
    """Names become paths, so those that another package gives are checked as ours are."""
    try:
        dataset = resolve_name(str(entry.adapter))(request)
        chosen = set(request.choose([sequence.name for sequence in dataset.sequences]))
        sequences = [sequence for sequence in dataset.sequences if sequence.name in chosen]
        return replace(dataset, name=name, split=request.split, sequences=sequences)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The dataset {name} cannot be opened: {entry.adapter} failed with {error!r}. "
            f"Mend or update {entry.package}."
        ) from error


def open_datasets(given: "str | Dataset | Iterable[str | Dataset]", **options: Any) -> "list[Dataset]":
    """One dataset or several, each a spec or already open, with the options of `open_dataset`."""
    specs = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not specs:
        raise InputError("Give at least one --dataset. `evaltrack list` shows them.")
    if options.get("root") and len(specs) > 1:
        raise InputError("--root cannot serve several datasets. Write --dataset NAME=DIR for each.")
    datasets = [open_dataset(spec, **options) if isinstance(spec, str) else spec for spec in specs]
    if len({dataset.key for dataset in datasets}) < len(datasets):
        raise InputError("A dataset is given twice. Give each once.")
    return datasets


def take_split(spec: str, default: str) -> tuple[str, str]:
    """A spec may carry its own split, as result folders do, so that datasets in one command can differ."""
    key, equals, own_root = spec.partition("=")
    name, _, split = key.partition("-")
    return (name + equals + own_root, split) if name in DATASETS and split else (spec, default)


def locate(spec: str, root: str | Path | None = None) -> tuple[str, Path]:
    """A dataset's name and root: the one given, else `$EVALTRACK_DATA/<name>`, else `./data/<name>`."""
    name, _, own_root = spec.partition("=")
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS, "For your own videos, use --dataset folder --root DIR.")
    if own_root and root:
        raise InputError(f"Both --dataset {spec} and --root {root} say where {name} is. Give one of them.")
    given, source = own_root or root, DATASETS[name].source
    if source is None:
        if given:
            raise InputError(f"{name} is generated and has no root. For the videos in {given}, use --dataset folder.")
        return name, Path(name)
    places = [Path(given)] if given else default_roots(name)
    for place in places:
        if place.expanduser().exists():
            return name, Path(os.path.abspath(place.expanduser()))  # noqa: PTH100 (a link keeps its own name)
    raise InputError(
        f"The dataset {name} is not at {' or '.join(map(str, places))}. {source} "
        f"Then give its folder with --root DIR, or put it at $EVALTRACK_DATA/{name}."
    )


def default_roots(name: str) -> list[Path]:
    return [Path(home) / name for home in (os.environ.get("EVALTRACK_DATA"), "data") if home]
