"""GOT-10k. The test split has only each sequence's first box."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import read_boxes, read_names
from evaltrack.dataset_adapters.frames import FolderFrames
from evaltrack.dataset_adapters.layout import (
    Request,
    by_name,
    find_folders,
    find_list,
    read_per_frame,
    require_listed,
    wrong_layout,
)
from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence

LAYOUT = """\
  <split>/list.txt
  <split>/GOT-10k_<Split>_000001/00000001.jpg ...
  <split>/GOT-10k_<Split>_000001/groundtruth.txt, and for train and val cover.label and meta_info.ini"""

SIZES = {"test": 180, "val": 180, "train": 9335}
_OFFICIAL_NAME = re.compile(r"GOT-10k_(Test|Val|Train)_\d+")


def load(request: Request) -> Dataset:
    everything = find_folders(request.root, _is_sequence, depth=4)  # as deep as GOT-10k/train/split_01/<sequence>
    folders = by_name(folder for folder in everything if _split_of(folder) == request.split)
    if not folders:
        if others := sorted({split for split in map(_split_of, everything) if split}):
            raise InputError(
                f"{request.root} holds GOT-10k's {' and '.join(others)} sequences, but none of {request.split}. "
                f"Use --split {others[-1]}, or download {request.split}."
            )
        raise wrong_layout(request.root, "GOT-10k", LAYOUT)
    listing = find_list("list.txt", folders.values(), request.root)
    listed = read_names(listing) if listing else list(folders)
    names = request.choose(listed)
    require_listed(names, folders, listing)
    return Dataset(
        "got10k",
        request.split,
        [_sequence(folders[name], request.split) for name in names],
        full_size=max(SIZES[request.split], len(listed)),
        labels_hidden=request.split == "test",
    )


def _is_sequence(folder: Path) -> bool:
    return (folder / "groundtruth.txt").is_file() or (folder / "00000001.jpg").is_file()


def _split_of(folder: Path) -> str | None:
    official = _OFFICIAL_NAME.fullmatch(folder.name)
    split = (official[1] if official else folder.parent.name).lower()
    return split if split in SIZES else None


def _sequence(folder: Path, split: str) -> Sequence:
    read = partial(_read_first_box, folder) if split == "test" else partial(_read_labels, folder, split == "val")
    # Categories break down scores. Training has no use for them, and would wait for 9,335 files.
    category = _read_meta(folder).get("object_class") if split == "val" else None
    return Sequence(folder.name, read, FolderFrames(folder, first_number=1), category)


def _read_first_box(folder: Path) -> Labels:
    return Labels.always_present(read_boxes(folder / "groundtruth.txt")[:1])


def _read_labels(folder: Path, scored: bool) -> Labels:
    """Scores depend on the cover labels and the resolution, so for a scored split these must be there."""
    boxes = read_boxes(folder / "groundtruth.txt")
    absence, cover = folder / "absence.label", folder / "cover.label"
    size = re.fullmatch(r"\(\s*(\d+)\s*,\s*(\d+)\s*\)", _read_meta(folder).get("resolution", ""))
    if scored and not size:
        raise InputError(f"{folder / 'meta_info.ini'} needs a line such as 'resolution: (1920, 1080)'. Restore it.")
    return Labels(
        boxes,
        absent=read_per_frame(absence, len(boxes)) != 0 if absence.exists() else np.zeros(len(boxes), dtype=bool),
        cover=read_per_frame(cover, len(boxes)) if scored or cover.exists() else None,
        image_size=(int(size[1]), int(size[2])) if size else None,
    )


def _read_meta(folder: Path) -> dict[str, str]:
    path = folder / "meta_info.ini"
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return {key.strip().lower(): value.strip(' "') for key, _, value in (line.partition(":") for line in lines)}
