"""TrackingNet: its chunks, with frames unpacked, in their zips or in LMDB stores, or a zip of ground truth alone."""

import re
from functools import partial
from pathlib import Path, PurePosixPath

from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter
from evaltrack.core.textfiles import read_boxes
from evaltrack.dataset_adapters.archives import Member, Place
from evaltrack.dataset_adapters.frames import ZipFrames, frames_in
from evaltrack.dataset_adapters.layout import Request, files_by_stem, find_in_any_form, subfolders, wrong_layout
from evaltrack.dataset_adapters.lmdb_store import Lmdb
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Labels, Sequence
from evaltrack.dataset_adapters.zips import Zip

LAYOUT = """\
  TEST/anno/<sequence>.txt
  TEST/zips/<sequence>.zip, or TEST/frames/<sequence>/0.jpg ...
  TRAIN_0 to TRAIN_11 alike, or LMDB stores such as TRAIN_0_lmdb
or, for scoring only, a zip of <sequence>.txt files"""

SIZES = {"test": 511, "train": 30132}
MAX_UNPACKED_BYTES = 2**30  # all of the training annotations are under half of this


def load(request: Request) -> Dataset:
    found = _from_zip(request.root) if request.root.is_file() else _from_chunks(request)
    chosen = set(request.choose([sequence.name for sequence in found]))
    sequences = [sequence for sequence in found if sequence.name in chosen]
    hidden = request.split == "test" and not any(map(_shows_its_labels, sequences))
    return Dataset("trackingnet", request.split, sequences, max(SIZES[request.split], len(found)), hidden)


def chunk_number(path: str) -> int | None:
    """Of the training chunk that a file or folder lies in."""
    numbers = re.findall(r"(?:^|[/\\])TRAIN_(\d{1,3})(?:_lmdb)?(?=[/\\]|$)", path, re.IGNORECASE)
    return int(numbers[-1]) if numbers else None


def _shows_its_labels(sequence: Sequence) -> bool:
    try:
        return len(sequence.labels.boxes) > 1
    except InputError:  # which fails this sequence alone, when it is used
        return False


def _from_chunks(request: Request) -> list[Sequence]:
    everything = find_in_any_form(request, lambda folder: (folder / "anno").is_dir(), 3, lambda _: False, (Lmdb,))
    if not any(everything):
        raise wrong_layout(request.root, "TrackingNet", LAYOUT)
    forms = [[chunk for chunk in chunks if _split_of(chunk, request.root) == request.split] for chunks in everything]
    if not any(forms):
        other = "train" if request.split == "test" else "test"
        raise InputError(
            f"{request.root} holds none of TrackingNet's {request.split} split. Use --split {other}, or download it."
        )
    on_disk, stored = ([sequence for chunk in chunks for sequence in _from_chunk(chunk)] for chunks in forms)
    in_store = {sequence.name for sequence in stored}
    on_disk = [sequence for sequence in on_disk if sequence.frames is not None or sequence.name not in in_store]
    taken = {sequence.name for sequence in on_disk}
    return on_disk + [sequence for sequence in stored if sequence.name not in taken]


def _split_of(chunk: Place, root: Path) -> str:
    """TEST.zip unpacks with no folder of its own, so a chunk is for testing unless it is named for training."""
    parts = Path(str(chunk)).relative_to(root.parent).parts
    return "train" if any(re.fullmatch(r"TRAIN(_\d+)?(_lmdb)?", part, re.IGNORECASE) for part in parts) else "test"


def _from_chunk(chunk: Place) -> list[Sequence]:
    box_files = files_by_stem(chunk / "anno", ".txt")
    # A zip wins over its unpacked copy: an interrupted unpacking looks like a shorter sequence.
    frames: dict[str, Frames] = {folder.name: frames_in(folder, 0) for folder in subfolders(chunk / "frames")}
    frames |= {name: ZipFrames(path, 0) for name, path in files_by_stem(chunk / "zips", ".zip").items()}
    return [_sequence(name, file, frames.get(name)) for name, file in box_files.items()]


def _from_zip(path: Path) -> list[Sequence]:
    archive = Zip(path)
    names = [name for name in archive.names() if not is_clutter(name)]
    box_files = [name for name in names if name.lower().endswith(".txt")]
    if sum(archive.sizes(box_files)) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB, the limit for a ground-truth zip.")
    if not box_files or any(name.lower().endswith(".zip") for name in names):
        raise InputError(f"{path} is not a zip of <sequence>.txt files. If it is a download, unpack it first.")
    return [_sequence(PurePosixPath(name).stem, Member(archive, name), None) for name in box_files]


def _sequence(name: str, box_file: Place, frames: Frames | None) -> Sequence:
    video = name.rpartition("_")[0]  # a name is <YouTube id>_<object>
    return Sequence(name, partial(_read_labels, box_file), frames, video=video)


def _read_labels(box_file: Place) -> Labels:
    return Labels.always_present(read_boxes(box_file))
