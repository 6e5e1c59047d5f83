"""The user's own footage: a subfolder for each video, with its boxes."""

import re
from functools import partial
from pathlib import Path
from unicodedata import normalize

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.files import natural_key
from evaltrack.core.textfiles import read_boxes, read_names
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.frames import FolderFrames, is_image
from evaltrack.dataset_adapters.layout import (
    Request,
    by_name,
    file_names,
    find_folders,
    find_list,
    subfolders,
    wrong_layout,
)
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Labels, Sequence
from evaltrack.dataset_adapters.video import VideoFrames, is_video

LAYOUT = """\
  <sequence>/groundtruth.txt    one x,y,w,h row for each frame
  <sequence>/video.mp4          or frames such as 1.jpg, here or in one subfolder"""

_BOX_FILE = re.compile(r"groundtruth(\.\d+)?\.txt", re.IGNORECASE)


def load(request: Request) -> Dataset:
    folders = find_folders(request.root, lambda folder: any(map(_BOX_FILE.fullmatch, file_names(folder))), depth=2)
    if not folders:
        raise wrong_layout(request.root, "sequences", LAYOUT)
    missing: list[str] = []
    if listing := find_list("list.txt", folders, request.root):
        present, listed = by_name(folders), read_names(listing)
        spelled = {normalize("NFC", name): name for name in present}  # macOS may store an accent apart from its letter
        listed = [name if name in present else spelled.get(normalize("NFC", name), name) for name in listed]
        if not request.patterns:
            request.require(listed, present, listing)
        folders = [present[name] for name in listed if name in present]
        missing = [name for name in listed if name not in present]
    elif folders != [request.root]:
        _check_siblings(folders, request)
    found = [sequence for folder in folders for sequence in _sequences(folder)]
    chosen = set(request.choose([sequence.name for sequence in found]))
    return Dataset("folder", request.split, [each for each in found if each.name in chosen], len(found) + len(missing))


def _check_siblings(folders: list[Path], request: Request) -> None:
    """No footage may be left out, or mixed in from another set, without a word."""
    parents = sorted({folder.parent for folder in folders})
    if len(parents) > 1:
        raise InputError(f"There are sequences in {some_of(list(map(str, parents)))}. Point --root at one of these.")
    for other in sorted(set(subfolders(parents[0])) - set(folders)):
        is_report = any(other.glob("*/index.html"))  # of a run in this folder; its figures are no footage
        if _footage(other, file_names(other)) and not is_report:
            request.refuse(f"{other} has footage but no groundtruth.txt. Add it, or move the folder elsewhere.")


def _sequences(folder: Path) -> list[Sequence]:
    files = file_names(folder)
    footage = _footage(folder, files)
    if len(footage) > 1:
        raise InputError(f"{folder} has several sources of frames: {some_of(list(map(str, footage)))}. Keep one.")
    frames = footage[0] if footage else None
    objects = sorted((match[1] or "", match[0]) for match in map(_BOX_FILE.fullmatch, files) if match)
    return [
        Sequence(folder.name + number, partial(_read_labels, folder / file), frames, video=folder.name)
        for number, file in sorted(objects, key=lambda entry: natural_key(entry[0]))
    ]


def _footage(folder: Path, files: list[str]) -> list[Frames]:
    found: list[Frames] = [VideoFrames(folder / name) for name in sorted(files) if is_video(name)]
    images = sum(map(is_image, files))
    if images > 1:  # a lone image is a preview, unless there is nothing else
        found.append(FolderFrames(folder))
    found = found or [FolderFrames(sub) for sub in subfolders(folder) if any(map(is_image, file_names(sub)))]
    return found or [FolderFrames(folder)] * images


def _read_labels(path: Path) -> Labels:
    boxes = read_boxes(path)
    return Labels(boxes, absent=np.isnan(boxes).any(axis=1) | (boxes == 0).all(axis=1))
