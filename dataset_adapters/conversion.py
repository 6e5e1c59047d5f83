"""What a benchmark's LMDB stores hold, as STARK's and OSTrack's readers expect it."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.files import write_text
from evaltrack.core.textfiles import read_bytes
from evaltrack.dataset_adapters import lasot
from evaltrack.dataset_adapters.archives import Member, Place
from evaltrack.dataset_adapters.frames import ImageFiles
from evaltrack.dataset_adapters.layout import files_by_stem, subfolders
from evaltrack.dataset_adapters.lmdb_store import Lmdb
from evaltrack.dataset_adapters.lmdb_writer import Writer
from evaltrack.dataset_adapters.sequence import NO_FRAMES, Dataset, Sequence, count_mismatch
from evaltrack.dataset_adapters.trackingnet import chunk_number

_ONE_STORE = re.compile(r"(data|lock)\.mdb")
# What the folder given as --out may hold already.
CONTENTS = {"lasot": _ONE_STORE, "got10k": _ONE_STORE, "trackingnet": re.compile(r"\w+_lmdb|seq_list\.json")}


@dataclass(frozen=True)
class _Stored:
    folder: str  # of the frames
    frame_names: list[str]
    texts: dict[str, bytes]


def store_of(dataset: Dataset, sequence: Sequence) -> str:
    """The store's folder below --out. Only TrackingNet has several."""
    if dataset.name != "trackingnet":
        return ""
    return "TEST_lmdb" if dataset.split == "test" else f"TRAIN_{chunk_number(str(sequence.frames)) or 0}_lmdb"


def write_sequence(writer: Writer, dataset: Dataset, sequence: Sequence) -> None:
    """Does nothing if the store has this very sequence."""
    frames = sequence.frames
    if not isinstance(frames, ImageFiles):
        raise InputError(NO_FRAMES)
    if not dataset.labels_hidden and len(frames) != len(sequence.labels.boxes):
        raise count_mismatch(frames, len(frames), len(sequence.labels.boxes))
    if 0 in (sizes := frames.sizes(frames.names)):
        raise InputError(f"{frames.path / frames.names[sizes.index(0)]} is empty. Restore it from the original.")
    stored, done = _stored(dataset, sequence, frames), _done_key(dataset, sequence.name)
    digest = hashlib.sha256(repr((frames.fingerprint(), stored.texts)).encode()).hexdigest().encode()
    if writer.get(done) == digest:
        return
    writer.remove([done, *stored.texts], stored.folder)
    images = ((f"{stored.folder}/{name}", frames.encoded(index)) for index, name in enumerate(stored.frame_names))
    try:
        writer.put(chain(images, stored.texts.items(), [(done, digest)]))
    except InputError:
        writer.remove([], stored.folder)
        raise


def write_list(writer: Writer, dataset: Dataset) -> None:
    """The split's finished sequences in the source's order, then those from earlier conversions."""
    if dataset.name == "trackingnet":
        return
    key = lasot.LISTS[dataset.split] if dataset.name == "lasot" else f"{dataset.split}/list.txt"
    names = [sequence.name for sequence in dataset.sequences] + (writer.get(key) or b"").decode().splitlines()
    writer.put([(key, _lines(name for name in dict.fromkeys(names) if writer.get(_done_key(dataset, name))))])


def write_chunk_list(out: Path) -> None:
    """TrackingNet's `seq_list.json`, which lies beside its stores."""
    chunks = {chunk_number(store.name): Member(Lmdb(store)) for store in subfolders(out)}
    pairs = [
        [number, name]
        for number, store in chunks.items()
        if number is not None
        for name in files_by_stem(store / "anno", ".txt")
    ]
    write_text(out / "seq_list.json", json.dumps(pairs))


def _done_key(dataset: Dataset, name: str) -> str:
    return f".evaltrack/done/{dataset.split}/{name}"


def _stored(dataset: Dataset, sequence: Sequence, frames: ImageFiles) -> _Stored:
    """Labels are written afresh: those readers take nothing but bare numbers, commas and a last newline."""
    name, labels = sequence.name, sequence.labels
    boxes = _lines(",".join(repr(value).removesuffix(".0") for value in box) for box in labels.boxes.tolist())
    if dataset.name == "trackingnet":
        return _Stored(f"frames/{name}", [f"{at}.jpg" for at in range(len(frames))], {f"anno/{name}.txt": boxes})
    if dataset.name == "lasot":
        home = f"{lasot.category_of(name)}/{name}"
        flags = {"full_occlusion.txt": labels.occluded, "out_of_view.txt": labels.out_of_view}
        texts = {file: ",".join(_digits(own)).encode() for file, own in flags.items() if own is not None}
        folder, texts = f"{home}/img", texts | _copies(frames.path.parent, "nlp.txt")
    else:
        folder = home = f"{dataset.split}/{name}"
        columns = {} if dataset.labels_hidden else {"absence.label": labels.absent, "cover.label": labels.cover}
        texts = {file: _lines(_digits(own)) for file, own in columns.items() if own is not None}
        texts |= _copies(frames.path, "meta_info.ini", "cut_by_image.label")
    keyed = {f"{home}/{file}": text for file, text in (texts | {"groundtruth.txt": boxes}).items()}
    return _Stored(folder, [f"{at + 1:08d}.jpg" for at in range(len(frames))], keyed)


def _digits(values: np.ndarray) -> Iterable[str]:
    return map(str, values.astype(np.int64).tolist())


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _copies(folder: Place, *names: str) -> dict[str, bytes]:
    present = (name for name in names if (folder / name).is_file())
    return {name: _lines(read_bytes(folder / name).decode("utf-8-sig", "replace").splitlines()) for name in present}
