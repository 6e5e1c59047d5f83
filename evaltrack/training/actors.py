"""Pictures of objects that can be posed, bent, tinted and drawn into a crop, with their boxes known exactly."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image
from evaltrack.dataset_adapters.coco import Still
from evaltrack.trackers.transt.crops import Window

Floats = NDArray[np.float64]

CUT_OUT_SIDE = 128
BEND_FREQUENCY = 5.0  # radians across an object
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


@dataclass(frozen=True)
class Sprite:
    pixels: Image  # RGBA
    outline: Floats  # (points, 2) around the object, which may be a small part of the pixels

    @property
    def extent(self) -> Floats:
        return np.ptp(self.outline, axis=0) + 1e-3

    @property
    def colour(self) -> Floats:
        return np.array(cv2.mean(self.pixels, mask=self.pixels[..., 3])[:3])


def in_place(image: Image, box: Boxes) -> Sprite:
    """A whole image, standing for the object in `box`. An ellipse follows a turning object better than its box."""
    return Sprite(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)), box[:2] + box[2:] * (1 + _CIRCLE) / 2)


def cut_out(image: Image, box: Boxes, polygons: tuple[NDArray[np.float32], ...] = ()) -> Sprite:
    """The object alone: what its polygons enclose, or else the ellipse in its box."""
    shapes = polygons or [box[:2] + box[2:] * (1 + _CIRCLE) / 2]
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.fillPoly(mask, [np.rint(shape).astype(np.int32) for shape in shapes], (255,))
    left, top, width, height = cv2.boundingRect(mask)
    if width == 0:  # an annotation outside its image
        return cut_out(image, np.array([0, 0, image.shape[1], image.shape[0]], np.float64))
    region = np.s_[top : top + height, left : left + width]
    pixels = _shrunk(np.dstack([image[region], mask[region]]), CUT_OUT_SIDE / max(width, height))
    contours, _ = cv2.findContours(pixels[..., 3], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.concatenate(contours)[:, 0] if contours else np.zeros((1, 2))
    outline = np.concatenate([points[::2], points[1::2] + 1, points[-1:] + 1])
    return Sprite(pixels, outline.astype(np.float64))


@lru_cache(maxsize=8192)
def cut_out_still(still: Still) -> Sprite:
    return cut_out(still.image(), still.box, still.polygons)


def _shrunk(pixels: Image, scale: float) -> Image:
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)
    return pixels if scale >= 1 else np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


@dataclass(frozen=True)
class Actor:
    """A sprite's course through a shot. Arrays have one row per frame, the template's first."""

    sprite: Sprite
    centres: Floats  # (frames, 2)
    matrices: Floats  # (frames, 2, 2): from object units, in which the sprite measures about 1, to the shot's pixels
    bends: Floats  # (frames, 2, 2): amplitude and phase of a wave along x, then of one along y
    tints: Floats  # (frames, 3, 4) colour matrices

    def box(self, frame: int) -> Boxes:
        points = self._to_shot(self.sprite.outline, frame)
        return np.concatenate([points.min(axis=0), np.ptp(points, axis=0)])

    def draw(self, canvas: Image, window: Window, frame: int) -> None:
        zoom = len(canvas) / window.side
        height, width = self.sprite.pixels.shape[:2]
        reach = (self._to_shot((0.5 + 0.75 * _CIRCLE) * (width, height), frame) - window.origin) * zoom
        left, top = np.clip(np.floor(reach.min(axis=0)), 0, len(canvas)).astype(int)
        right, bottom = np.clip(np.ceil(reach.max(axis=0)), 0, len(canvas)).astype(int)
        if left == right or top == bottom:
            return
        xs = (np.arange(left, right) + 0.5) / zoom + window.origin[0]
        ys = (np.arange(top, bottom) + 0.5) / zoom + window.origin[1]
        columns, rows = self._to_sprite(xs, ys, frame)
        # Shrinking first keeps a large sprite from aliasing much more than real crops do.
        pixels = _shrunk(self.sprite.pixels, 2 * zoom * np.abs(np.linalg.det(self.matrices[frame])) ** 0.5 / self._unit)
        columns, rows = columns * (pixels.shape[1] / width) - 0.5, rows * (pixels.shape[0] / height) - 0.5
        patch = cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR)
        alpha = patch[..., 3].astype(np.float32) / 255
        colours = cv2.transform(cv2.cvtColor(patch, cv2.COLOR_RGBA2RGB), self.tints[frame])
        canvas[top:bottom, left:right] = cv2.blendLinear(colours, canvas[top:bottom, left:right], alpha, 1 - alpha)

    @cached_property
    def _unit(self) -> float:
        return float(np.sqrt(self.sprite.extent.prod()))

    @cached_property
    def _middle(self) -> Floats:
        return self.sprite.outline.min(axis=0) + self.sprite.extent / 2

    def _to_shot(self, points: Floats, frame: int) -> Floats:
        x, y = ((points - self._middle) / self._unit).T
        x = x + self._wave(y, frame, 0)
        y = y + self._wave(x, frame, 1)
        return np.stack([x, y], axis=1) @ self.matrices[frame].T + self.centres[frame]

    def _to_sprite(self, xs: Floats, ys: Floats, frame: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The inverse of `_to_shot`, over a grid. Two shears in turn can be undone exactly."""
        (a, b), (c, d) = np.linalg.inv(self.matrices[frame]).tolist()
        dx = (xs - self.centres[frame, 0]).astype(np.float32)
        dy = (ys - self.centres[frame, 1]).astype(np.float32)[:, None]
        x, y = a * dx + b * dy, c * dx + d * dy
        y = y - self._wave(x, frame, 1)
        x = x - self._wave(y, frame, 0)
        return x * self._unit + float(self._middle[0]), y * self._unit + float(self._middle[1])

    def _wave(self, along: NDArray[np.floating], frame: int, axis: int) -> NDArray[np.floating]:
        amplitude, phase = self.bends[frame, axis].tolist()
        return amplitude * np.sin(BEND_FREQUENCY * along + phase)
