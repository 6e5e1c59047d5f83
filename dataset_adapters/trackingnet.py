"""TrackingNet: its chunks, with frames unpacked or still in their zips, or a zip of ground truth alone."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter
from evaltrack.core.textfiles import parse_boxes, read_boxes
from evaltrack.dataset_adapters.frames import FolderFrames, ZipFrames, open_zip
from evaltrack.dataset_adapters.layout import Request, files_by_stem, find_folders, subfolders, wrong_layout
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Labels, Sequence

LAYOUT = """\
  TEST/anno/<sequence>.txt
  TEST/zips/<sequence>.zip, or TEST/frames/<sequence>/0.jpg ...
  TRAIN_0 to TRAIN_11 alike
or, for scoring only, a zip of <sequence>.txt files"""

SIZES = {"test": 511, "train": 30132}
MAX_UNPACKED_BYTES = 2**30  # all of the training annotations are under half of this


def load(request: Request) -> Dataset:
    found = _from_zip(request.root) if request.root.is_file() else _from_chunks(request)
    chosen = set(request.choose([sequence.name for sequence in found]))
    sequences = [sequence for sequence in found if sequence.name in chosen]
    hidden = request.split == "test" and all(len(sequence.labels.boxes) <= 1 for sequence in sequences)
    return Dataset("trackingnet", request.split, sequences, max(SIZES[request.split], len(found)), hidden)


def _from_chunks(request: Request) -> list[Sequence]:
    everything = find_folders(request.root, lambda folder: (folder / "anno").is_dir(), depth=3)
    if not everything:
        raise wrong_layout(request.root, "TrackingNet", LAYOUT)
    chunks = [chunk for chunk in everything if _split_of(chunk, request.root) == request.split]
    if not chunks:
        other = "train" if request.split == "test" else "test"
        raise InputError(
            f"{request.root} holds none of TrackingNet's {request.split} split. Use --split {other}, or download it."
        )
    return [sequence for chunk in chunks for sequence in _from_chunk(chunk)]


def _split_of(chunk: Path, root: Path) -> str:
    """TEST.zip unpacks with no folder of its own, so a chunk is for testing unless it is named for training."""
    parts = chunk.relative_to(root.parent).parts
    return "train" if any(re.fullmatch(r"TRAIN(_\d+)?", part, re.IGNORECASE) for part in parts) else "test"


def _from_chunk(chunk: Path) -> list[Sequence]:
    box_files = files_by_stem(chunk / "anno", ".txt")
    # A zip wins over its unpacked copy: an interrupted unpacking looks like a shorter sequence.
    frames: dict[str, Frames] = {folder.name: FolderFrames(folder, 0) for folder in subfolders(chunk / "frames")}
    frames |= {name: ZipFrames(path, 0) for name, path in files_by_stem(chunk / "zips", ".zip").items()}
    return [_sequence(name, partial(_read_labels, path), frames.get(name)) for name, path in box_files.items()]


def _from_zip(path: Path) -> list[Sequence]:
    with open_zip(path) as archive:
        members = [each for each in archive.infolist() if each.filename.lower().endswith(".txt")]
        members = [each for each in members if not is_clutter(each.filename)]
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit for a ground-truth zip.")
        if not members or any(name.lower().endswith(".zip") for name in archive.namelist()):
            raise InputError(f"{path} is not a zip of <sequence>.txt files. If it is a download, unpack it first.")
        return [
            _sequence(
                PurePosixPath(member.filename).stem,
                partial(_parse_labels, archive.read(member), f"{path}/{member.filename}"),
                frames=None,
            )
            for member in members
        ]


def _sequence(name: str, read_labels: Callable[[], Labels], frames: Frames | None) -> Sequence:
    return Sequence(name, read_labels, frames, video=name.rpartition("_")[0])  # a name is <YouTube id>_<object>


def _read_labels(path: Path) -> Labels:
    return Labels.always_present(read_boxes(path))


def _parse_labels(data: bytes, source: str) -> Labels:
    return Labels.always_present(parse_boxes(data, source))
