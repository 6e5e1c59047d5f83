"""A box is (x, y, w, h): left, top, width and height in pixels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evaltrack.core.errors import InputError

Boxes = NDArray[np.float64]  # (..., 4)
Flags = NDArray[np.bool_]
Image = NDArray[np.uint8]  # (height, width, 3), RGB


def has_area(boxes: Boxes) -> Flags:
    return np.isfinite(boxes).all(axis=-1) & (boxes[..., 2] > 0) & (boxes[..., 3] > 0)


def as_first_box(given: ArrayLike) -> Boxes:
    box = np.asarray(given, dtype=np.float64)
    if not has_area(box):
        raise InputError(f"The first box, {box.tolist()}, needs finite numbers and a width and height above 0.")
    return box


def enclosing_box(points: NDArray[np.float64]) -> Boxes:
    """The upright box around each polygon of `points`, which is (..., corners, 2)."""
    low = points.min(axis=-2)
    return np.concatenate([low, points.max(axis=-2) - low], axis=-1)
