"""OTB-100: the download, or a folder of its annotations alone."""

from functools import partial
from pathlib import Path

from evaltrack.core.textfiles import read_boxes, read_bytes, read_names
from evaltrack.dataset_adapters.frames import FolderFrames
from evaltrack.dataset_adapters.layout import (
    Request,
    by_name,
    files_by_stem,
    find_folders,
    wrong_layout,
)
from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence

LAYOUT = """\
  <Sequence>/img/0001.jpg ...
  <Sequence>/groundtruth_rect.txt
or, for scoring only, anno/<sequence>.txt"""

SIZE = 100
# The first and last frame numbers, where the benchmark uses only part of a video.
_SPANS = {
    "david": (300, 770),
    "diving": (1, 215),
    "football1": (1, 74),
    "freeman3": (1, 460),
    "freeman4": (1, 283),
    "tiger1": (6, 354),
}
_TIGER1_ROWS = 349


def load(request: Request) -> Dataset:
    videos = by_name(find_folders(request.root, lambda folder: bool(_box_files(folder)), depth=3))
    found = [sequence for folder in videos.values() for sequence in _from_video(folder)]
    listing = request.root / "list.txt"
    if not found:
        annos = find_folders(request.root, lambda folder: folder.name == "anno", depth=2)
        if len(annos) != 1:
            raise wrong_layout(request.root, "OTB", LAYOUT)
        box_files = files_by_stem(annos[0], ".txt")
        found = [Sequence(name, partial(_read_labels, path, name), None) for name, path in box_files.items()]
        listing = annos[0].parent / "list.txt"
    if listing.is_file():
        found = _listed(found, listing, request)
    chosen = set(request.choose([sequence.name for sequence in found]))
    return Dataset("otb", request.split, [each for each in found if each.name in chosen], max(SIZE, len(found)))


def _listed(found: list[Sequence], listing: Path, request: Request) -> list[Sequence]:
    """A list may name videos (Jogging) or targets (Jogging-1), in either case."""
    known: dict[str, list[Sequence]] = {}
    for sequence in found:
        for key in {sequence.name.lower(), sequence.video.lower()}:
            known.setdefault(key, []).append(sequence)
    names = [name.lower() for name in read_names(listing)]
    if not request.patterns:
        request.require(names, known, listing)
    return [sequence for name in names for sequence in known.get(name, [])]


def _box_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("groundtruth_rect*.txt"))


def _from_video(folder: Path) -> list[Sequence]:
    files = _box_files(folder)
    if len(files) > 1:
        files = [path for path in files if read_bytes(path).strip()] or files  # Human4's first target is empty
    images = folder / "img"
    frames = FolderFrames(images, *_SPANS.get(folder.name.lower(), ())) if images.is_dir() else None
    names = [folder.name] if len(files) == 1 else [folder.name + _target_suffix(path) for path in files]
    return [
        Sequence(name, partial(_read_labels, path, name), frames, video=folder.name)
        for name, path in zip(names, files, strict=True)
    ]


def _target_suffix(box_file: Path) -> str:
    return box_file.stem.removeprefix("groundtruth_rect").replace(".", "-")


def _read_labels(path: Path, name: str) -> Labels:
    boxes = read_boxes(path)
    if name.lower() == "tiger1" and len(boxes) != _TIGER1_ROWS:  # some copies have dropped these rows already
        boxes = boxes[5:]
    return Labels.always_present(boxes)
