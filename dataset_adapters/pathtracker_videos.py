"""Makes the videos of PathTracker (Linsley et al., NeurIPS 2021): does the dot that starts in red end in blue?"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Flags
from evaltrack.core.errors import InputError, unknown

Bytes = NDArray[np.uint8]

SIZE = 32
ZOOM = 8  # as people saw the videos
BLOCK = 100  # videos that share a seed, so that a longer set begins with the shorter one
SPLITS = ("test", "val", "train")
MOST_FRAMES, MOST_DISTRACTORS, MOST_POINTS, MOST_PLACES = 2048, 200, 8192, 10**9
RED, GREEN, BLUE = 255 * np.eye(3, dtype=np.uint8)
RING = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column])

_SPAN, _TURNS, _STEPS_PER_TURN = 27, 65, 5
_POOL = 6000  # paths among which strict mode finds those that share a first or last pixel


@dataclass(frozen=True)
class Condition:
    frames: int = 32
    distractors: int = 14
    speed: float = 1.0
    strict: bool = False

    def __post_init__(self) -> None:
        rules = {
            f"2 to {MOST_FRAMES} frames": 2 <= self.frames <= MOST_FRAMES,
            f"1 to {MOST_DISTRACTORS} distractors": 1 <= self.distractors <= MOST_DISTRACTORS,
            f"a speed above 0, and frames × speed up to {MOST_POINTS}": 0 < self.frames * self.speed <= MOST_POINTS,
        }
        for rule, holds in rules.items():
            if not holds:
                given = f"frames {self.frames}, distractors {self.distractors}, speed {self.speed:g}"
                raise InputError(f"PathTracker needs {rule}. Given: {given}.")

    @property
    def extra_dots(self) -> int:
        """The paper counts the decoy in "1 distractor", but not in 14 or 25."""
        return 0 if self.distractors == 1 else self.distractors


@dataclass(frozen=True)
class Videos:
    paths: Bytes  # (videos, dots, frames, 2) as row and column; dot 0 is the target and dot 1 the decoy
    labels: Flags
    strict: bool

    @classmethod
    def join(cls, blocks: Iterable["Videos"]) -> "Videos":
        paths, labels, strict = zip(*((block.paths, block.labels, block.strict) for block in blocks), strict=True)
        return cls(np.concatenate(paths), np.concatenate(labels), strict[0])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | NDArray[np.int64]) -> "Videos":
        return Videos(self.paths[which], self.labels[which], self.strict)

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.paths[:, 0, 0].astype(np.int64)

    @property
    def goals(self) -> NDArray[np.int64]:
        return np.where(self.labels[:, None], self.paths[:, 0, -1], self.paths[:, 1, -1]).astype(np.int64)

    @property
    def marker_distances(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.goals - self.starts, axis=1)

    def render(self, frames: slice = slice(None)) -> Bytes:
        """(videos, frames, 32, 32, RGB)."""
        paths = self.paths[:, :, frames]
        pixels = np.zeros((len(self), paths.shape[2], SIZE, SIZE, 3), np.uint8)
        video, frame = np.arange(len(self))[:, None, None], np.arange(paths.shape[2])
        rings = [(centres[:, None] + RING)[:, :, None] for centres in (self.starts, self.goals)]
        on_top = paths if self.strict else paths[:, :2]  # the original hides only the extra dots under the markers
        for places, colour in (paths, GREEN), (rings[0], RED), (rings[1], BLUE), (on_top, GREEN):
            pixels[video, frame, places[..., 0], places[..., 1]] = colour
        return pixels


def enlarged(pixels: Bytes) -> Bytes:
    return pixels.repeat(ZOOM, axis=-2).repeat(ZOOM, axis=-3)


def generate(condition: Condition, count: int, split: str = "test", seed: int = 0) -> Iterator[Videos]:
    """`count` videos, in blocks. Whatever their seeds, different splits draw from different streams."""
    if not 1 <= count * (condition.extra_dots + 2) * condition.frames <= MOST_PLACES:
        raise InputError(f"Ask for at least one video, and for videos × dots × frames up to {MOST_PLACES:,}.")
    for start in range(0, count, BLOCK):
        yield draw_videos(condition, BLOCK, stream(split, seed, start // BLOCK))[: count - start]


def stream(split: str, seed: int, *place: int) -> np.random.Generator:
    if split not in SPLITS:
        raise unknown("PathTracker split", split, SPLITS)
    if not 0 <= seed < 2**64:
        raise InputError(f"The seed must be from 0 to 2**64 - 1, not {seed}.")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split), *place)))


def draw_videos(condition: Condition, count: int, rng: np.random.Generator) -> Videos:
    labels = rng.permuted(np.tile([False, True], (math.ceil(count / 2), 1)), axis=1).ravel()[:count]
    dots = condition.extra_dots + 2
    paths = _draw_pixels(condition, count * dots, rng).reshape(count, dots, condition.frames, 2)
    if condition.strict:
        for start in range(0, count, BLOCK):
            _match_markers(paths[start : start + BLOCK], labels[start : start + BLOCK], condition, rng)
    return Videos(paths, labels, condition.strict)


def _match_markers(paths: Bytes, labels: Flags, condition: Condition, rng: np.random.Generator) -> None:
    """Replaces targets and decoys so that the markers' places are independent of the label.

    Both markers come from one path. In a positive it is the target's. In a negative it is not shown: the target is
    another path from its first pixel, and the decoy another path to its last.
    """
    pool = _draw_pixels(condition, _POOL, rng)
    first, last = pool[:, 0].astype(int), pool[:, -1].astype(int)
    target, decoy = _another_at(first), _another_at(last)

    def apart(one: NDArray[np.int64], other: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.abs(one - other).max(axis=1)

    clear = (apart(first, last) > 2) & (apart(last[target], last) > 1) & (apart(first[decoy], first) > 1)
    usable = np.flatnonzero((target >= 0) & (decoy >= 0) & clear)
    if len(usable) < BLOCK:
        raise InputError("Strict mode needs dots that travel clear of the red marker. Raise --frames or --speed.")
    chosen = rng.choice(usable, len(labels), replace=False)
    paths[:, 0] = pool[np.where(labels, chosen, target[chosen])]
    paths[~labels, 1] = pool[decoy[chosen[~labels]]]


def _another_at(pixels: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each pixel, the index of the next equal one, or -1."""
    cells = pixels @ (SIZE, 1)
    order = np.argsort(cells, kind="stable")
    others = np.full(len(cells), -1)
    others[order[:-1]] = np.where(np.diff(cells[order]) == 0, order[1:], -1)
    return others


def _draw_pixels(condition: Condition, count: int, rng: np.random.Generator) -> Bytes:
    sizes = np.diff([*range(0, count, 1000), count])  # bounds the memory for long videos
    return np.concatenate([draw_paths(condition, size, rng).astype(np.uint8) + 1 for size in sizes])


def draw_paths(condition: Condition, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """(count, frames, 2) coordinates from 0 to 27."""
    points = math.ceil(condition.speed * (condition.frames - 1) + max(condition.speed, 1))
    turns = max(_TURNS, math.ceil((points - 1) / _STEPS_PER_TURN))
    sign = rng.choice([-1, 1], count)
    angle = np.arctan2(*rng.random((2, count)))  # radians read as degrees, as in the original
    angles = np.empty((turns, count), np.float32)
    for turn, change in enumerate(0.95 * sign * rng.integers(95, size=(turns, count))):
        angles[turn] = angle = 0.95 * (angle + change)
    angles = np.deg2rad(angles)
    corners = np.zeros((turns + 1, count, 2), np.float32)
    np.cumsum(np.stack([np.cos(angles), np.sin(angles)], axis=-1), axis=0, out=corners[1:])
    low, high = corners[: _TURNS + 1].min(axis=0), corners[: _TURNS + 1].max(axis=0)
    corners = (corners - low) / (high - low) * _SPAN

    last = turns * _STEPS_PER_TURN
    times = rng.integers(last + 2 - points, size=(count, 1)) + condition.speed * np.arange(condition.frames)
    times = np.where(rng.random((count, 1)) < 0.5, last - times, times) / _STEPS_PER_TURN
    turn_index, path = np.minimum(times.astype(int), turns - 1), np.arange(count)[:, None]
    before, after = corners[turn_index, path], corners[turn_index + 1, path]
    places = before + (times - turn_index).astype(np.float32)[..., None] * (after - before)
    # A path longer than the original's goes on at the same pace, and is mirrored at the edges.
    return _SPAN - np.abs(places % (2 * _SPAN) - _SPAN)
