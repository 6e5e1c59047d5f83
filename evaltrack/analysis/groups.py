"""Sets of sequences to score apart: attributes (labelled, derived or the user's own) and object categories."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from evaltrack.core.boxes import Flags
from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import read_csv
from evaltrack.dataset_adapters.attributes import LASOT_ATTRIBUTES
from evaltrack.dataset_adapters.sequence import Dataset, Labels
from evaltrack.scoring.measures import Floats

LEADING_ATTRIBUTES = ("BC", "DEF", "FM", "FOC", "POC")  # clutter, deformation, fast motion and occlusion
MAX_OWN_ATTRIBUTES = 100

# LaSOT's definitions
FAST_MOTION = 1.0  # box diagonals in one frame
CHANGE_RATIO = 2.0  # of area or aspect ratio, against the first frame
LOW_RESOLUTION = 1000  # pixels
# GOT-10k's cover labels run from 0, invisible, to 8, fully visible; up to 6, a tenth or more is hidden.
PARTLY_COVERED = 6

_YES = {"1", "1.0", "true", "yes", "y", "x"}
_NO = {"0", "0.0", "false", "no", "n", ""}


@dataclass(frozen=True)
class Group:
    key: str
    name: str
    members: Flags  # one for each sequence
    origin: Literal["dataset", "derived", "user"] = "dataset"

    @property
    def size(self) -> int:
        return int(self.members.sum())

    @property
    def label(self) -> str:
        return f"{self.name} (derived)" if self.origin == "derived" else self.name


def dataset_attributes(dataset: Dataset) -> list[Group]:
    keys = [*LEADING_ATTRIBUTES, *(key for key in LASOT_ATTRIBUTES if key not in LEADING_ATTRIBUTES)]
    if dataset.attributes:
        flags = [dataset.attributes.get(sequence.name, frozenset()) for sequence in dataset.sequences]
        return [Group(key, LASOT_ATTRIBUTES[key], np.array([key in own for own in flags])) for key in keys]
    if dataset.name == "probe":
        return []  # its dials are its attributes
    if dataset.key == "lasot":
        return []  # derived flags would be taken for the official ones that every paper reports
    derived = [derive_attributes(sequence.labels) for sequence in dataset.sequences]
    return [
        Group(key, LASOT_ATTRIBUTES[key], np.array([own[key] for own in derived]), "derived")
        for key in keys
        if all(key in own for own in derived)
    ]


def derive_attributes(labels: Labels) -> dict[str, bool]:
    width, height = labels.boxes[labels.visible, 2:].T

    def changes(series: Floats) -> bool:
        return bool((np.abs(np.log(series / series[:1])) > np.log(CHANGE_RATIO)).any())

    flags = {
        "FM": bool((target_speed(labels) > FAST_MOTION).any()),
        "SV": changes(width * height),
        "ARC": changes(width / height),
        "LR": bool((width * height < LOW_RESOLUTION).any()),
    }
    if labels.cover is not None:
        flags["FOC"] = bool((labels.cover == 0).any())
        flags["POC"] = bool(((labels.cover > 0) & (labels.cover <= PARTLY_COVERED)).any())
    return flags


@np.errstate(all="ignore")
def target_speed(labels: Labels) -> Floats:
    """How far the centre has moved since the frame before, in box diagonals; 0 unless it is visible in both."""
    boxes, visible = labels.boxes, labels.visible
    step = np.hypot(*np.diff(boxes[:, :2] + boxes[:, 2:] / 2, axis=0).T)
    return np.append(0, np.where(visible[1:] & visible[:-1], step / np.hypot(*boxes[:-1, 2:].T), 0))


def categories(dataset: Dataset) -> list[Group]:
    own = np.array([sequence.category or "" for sequence in dataset.sequences])
    return [Group(name, name, own == name) for name in sorted(set(own.tolist()) - {""})]


@dataclass(frozen=True)
class OwnAttributes:
    """From a CSV with a `sequence` column, and either an `attribute` column or one column of flags per attribute."""

    path: Path
    sequences: set[str]
    members: dict[str, set[str]]  # attribute -> sequences

    @classmethod
    def read(cls, path: Path) -> "OwnAttributes":
        sequences: set[str] = set()
        members: dict[str, set[str]] = defaultdict(set)
        for place, row in read_csv(path, required=("sequence",)):
            sequence = row.pop("sequence")
            if not sequence:
                raise InputError(f"{place}: the sequence is empty. Name it, or remove the row.")
            listing = next((column for column in row if column.lower() in ("attribute", "attributes")), None)
            if listing:
                for name in filter(None, re.split(r"\s*[,;|]\s*", row[listing])):
                    members[name].add(sequence)
            elif sequence in sequences:
                raise InputError(f"{place}: {sequence} has a row already. Keep one row for each sequence.")
            else:
                for name, cell in row.items():
                    if cell.lower() not in _YES | _NO:
                        raise InputError(f"{place}: {name} is {cell!r}. Write 1 or 0, or remove the column.")
                    members[name] |= {sequence} if cell.lower() in _YES else set()
            sequences.add(sequence)
            if len(members) > MAX_OWN_ATTRIBUTES:
                raise InputError(f"{place}: more than the limit of {MAX_OWN_ATTRIBUTES} attributes. Split the file.")
        if not members:
            raise InputError(f"{path} names no attribute. Add an `attribute` column, or a column of flags for each.")
        return cls(path, sequences, dict(members))

    def groups(self, dataset: Dataset, beside: list[Group]) -> list[Group]:
        names = [sequence.name for sequence in dataset.sequences]
        if self.sequences.isdisjoint(names):
            return []
        for group in beside:
            if group.key in self.members:
                raise InputError(f"{self.path}: {group.key} is {dataset.name}'s {group.name}. Give yours another name.")
        return [Group(key, key, np.array([name in own for name in names]), "user") for key, own in self.members.items()]
