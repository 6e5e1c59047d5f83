"""A shot is one template frame and some search frames of one target. These are the shots that data gives as it is."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image
from evaltrack.core.errors import InputError
from evaltrack.trackers.transt.crops import Window, crop, mean_colour
from evaltrack.training.actors import Actor
from evaltrack.training.recipes import Sampling
from evaltrack.training.sources import Video, read_frame

log = logging.getLogger("evaltrack")

T = TypeVar("T")
Backdrop = Callable[[Window, int], Image]

SHORTEST_VIDEO = 20
FEWEST_VISIBLE = 5
FEWEST_VISIBLE_FOR_SEQUENCES = 19  # as in InT's code
MOST_DRAWS = 1000
MOST_FAULTS = 20  # in a row, after which it is the dataset that is at fault


@dataclass
class Shot:
    backdrops: list[Backdrop]
    boxes: Boxes  # (frames, 4), the template's first
    actors: list[Actor] = field(default_factory=list)  # from back to front

    def render(self, frame: int, window: Window, size: int) -> Image:
        canvas = self.backdrops[frame](window, size)
        for actor in self.actors:
            actor.draw(canvas, window, frame)
        return canvas


def pick(random: Generator, choices: Sequence[T]) -> T:
    return choices[int(random.integers(len(choices)))]


@dataclass(frozen=True)
class Footage:
    """A real frame as a backdrop. What lies beyond its edges is its mean colour, or `surround`."""

    image: Image
    surround: Backdrop | None = None

    def __call__(self, window: Window, size: int) -> Image:
        cropped = crop(self.image, window, size, mean_colour(self.image))
        if self.surround is None:
            return cropped
        edges = (np.array([(0, 0), self.image.shape[1::-1]]) - window.origin) * size / window.side
        (left, top), (right, bottom) = np.rint(edges).clip(0, size).astype(int)
        canvas = self.surround(window, size)
        canvas[top:bottom, left:right] = cropped[top:bottom, left:right]
        return canvas


def video_frames(random: Generator, videos: list[Video], sampling: Sampling) -> tuple[list[Image], Boxes]:
    """A damaged video is passed over. Otherwise it would stop a run of days, and every resumption at the same step."""
    fewest = FEWEST_VISIBLE if sampling.staged or sampling.frames == 1 else FEWEST_VISIBLE_FOR_SEQUENCES
    faults = 0
    for _ in range(MOST_DRAWS):
        sequence = pick(random, pick(random, videos))  # by video first, so that a crowded one does not dominate
        try:
            visible = np.flatnonzero(sequence.labels.visible)
            long_enough = sampling.staged or len(sequence.labels.boxes) >= SHORTEST_VIDEO
            if long_enough and len(visible) >= max(fewest, 0 if sampling.staged else sampling.frames):
                indices = _choose_frames(random, visible, sampling)
                return [read_frame(sequence, index) for index in indices.tolist()], sequence.labels.boxes[indices]
        except InputError as error:
            if (faults := faults + 1) == MOST_FAULTS:
                raise
            _warn_once(str(error))
    raise InputError(
        f"These videos are too short to train on: give some with {SHORTEST_VIDEO} or more labelled frames."
    )


@cache
def _warn_once(fault: str) -> None:
    log.warning("Training passes over damaged data: %s", fault)


def _choose_frames(random: Generator, visible: NDArray[np.intp], sampling: Sampling) -> NDArray[np.intp]:
    template = int(random.choice(visible))
    last = int(random.choice(visible[(template - sampling.gap <= visible) & (visible < template + sampling.gap)]))
    if sampling.staged:  # evenly spaced, so that the motion is smooth, as it is when tracking
        visible = np.pad(visible, (max(sampling.frames - len(visible), 0), 0), "reflect")  # a short one turns round
        stride = int(random.integers(1, min(3, len(visible) // sampling.frames) + 1))
        span = stride * (sampling.frames - 1)
        end = max(int(np.flatnonzero(visible == last)[-1]), span)
        return np.array([template, *visible[end - span : end + 1 : stride][:: random.choice([1, -1])]])
    between = visible[(min(template, last) <= visible) & (visible <= max(template, last))]
    earlier = sorted(random.choice(between, sampling.frames - 1).tolist(), key=lambda index: abs(index - template))
    return np.array([template, *earlier, last])
