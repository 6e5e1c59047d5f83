"""Changes of colour, as 3×4 matrices that act on (red, green, blue, 1), with values from 0 to 255."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

GREY = np.tile([0.299, 0.587, 0.114], (3, 1))


def brightness(random: Generator, grey: bool, crops: int) -> Matrix:
    """TransT's augmentation: one matrix for each crop."""
    base = np.column_stack([GREY if grey else np.eye(3), np.zeros(3)])
    return base * random.uniform(0.8, 1.2, (crops, 1, 1))


def relighting(random: Generator, strength: float) -> Matrix:
    gains = random.lognormal(0, strength) * random.lognormal(0, strength / 4, 3)
    return np.column_stack([np.diag(gains), np.full(3, random.normal(0, 50 * strength))])


def grading(random: Generator, crops: int) -> Matrix:
    """One look for the whole sample, with the template lit a little differently from the search frames."""
    saturation = 0 if random.random() < 0.1 else random.lognormal(-0.1, 0.3)
    channels = np.eye(3)[random.permutation(3)] if random.random() < 0.25 else np.eye(3)
    contrast = min(random.lognormal(-0.1, 0.25), 1.3)
    look = np.eye(4)
    look[:3, :3] = contrast * (GREY + saturation * (channels - GREY))
    look[:3, 3] = (1 - contrast) * random.uniform(40, 170)
    strength = 0.1 if saturation else 0.06
    return np.stack([relighting(random, strength), *[relighting(random, strength)] * (crops - 1)]) @ look


def other_colours(random: Generator, colour: NDArray[np.float64]) -> Matrix:
    """Turns an object of this mean colour into one that can be told from it."""
    mix = np.eye(3)[random.permutation(3)] * random.uniform(0.6, 1.2)
    if random.random() < 0.2:
        mix = -mix
    shift = random.normal(0, 1, 3) + random.normal(0, 0.7)
    shift *= random.uniform(55, 130) / np.linalg.norm(shift)
    shift[(colour + shift < 10) | (colour + shift > 245)] *= -1
    return np.column_stack([mix, colour + shift - mix @ colour])
