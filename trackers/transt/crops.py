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
        return _filled(size, fill)
    if patch.shape[:2] != (side, side):
        if side > LARGEST_PADDED_SIDE * size:
            return _shrink_without_padding(frame, left, top, side, size, fill)
        above, before = max(-top, 0), max(-left, 0)
        below, after = side - above - patch.shape[0], side - before - patch.shape[1]
        patch = np.asarray(cv2.copyMakeBorder(patch, above, below, before, after, cv2.BORDER_CONSTANT, value=fill))
    return np.asarray(cv2.resize(patch, (size, size)))


def _shrink_without_padding(frame: Image, left: int, top: int, side: int, size: int, fill: tuple[int, ...]) -> Image:
    """OpenCV's fixed-point bilinear resize, bit for bit: one grey level is enough to make two tracks part."""
    (down, rows, row_weights), (across, columns, column_weights) = (
        _taps(start, side, size, length) for start, length in zip((top, left), frame.shape, strict=False)
    )
    pixels = frame.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    pixels[(rows < 0) | (rows >= frame.shape[0])] = fill
    pixels[:, (columns < 0) | (columns >= frame.shape[1])] = fill
    before, after = np.split(pixels * column_weights[:, None], 2, axis=1)
    above, below = np.split(((before + after) >> 4) * row_weights[:, None, None] >> 16, 2)
    result = _filled(size, fill)
    result[down, across] = (above + below + 2) >> 2
    return result


def _taps(start: int, side: int, size: int, length: int) -> tuple[slice, NDArray[np.int64], NDArray[np.int32]]:
    """On one axis, the outputs that touch the frame; their first and then second source pixels; their weights."""
    positions = ((np.arange(size) + 0.5) * (side / size) - 0.5).astype(np.float32)
    first, fraction = np.divmod(positions, 1)
    sources = start + first.astype(np.int64)
    touching = slice(*np.searchsorted(sources, [-1, length]))
    sources, fraction = sources[touching], fraction[touching]
    weights = np.rint(2048 * np.concatenate([1 - fraction, fraction])).astype(np.int32)
    return touching, np.concatenate([sources, sources + 1]), weights


def _filled(size: int, fill: tuple[int, ...]) -> Image:
    return np.tile(np.array(fill * size, np.uint8), size).reshape(size, size, 3)
