"""Procedural textures with detail at every scale, as photographs have. Colours are RGB floats from 0 to 255."""

import colorsys

import cv2
import numpy as np

from evaltrack.dataset_adapters.scenes.body import Floats

SKIN_SIDE = 96


def ground(random: np.random.Generator, width: int, height: int) -> Floats:
    """Uneven terrain, strewn with stones, leaves and stalks, lit from one side."""
    hue = random.choice([0.07, 0.11, 0.2, 0.3, 0.55]) + random.normal(0, 0.03)
    palette = [_colour(random, hue + random.normal(0, 0.05), saturation=(0.1, 0.55)) for _ in range(4)]
    canvas = _blend(palette, _noise(random, width, height, 160, 0.6))
    for _ in range(random.integers(120, 320)):
        _scatter(random, canvas, palette[random.integers(4)] * random.uniform(0.7, 1.3))
    relief = _noise(random, width, height, 32, 0.62)
    light = 1 + random.uniform(0.25, 0.6) * (relief - np.roll(relief, (1, 1), axis=(0, 1))) + 0.06 * relief
    return np.asarray(cv2.GaussianBlur(canvas.astype(np.float32), (3, 3), 0.7), np.float32) * light[..., None]


def skin(random: np.random.Generator) -> Floats:
    """An object's surface, three times as wide as high: it shows the middle third until it turns."""
    width, height = 3 * SKIN_SIDE, SKIN_SIDE
    hue = random.random()
    palette = [_colour(random, hue + shift, saturation=(0.25, 0.85)) for shift in (0, *random.normal(0, 0.16, 2))]
    palette[0] *= 0.55
    swirl = _noise(random, width, height, 40, 0.5)
    rows, columns = np.mgrid[:height, :width]
    direction = random.uniform(0, np.pi)
    stripes = np.sin((columns * np.cos(direction) + rows * np.sin(direction)) / random.uniform(2.5, 6) + 1.5 * swirl)
    spots = _noise(random, width, height, int(random.integers(10, 24)), 0.3)
    pattern = [1.4 * stripes, 2 * np.tanh(3 * spots), 1.6 * np.sin(3 * swirl)][random.integers(3)]
    coat = _blend(palette, pattern + 0.7 * _noise(random, width, height, 64, 0.5))
    for _ in range(12):
        _scatter(random, coat, _colour(random, random.random(), saturation=(0, 0.8)))
    return coat * (1 + 0.08 * _noise(random, width, height, 6, 0.8))[..., None]


def _noise(random: np.random.Generator, width: int, height: int, cell: int, persistence: float) -> Floats:
    """Octaves of smooth noise from `cell` pixels down to 2, with mean 0 and deviation 1."""
    total: Floats = np.zeros((2, 2), np.float32)
    weight = 1.0
    while cell >= 2:
        layer = weight * random.standard_normal((height // cell + 2, width // cell + 2), dtype=np.float32)
        total = layer + _resize(total, layer.shape[1], layer.shape[0])
        cell, weight = cell // 2, weight * persistence
    total = _resize(total, width, height)
    return (total - total.mean()) / total.std()


def _resize(values: Floats, width: int, height: int) -> Floats:
    return np.asarray(cv2.resize(values, (width, height), interpolation=cv2.INTER_CUBIC), np.float32)


def _colour(random: np.random.Generator, hue: float, saturation: tuple[float, float]) -> Floats:
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, random.uniform(*saturation), random.uniform(0.35, 0.9)))


def _blend(palette: list[Floats], field: Floats) -> np.ndarray:
    """Bytes that run through the palette as the field goes from -2 to 2."""
    stops = np.linspace(0, 255, len(palette))
    ramp = np.stack([np.interp(np.arange(256), stops, channel) for channel in np.transpose(palette)], axis=1)
    return ramp.astype(np.uint8).take(np.clip(128 + 64 * field, 0, 255).astype(np.uint8), axis=0)


def _scatter(random: np.random.Generator, canvas: np.ndarray, colour: Floats) -> None:
    """One stone, leaf or stalk with its shadow. Small ones are common and large ones rare."""
    x, y, size, slimness, angle = random.random(5)
    radius = 2.5 / (size + 0.012) ** 0.5
    axes = (round(radius * 2.5), 0) if slimness < 0.2 else (round(radius), round(radius * (0.2 + 0.7 * slimness)))
    for shift, shade in ((1 + int(radius / 8), 0.5), (0, 1)):
        centre = (int(x * canvas.shape[1]) + shift, int(y * canvas.shape[0]) + shift)
        cv2.ellipse(canvas, centre, axes, 180 * angle, 0, 360, (shade * colour).tolist(), -1, cv2.LINE_AA)
