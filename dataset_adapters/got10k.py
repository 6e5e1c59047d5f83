"""GOT-10k. The test split has only each sequence's first box."""

import re
from functools import partial

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.files import natural_key
from evaltrack.core.textfiles import read_boxes, read_bytes, read_names
from evaltrack.dataset_adapters.archives import Place
from evaltrack.dataset_adapters.frames import frames_in
from evaltrack.dataset_adapters.layout import (
    Request,
    by_name,
    find_in_any_form,
    find_list,
    read_per_frame,
    wrong_layout,
)
from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence

LAYOUT = """\
  <split>/list.txt
  <split>/GOT-10k_<Split>_000001/00000001.jpg ...
  <split>/GOT-10k_<Split>_000001/groundtruth.txt, and for train and val cover.label and meta_info.ini
in folders, zips or an LMDB store"""

SIZES = {"test": 180, "val": 180, "train": 9335}
_OFFICIAL_NAME = re.compile(r"GOT-10k_(Test|Val|Train)_\d+")


def load(request: Request) -> Dataset:
    def in_split(found: list[Place]) -> list[Place]:
        return [folder for folder in found if _split_of(folder) == request.split]

    depth = 4  # as deep as GOT-10k/train/split_01/<sequence>
    everything = find_in_any_form(request, _is_sequence, depth, lambda own: len(in_split(own)) >= SIZES[request.split])
    forms = list(filter(None, map(in_split, everything)))
    if not forms:
        if others := sorted({split for found in everything for split in map(_split_of, found) if split}):
            raise InputError(
                f"{request.root} holds GOT-10k's {' and '.join(others)} sequences, but none of {request.split}. "
                f"Use --split {others[-1]}, or download {request.split}."
            )
        raise wrong_layout(request.root, "GOT-10k", LAYOUT)
    folders = by_name(*forms)
    listing = find_list("list.txt", forms[0], request.root)
    listed = read_names(listing) if listing else sorted(folders, key=natural_key)
    names = request.require(request.choose(listed), folders, listing)
    return Dataset(
        "got10k",
        request.split,
        [_sequence(folders[name], request.split) for name in names],
        full_size=max(SIZES[request.split], len(listed)),
        labels_hidden=request.split == "test",
    )


def _is_sequence(folder: Place) -> bool:
    return (folder / "groundtruth.txt").is_file() or (folder / "00000001.jpg").is_file()


def _split_of(folder: Place) -> str | None:
    official = _OFFICIAL_NAME.fullmatch(folder.name)
    split = (official[1] if official else folder.parent.name).lower()
    return split if split in SIZES else None


def _sequence(folder: Place, split: str) -> Sequence:
    read = partial(_read_first_box, folder) if split == "test" else partial(_read_labels, folder, split == "val")
    # Categories break down scores. Training has no use for them, and would wait for 9,335 files.
    category = _read_meta(folder).get("object_class") if split == "val" else None
    return Sequence(folder.name, read, frames_in(folder, first_number=1), category)


def _read_first_box(folder: Place) -> Labels:
    return Labels.always_present(read_boxes(folder / "groundtruth.txt")[:1])


def _read_labels(folder: Place, scored: bool) -> Labels:
    """Scores depend on the cover labels and the resolution, so for a scored split these must be there."""
    boxes = read_boxes(folder / "groundtruth.txt")
    size = re.fullmatch(r"\(\s*(\d+)\s*,\s*(\d+)\s*\)", _read_meta(folder).get("resolution", ""))
    if scored and not size:
        raise InputError(f"{folder / 'meta_info.ini'} needs a line such as 'resolution: (1920, 1080)'. Restore it.")
    kinds = [
        kind for kind in ("absence", "cover") if (scored and kind == "cover") or (folder / f"{kind}.label").is_file()
    ]
    columns = dict(zip(kinds, read_per_frame(len(boxes), *(folder / f"{kind}.label" for kind in kinds)), strict=True))
    return Labels(
        boxes,
        absent=columns.get("absence", np.zeros(len(boxes))) != 0,
        cover=columns.get("cover"),
        image_size=(int(size[1]), int(size[2])) if size else None,
    )


def _read_meta(folder: Place) -> dict[str, str]:
    path = folder / "meta_info.ini"
    lines = read_bytes(path).decode("utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return {key.strip().lower(): value.strip(' "') for key, _, value in (line.partition(":") for line in lines)}
