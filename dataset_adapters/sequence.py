"""What every adapter gives: a dataset of sequences, whose labels and frames are read when first needed."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Flags, Image, has_area
from evaltrack.core.errors import InputError

NO_FRAMES = "It has annotations but no frames. Download or unpack them."


class Frames(ABC):
    """A sequence's frames, decoded on demand. Instances can be pickled, so that worker processes can read them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Image: ...

    def __iter__(self) -> Iterator[Image]:
        return (self[index] for index in range(len(self)))

    def has_length(self, count: int) -> bool:
        """For stores that can confirm a count faster than they can find it."""
        return len(self) == count

    def fingerprint(self) -> str:
        """Tells this footage from other footage of the same name, wherever it lies, without reading all of it."""
        digest = hashlib.sha256()
        for index in self._sample():
            digest.update(self[index].tobytes())
        return digest.hexdigest()

    def _sample(self) -> tuple[int, int, int]:
        return 0, len(self) // 2, len(self) - 1


def count_mismatch(frames: Frames, found: int, expected: int) -> InputError:
    return InputError(
        f"{frames} has {found} frames, but its ground truth has {expected} rows. Restore whichever is incomplete."
    )


@dataclass(frozen=True)
class Labels:
    """One row per frame; only the first frame's where the benchmark hides the rest."""

    boxes: Boxes
    absent: Flags  # by the dataset's own flags; a box alone does not tell
    occluded: Flags | None = None  # fully
    out_of_view: Flags | None = None
    cover: NDArray[np.int64] | None = None  # GOT-10k: 0 (invisible) to 8 (fully visible)
    image_size: tuple[int, int] | None = None  # GOT-10k: width, height

    @classmethod
    def always_present(cls, boxes: Boxes) -> "Labels":
        return cls(boxes, np.zeros(len(boxes), dtype=bool))

    @property
    def visible(self) -> Flags:
        flags = has_area(self.boxes) & ~self.absent
        return flags if self.cover is None else flags & (self.cover > 0)


@dataclass
class Sequence:
    name: str
    read_labels: Callable[[], Labels]  # picklable, like `frames`
    frames: Frames | None  # None where the root holds annotations alone
    category: str | None = None
    video: str = ""  # shared by sequences that follow different objects in the same footage; the name by default

    def __post_init__(self) -> None:
        self.video = self.video or self.name

    @cached_property
    def labels(self) -> Labels:
        return self.read_labels()


@dataclass
class Dataset:
    name: str  # as given to --dataset
    split: str
    sequences: list[Sequence]
    full_size: int  # sequences in the whole official split; fewer than that is a subset
    labels_hidden: bool = False
    attributes: dict[str, frozenset[str]] = field(default_factory=dict)  # sequence name -> flags such as "FM"

    @property
    def key(self) -> str:
        """The name of this dataset's folder under `results` and `reports`."""
        return self.name if self.split == "test" else f"{self.name}-{self.split}"

    @property
    def is_subset(self) -> bool:
        return len(self.sequences) < self.full_size
