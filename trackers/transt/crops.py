"""Square windows around a target, cut out exactly as the official TransT cuts them."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image

Point = NDArray[np.float64]  # x, y
LARGEST_PADDED_SIDE = 6  # in crop sides; beyond this, sampling only the pixels needed is faster than padding


class Window(NamedTuple):
    centre: Point
    side: int

    @classmethod
    def around(cls, centre: Point, size: Point, context: float) -> "Window":
        margin = (context - 1) * (size[0] + size[1]) / 2
        return cls(centre, math.ceil(math.sqrt((size[0] + margin) * (size[1] + margin))))

    @property
    def origin(self) -> Point:
        return np.floor(self.centre - self.side / 2)

    @property
    def box(self) -> Boxes:
        return np.array([*self.origin, self.side, self.side])

    def crop_box(self, box: Boxes) -> Boxes:
        """A box in the frame as (centre x, centre y, w, h), in fractions of this window."""
        return np.concatenate([box[:2] + box[2:] / 2 - self.origin, box[2:]]) / self.side


def mean_colour(frame: Image) -> tuple[int, ...]:
    pixels = frame.shape[0] * frame.shape[1]
    return tuple(int(total) // pixels for total in cv2.sumElems(frame)[:3])


def crop(frame: Image, window: Window, size: int, fill: tuple[int, ...]) -> Image:
    """The window resized to size×size, with `fill` where it leaves the frame."""
    left, top = (int(value) for value in window.origin)
    side = window.side
    patch = frame[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    if patch.size == 0:
        return np.full((size, size, 3), fill, np.uint8)
    if patch.shape[:2] != (side, side):
        if side > LARGEST_PADDED_SIDE * size:
            return _shrink_without_padding(frame, left, top, side, size, fill)
        above, before = max(-top, 0), max(-left, 0)
        below, after = side - above - patch.shape[0], side - before - patch.shape[1]
        patch = np.asarray(cv2.copyMakeBorder(patch, above, below, before, after, cv2.BORDER_CONSTANT, value=fill))
    return np.asarray(cv2.resize(patch, (size, size)))


def _shrink_without_padding(frame: Image, left: int, top: int, side: int, size: int, fill: tuple[int, ...]) -> Image:
    """OpenCV's fixed-point bilinear resize, bit for bit: one grey level is enough to make two tracks part."""
    positions = ((np.arange(size) + 0.5) * (side / size) - 0.5).astype(np.float32)
    first = np.floor(positions)
    weights = np.rint(2048 * np.stack([1 - (positions - first), positions - first])).astype(np.int32)
    taps = np.concatenate([first, first + 1]).astype(np.int64)
    rows, columns = top + taps, left + taps
    pixels = frame.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    pixels[(rows < 0) | (rows >= frame.shape[0])] = fill
    pixels[:, (columns < 0) | (columns >= frame.shape[1])] = fill
    across = (pixels[:, :size] * weights[0, :, None] + pixels[:, size:] * weights[1, :, None]) >> 4
    down = (across[:size] * weights[0, :, None, None] >> 16) + (across[size:] * weights[1, :, None, None] >> 16)
    return ((down + 2) >> 2).astype(np.uint8)
