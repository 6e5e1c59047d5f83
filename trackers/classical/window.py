"""The trackers see the frame through a window in which the target has a fixed number of cells.

That makes their cost, and the meaning of their parameters, independent of the target's size. Offsets within a window
are in cells from its middle.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image

Array = NDArray[Any]

SIDE = 20  # cells across a square target; distances "in sides" are multiples of this
REACH = 1.3  # sides of surroundings in a window, unless more or less is asked for
_SMALLEST_PIXELS = 4
_MOST_SAMPLES = 300  # across a window


class Window:
    def __init__(self, frame: Image, box: Boxes) -> None:
        self.size = np.maximum(box[2:], 1.0)
        self.centre = box[:2] + box[2:] / 2
        self.cells = np.clip(np.round(SIDE * self.size / self.side), 6, 64).astype(int)  # the target's, in x and y
        self._smallest_side = min(self.side, _SMALLEST_PIXELS)
        self._largest_side = max(self.side, min(frame.shape[:2]))

    @property
    def side(self) -> float:
        """In pixels, of a square with the target's area."""
        return float(np.sqrt(self.size.prod()))

    @property
    def cell_size(self) -> Array:
        return self.size / self.cells

    @property
    def box(self) -> Boxes:
        return np.concatenate([self.centre - self.size / 2, self.size])

    def move_to(self, centre: Array, frame: Image) -> None:
        """It waits at the border for a target that has left."""
        self.centre = np.clip(centre, 0, frame.shape[1::-1])

    def shift(self, offset: Array, frame: Image) -> None:
        self.move_to(self.centre + offset * self.cell_size, frame)

    def rescale(self, factor: float) -> None:
        self.size = self.size * min(max(factor, self._smallest_side / self.side), self._largest_side / self.side)

    def view(self, frame: Image, reach: float = REACH, zoom: int = 1) -> Array:
        """The target and its surroundings, with `zoom` pixels to a cell."""
        shape = (self.cells + 2 * round(reach * SIDE)) * zoom
        step = self.cell_size / zoom
        samples = max(min(round(step.max() / 1.2), 3, _MOST_SAMPLES // shape.max()), 1)  # averaged, against aliasing
        fine = resample(frame, self.centre - 0.5, step / samples, shape * samples)
        return cv2.resize(fine, shape.tolist(), interpolation=cv2.INTER_AREA)


def resample(image: Array, centre: Array, step: Array | float, shape: Array) -> Array:
    """A grid of `shape` points, `step` apart, about a `centre` that is given in pixel indices."""
    warp = np.empty((2, 3))
    warp[:, :2], warp[:, 2] = np.eye(2) * step, centre - step * (shape - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, shape.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def middle(image: Array) -> Array:
    return (np.array(image.shape[1::-1]) - 1) / 2


def offsets(count: int) -> Array:
    return np.arange(count, dtype=np.float32) - (int(count) - 1) / 2


def squared_distances(image: Array) -> Array:
    """Of each cell from the middle, in sides."""
    return (offsets(image.shape[1]) ** 2 + offsets(image.shape[0])[:, None] ** 2) / SIDE**2


def peak(scores: Array, penalty: Array) -> tuple[Array, float]:
    """The offset, to a fraction of a cell, where the scores less the penalty are highest; and the score there."""
    net = scores - penalty
    x, y = cv2.minMaxLoc(net)[3]
    fractions = [
        vertex(*line[at - 1 : at + 2]) if 0 < at < len(line) - 1 else 0 for line, at in ((net[y], x), (net[:, x], y))
    ]
    return np.array([x, y]) + fractions - middle(net), float(scores[y, x])


def distance_penalty(scores: Array, strength: float) -> Array:
    """A cone with a rounded tip. Its least slope keeps a tracker still on a blank frame."""
    return max(strength, 1e-3) * np.sqrt(squared_distances(scores) + 0.04)


def vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three evenly spaced values is highest, in steps from the middle one."""
    return float(min(max(0.5 * (before - after) / min(before - 2 * at + after, -1e-4), -1.5), 1.5))
