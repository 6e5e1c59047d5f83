"""Inverse-compositional alignment (Baker and Matthews, 2004) of the template, in position and scale."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.parameters import Configurable, parameter
from evaltrack.trackers.classical.template import Template, features
from evaltrack.trackers.classical.window import SIDE, Array, Window

_STRIDES = (4, 2, 1)  # coarse to fine
_POOR_FIT = 0.6
_FURTHER_STARTS = SIDE / 2 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Level(NamedTuple):
    template: Template
    image: Array
    solver: Array  # turns the differences from the template into a step of the warp


@dataclass
class LucasKanade(Configurable):
    learning_rate: float = parameter(0.12, 0, 1)
    anchor: float = parameter(0.2, 0, 1)
    scale_rate: float = parameter(0.3, 0, 1)
    motion_penalty: float = parameter(0.2, 0, 10)
    iterations: int = parameter(8, 1, 100)

    def init(self, frame: Image, box: Boxes) -> None:
        self.window, self.velocity = Window(frame, box), np.zeros(2)
        self.templates = [
            Template(image, self.window.cells, self.learning_rate, self.anchor, stride)
            for image, stride in zip(self._pyramid(frame), _STRIDES, strict=True)
        ]

    def update(self, frame: Image) -> Prediction:
        levels = [
            Level(template, image, _solver(template))
            for template, image in zip(self.templates, self._pyramid(frame), strict=True)
        ]
        # Coarse levels reach far but can latch on to the background, so the finest also tries alone.
        fits = [self._align(levels[-1:], np.zeros(2)), self._align(levels, self.velocity)]
        if max(fit[0] for fit in fits) < _POOR_FIT:
            fits += [self._align(levels[1:], start) for start in _FURTHER_STARTS]
        score, offset, scale = max(fits, key=lambda fit: fit[0] - self.motion_penalty * np.hypot(*fit[1]) / SIDE)
        scale **= self.scale_rate
        for template, image, _ in levels:
            template.learn(template.patch(image, offset, scale))
        self.window.shift(offset, frame)
        self.window.rescale(scale)
        self.velocity = (self.velocity + offset) / 2
        return Prediction(self.window.box, score)

    def _align(self, levels: list[Level], offset: Array) -> tuple[float, Array, float]:
        scale = 1.0
        for template, image, solver in levels:
            for _ in range(self.iterations):
                step = solver @ (template.patch(image, offset, scale) - template.values).ravel()
                # The step warps the template, so its inverse is composed with the image's warp.
                if len(step) > 2:
                    scale = min(max(scale / max(1 + float(step[2]), 0.5), 0.9), 1.1)
                offset = offset - step[:2] * template.stride * scale
                if np.hypot(*step[:2]) < 0.04:
                    break
        return template.similarity(template.patch(image, offset, scale)), offset, scale

    def _pyramid(self, frame: Image) -> list[Array]:
        image = features(self.window.view(frame))
        return [cv2.GaussianBlur(image, (0, 0), 0.6 * stride) if stride > 1 else image for stride in _STRIDES]


def _solver(template: Template) -> Array:
    """The Gauss–Newton step depends on the template alone, which is what makes the method fast."""
    values, weights, (x, y) = template.values, template.weights, template.points.T[..., None]
    picture = values.reshape(*template.shape[::-1], -1)
    along_y, along_x = (each.reshape(values.shape) for each in np.gradient(picture, axis=(0, 1)))
    directions = np.stack([along_x, along_y, along_x * x + along_y * y][: 3 if template.stride == 1 else 2])
    # Patches are normalised, so changes of brightness and contrast are projected out.
    directions -= (weights @ directions)[:, None]
    directions -= values * (weights @ (directions * values)).sum(axis=1)[:, None, None]
    weighted = (directions * weights[:, None]).reshape(len(directions), -1)
    hessian = weighted @ directions.reshape(len(directions), -1).T
    return np.linalg.inv(hessian + 1e-4 * np.eye(len(hessian))) @ weighted
