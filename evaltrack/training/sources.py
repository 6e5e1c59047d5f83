"""The videos and stills that a run learns from, and the sequences kept out to validate it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.coco import Still, load_stills
from evaltrack.dataset_adapters.lasot import official_names
from evaltrack.dataset_adapters.registry import locate, open_dataset, take_split
from evaltrack.dataset_adapters.sequence import Sequence

Video = list[Sequence]  # one for each object in the same footage

HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 20  # videos of each dataset


@dataclass
class Sources:
    videos: list[list[Video]] = field(default_factory=list)  # by dataset
    stills: list[list[Still]] = field(default_factory=list)
    validation: list[Sequence] = field(default_factory=list)
    summary: list[dict[str, str | int]] = field(default_factory=list)  # for the weights' record


def open_sources(datasets: list[str], root: str | Path | None, split: str, sequences: list[str] | None) -> Sources:
    if not datasets:
        raise InputError("Give at least one --dataset to train on.")
    if root and len(datasets) > 1:
        raise InputError("With several datasets, give each one's folder as --dataset NAME=DIR, not with --root.")
    sources = Sources()
    for spec, own_split in (take_split(given, split) for given in datasets):
        name, folder = locate(spec, root)
        if name == "coco":
            stills = load_stills(folder)
            if not stills:
                raise InputError(f"{folder} has no annotated objects to train on.")
            sources.stills.append(stills)
            sources.summary.append({"dataset": name, "objects": len(stills)})
            continue
        if name != "folder" and (name == "otb" or own_split in ("test", "extension")):
            raise InputError(f"Training on the test videos of {name} would make its scores meaningless. Use train.")
        dataset = open_dataset(spec, root=root, split=own_split, sequences=sequences)
        if name == "lasot":
            _refuse_test_videos(dataset.sequences)
        training, held_out = _hold_out(dataset.sequences)
        sources.videos.append(training)
        sources.validation += [video[0] for video in held_out]
        label = name if name == "folder" else f"{name}-{own_split}"
        sources.summary.append({"dataset": label, "videos": len(training), "held_out": len(held_out)})
    return sources


def _refuse_test_videos(sequences: list[Sequence]) -> None:
    """LaSOT keeps its splits in one folder, where the root's own training_set.txt could name any of them."""
    tests = {*official_names("test"), *official_names("extension")}
    if leaked := [sequence.name for sequence in sequences if sequence.name in tests]:
        raise InputError(f"training_set.txt lists test videos of lasot: {some_of(leaked)}. Take them off that list.")


def _hold_out(sequences: list[Sequence]) -> tuple[list[Video], list[Video]]:
    """By video, and by a hash of its name alone, so that every seed and every later stage keeps out the same ones."""
    videos: dict[str, Video] = {}
    for sequence in sequences:
        if sequence.frames is None:
            raise InputError(f"{sequence.name} has annotations but no frames, which training needs.")
        videos.setdefault(sequence.video, []).append(sequence)
    names = sorted(videos, key=lambda name: hashlib.sha256(name.encode()).digest())
    count = min(max(round(HELD_OUT_SHARE * len(names)), 1), MOST_HELD_OUT, len(names) - 1)
    return [videos[name] for name in names[count:]], [videos[name] for name in names[:count]]


def read_frame(sequence: Sequence, index: int) -> Image:
    frames = sequence.frames
    assert frames is not None
    if len(frames) != len(sequence.labels.boxes):
        raise InputError(f"{sequence.name} has {len(frames)} frames but {len(sequence.labels.boxes)} boxes.")
    return frames[index]
