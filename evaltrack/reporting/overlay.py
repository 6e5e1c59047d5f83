"""Draws boxes onto frames, with a legend."""

import colorsys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from evaltrack.core.boxes import Boxes, Image, has_area
from evaltrack.reporting.table import printable

Colour = tuple[int, ...]

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
LONGEST_NAME = 40


class Layer(NamedTuple):
    name: str
    boxes: Boxes  # one for each frame; one without area is not drawn
    colour: Colour


def layers_for(trackers: dict[str, Boxes], truth: Boxes | None = None) -> list[Layer]:
    """The truth is white and lies beneath. The trackers' hues are evenly spaced, from orange."""
    layers = [] if truth is None else [Layer("ground truth", truth, WHITE)]
    for index, (name, boxes) in enumerate(trackers.items()):
        shares = colorsys.hsv_to_rgb(0.08 + index / len(trackers), 0.75, 1)
        layers.append(Layer(name, boxes, tuple(round(255 * share) for share in shares)))
    return layers


def drawn(frames: Iterable[Image], layers: list[Layer]) -> Iterator[Image]:
    legend = None
    for index, frame in enumerate(frames):
        canvas, side = frame.copy(), max(frame.shape[:2])
        if legend is None:
            legend = _legend(layers, max(side // 50, 9))
        if 4 * legend.size <= canvas.size:  # it must not hide a small picture
            corner = canvas[: len(legend), : legend.shape[1]]
            corner[:] = cv2.addWeighted(corner, 0.3, legend[: len(corner), : corner.shape[1]], 1, 0)
        thickness = max(round(side / 350), 1)
        shown = [layer for layer in layers if index < len(layer.boxes) and has_area(layer.boxes[index])]
        for layer in shown:  # outlines first, so that none hides another's box
            _rectangle(canvas, layer.boxes[index], BLACK, thickness, margin=1)
        for layer in shown:
            _rectangle(canvas, layer.boxes[index], layer.colour, thickness, margin=0)
        yield canvas


def _rectangle(canvas: Image, box: Boxes, colour: Colour, thickness: int, margin: int) -> None:
    """The line runs around the box, and leaves a tiny target in sight. `margin` widens it outwards."""
    box = box.clip(-1e6, 1e6)
    left, top, right, bottom = (round(value) for value in (*box[:2], *(box[:2] + box[2:])))
    for step in range(thickness + margin):
        cv2.rectangle(canvas, (left - 1 - step, top - 1 - step), (right + step, bottom + step), colour)


def _legend(layers: list[Layer], font_size: int) -> Image:
    font, line, margin = ImageFont.truetype(FONT, font_size), round(1.25 * font_size), font_size // 3
    names = [printable(layer.name)[-LONGEST_NAME:] for layer in layers]
    width = round(max(map(font.getlength, names)))
    panel = PIL.Image.new("RGB", (width + 2 * margin, line * len(names) + 2 * margin))
    for row, (name, layer) in enumerate(zip(names, layers, strict=True)):
        ImageDraw.Draw(panel).text((margin, margin + row * line), name, layer.colour, font)
    return np.asarray(panel)
