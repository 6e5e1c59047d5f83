"""LaSOT: the dataset in any form, nested by category or flat, or a copy of its toolkit, which has no frames."""

import json
import logging
from functools import cache, partial
from importlib.resources import files

from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import read_boxes, read_names
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters import lasot_attributes
from evaltrack.dataset_adapters.archives import Place
from evaltrack.dataset_adapters.frames import frames_in
from evaltrack.dataset_adapters.layout import (
    Request,
    by_name,
    files_by_stem,
    find_in_any_form,
    find_list,
    read_per_frame,
    wrong_layout,
)
from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence

log = logging.getLogger("evaltrack")

LAYOUT = """\
  [<category>/]<sequence>/img/00000001.jpg ...
  [<category>/]<sequence>/groundtruth.txt, full_occlusion.txt, out_of_view.txt
in folders, zips or an LMDB store
or, for scoring only, the toolkit's annos/<sequence>.txt and annos/absent/<sequence>.txt"""

LISTS = {"test": "testing_set.txt", "train": "training_set.txt", "extension": "extension_set.txt"}
_EXTENSION_CATEGORIES = (
    "atv badminton cosplay dancingshoe footbag frisbee jianzi lantern misc opossum paddle raccoon rhino skatingshoe "
    "wingsuit"
)


@cache
def official_names(split: str) -> list[str]:
    if split == "extension":
        return [f"{category}-{number}" for category in _EXTENSION_CATEGORIES.split() for number in range(1, 11)]
    return json.loads((files("got10k") / "datasets" / "lasot.json").read_bytes())[split]


def load(request: Request) -> Dataset:
    def is_whole(folders: list[Place]) -> bool:
        return {folder.name for folder in folders}.issuperset(official_names(request.split))

    found = find_in_any_form(request, lambda folder: _is_sequence(folder) or _is_toolkit(folder), 3, is_whole)
    toolkits = next(filter(None, (list(filter(_is_toolkit, folders)) for folders in found)), [])
    forms = [[folder for folder in folders if not _is_toolkit(folder)] for folders in found]
    videos = by_name(*forms)
    list_name = LISTS[request.split]
    if videos:
        names, size = _choose(request, videos, find_list(list_name, next(filter(None, forms)), request.root))
        sequences = [_from_dataset(videos[name]) for name in names]
    elif len(toolkits) == 1:
        box_files = files_by_stem(toolkits[0], ".txt")
        listing = toolkits[0].parent / "sequence_evaluation_config" / list_name
        names, size = _choose(request, box_files, listing if listing.is_file() else None)
        sequences = [_from_toolkit(name, box_files[name]) for name in names]
    else:
        raise wrong_layout(request.root, "LaSOT", LAYOUT)
    return Dataset("lasot", request.split, sequences, size, attributes=_attributes(request, toolkits, names))


def _is_sequence(folder: Place) -> bool:
    return (folder / "groundtruth.txt").is_file() or (folder / "img").is_dir()


def _is_toolkit(folder: Place) -> bool:
    return folder.name == "annos" and (folder / "absent").is_dir()


def _choose(request: Request, present: dict[str, Place], listing: Place | None) -> tuple[list[str], int]:
    """The sequences to use, and how many the whole split has."""
    official = official_names(request.split)
    listed = read_names(listing) if listing else [name for name in official if name in present]
    if not listed and not listing:
        others = [split for split in LISTS if not present.keys().isdisjoint(official_names(split))]
        raise InputError(
            f"{request.root} has none of LaSOT's {request.split} sequences, only {some_of(list(present))}. "
            + (f"Use --split {others[0]}, or list" if others else "List")
            + f" the sequences to use in {LISTS[request.split]} there."
        )
    return request.require(request.choose(listed), present, listing), max(len(official), len(listed))


def _attributes(request: Request, toolkits: list[Place], names: list[str]) -> lasot_attributes.Attributes:
    if request.annotations:
        return lasot_attributes.from_toolkit(request.annotations, names)
    if request.split != "test":
        return {}
    if toolkits and (toolkits[0] / "att").is_dir():
        return lasot_attributes.from_toolkit(toolkits[0], names)
    official = lasot_attributes.from_cache_or_download(official_names("test"))
    if official and (others := [name for name in names if name not in official]):
        log.warning(f"LaSOT has no attribute flags for {some_of(others)}. Give them with --annotations DIR.")
    return {name: official[name] for name in names if name in official}


def category_of(name: str) -> str:
    return name.rpartition("-")[0] or name


def _from_dataset(folder: Place) -> Sequence:
    frames = frames_in(folder / "img", first_number=1) if (folder / "img").is_dir() else None
    return Sequence(folder.name, partial(_read_dataset_labels, folder), frames, category_of(folder.name))


def _from_toolkit(name: str, box_file: Place) -> Sequence:
    return Sequence(name, partial(_read_toolkit_labels, box_file), None, category_of(name))


def _read_dataset_labels(folder: Place) -> Labels:
    boxes = read_boxes(folder / "groundtruth.txt")
    flags = read_per_frame(len(boxes), folder / "full_occlusion.txt", folder / "out_of_view.txt")
    occluded, out_of_view = (each != 0 for each in flags)
    return Labels(boxes, occluded | out_of_view, occluded, out_of_view)


def _read_toolkit_labels(box_file: Place) -> Labels:
    boxes = read_boxes(box_file)
    [absent] = read_per_frame(len(boxes), box_file.parent / "absent" / box_file.name)
    return Labels(boxes, absent != 0)
