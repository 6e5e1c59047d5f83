"""An object's outline and its pose in every frame.

The object's own coordinates span -1 to 1. In the image, pixel (i, j) covers i to i + 1 and j to j + 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
FrameIndex = int | slice

ANGLES = np.linspace(-np.pi, np.pi, 129)
_BEND_WAVES = 2.4  # radians of bending wave for each unit of the object's coordinates


def random_outline(random: np.random.Generator, roughness: float = 1.0) -> Floats:
    """A radius for each of ANGLES, below 1."""
    orders = np.arange(2, 8)[:, None]
    heights = roughness * random.uniform(0.05, 0.3, orders.shape) / orders
    radii = 1 + (heights * np.cos(orders * ANGLES + random.uniform(0, 2 * np.pi, orders.shape))).sum(axis=0)
    return 0.96 * radii / radii.max()


def depth_inside(outline: Floats, u: Floats, v: Floats) -> Floats:
    """How far points are inside an outline, along the radius; negative outside."""
    return np.interp(np.arctan2(v, u), ANGLES, outline) - np.hypot(u, v)


@dataclass(frozen=True)
class Body:
    """Methods take a frame or a slice of frames; with a slice, results have a row for each frame."""

    look: str  # names the texture: bodies with the same look are painted alike
    outline: Floats
    centres: Floats  # (frames, 2)
    axes: Floats  # (frames, 2, 2): from the object's coordinates to pixels
    bends: Floats  # (frames, 2): the height of a wave along each axis

    def to_image(self, u: Floats, v: Floats, frames: FrameIndex = slice(None)) -> tuple[Floats, Floats]:
        bend_u, bend_v = _columns(self.bends[frames])
        u = u + bend_u * np.cos(_BEND_WAVES * v)
        v = v + bend_v * np.sin(_BEND_WAVES * u)
        x, y = _apply(self.axes[frames], u, v)
        centre_x, centre_y = _columns(self.centres[frames])
        return x + centre_x, y + centre_y

    def from_image(self, x: Floats, y: Floats, frames: FrameIndex = slice(None)) -> tuple[Floats, Floats]:
        """The exact inverse of `to_image`: bending is two shears, undone in turn."""
        centre_x, centre_y = _columns(self.centres[frames])
        u, v = _apply(np.linalg.inv(self.axes[frames]), x - centre_x, y - centre_y)
        bend_u, bend_v = _columns(self.bends[frames])
        v = v - bend_v * np.sin(_BEND_WAVES * u)
        return u - bend_u * np.cos(_BEND_WAVES * v), v

    def corners(self, frames: FrameIndex = slice(None)) -> Floats:
        """Left, top, right and bottom."""
        x, y = self.to_image(self.outline * np.cos(ANGLES), self.outline * np.sin(ANGLES), frames)
        return np.stack([x.min(axis=-1), y.min(axis=-1), x.max(axis=-1), y.max(axis=-1)], axis=-1)

    def covers(self, x: Floats, y: Floats, frames: FrameIndex = slice(None)) -> NDArray[np.bool_]:
        return depth_inside(self.outline, *self.from_image(x, y, frames)) > 0

    def surface(self, frames: FrameIndex = slice(None)) -> tuple[Floats, Floats]:
        """A few hundred points in the image, spread evenly over the object."""
        u, v = np.mgrid[-1:1:25j, -1:1:25j].reshape(2, -1)
        inside = depth_inside(self.outline, u, v) > 0
        return self.to_image(u[inside], v[inside], frames)


def _columns(pairs: Floats) -> tuple[Floats, Floats]:
    return pairs[..., :1], pairs[..., 1:]


def _apply(matrices: Floats, u: Floats, v: Floats) -> tuple[Floats, Floats]:
    (a, b), (c, d) = _columns(matrices[..., 0, :]), _columns(matrices[..., 1, :])
    return a * u + b * v, c * u + d * v
