"""What each step of training sees. A step's batch follows from the seed, so a resumed run sees the same."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.pathtracker_videos import SIZE, Condition, Videos, draw_videos, generate, stream
from evaltrack.pathtracker.recipes import Recipe

UNKNOWN = -100  # a place or label that no loss counts
SHORTEST = 4  # frames, at the start of the lead-in
CROWD = 25  # distractors in a cropped clip, for more meetings of dots in each pixel computed


class Lesson(NamedTuple):
    videos: Tensor
    labels: Tensor  # (videos,)
    places: Tensor  # (videos, frames): the index of the target's pixel


class Lessons:
    """After the lead-in, steps take the conditions in turn."""

    def __init__(self, recipe: Recipe, conditions: list[Condition], seed: int) -> None:
        self.recipe, self.conditions, self.seed = recipe, conditions, seed
        self.fixed = []
        if recipe.training_videos:
            if recipe.lead_in:
                raise InputError("A lead-in draws new clips, so with training_videos it needs --set lead_in=0.")
            self.fixed = [Videos.join(generate(each, recipe.training_videos, "train", seed)) for each in conditions]

    def at(self, step: int, progress: float) -> Lesson:
        recipe, turn = self.recipe, step % len(self.conditions)
        batch, rng = recipe.optimisation.batch, stream("train", self.seed, step, 0)
        if self.fixed:
            epoch, index = divmod(step // len(self.conditions), recipe.epoch_steps)
            order = stream("train", self.seed, epoch, 1).permutation(recipe.training_videos)
            return _whole(self.fixed[turn][order[index * batch : (index + 1) * batch]])
        if progress >= recipe.lead_in:
            return _whole(draw_videos(self.conditions[turn], batch, rng))
        longest = max(self.conditions, key=lambda condition: condition.frames)
        frames = min(round(SHORTEST + (longest.frames - SHORTEST) * progress / recipe.lead_in), longest.frames)
        clip = replace(longest, frames=frames, strict=False)  # short clips cannot keep their markers apart
        if not recipe.position_weight:
            return _whole(draw_videos(clip, batch, rng))
        crowded = draw_videos(replace(clip, distractors=max(clip.distractors, CROWD)), batch, rng)
        return _cropped(crowded, min(8 + round(frames * clip.speed / 6), SIZE), rng)


def _whole(videos: Videos) -> Lesson:
    return _lesson(videos.render(), videos.labels, videos.paths[:, 0].astype(int) @ (SIZE, 1))


def _cropped(videos: Videos, side: int, rng: np.random.Generator) -> Lesson:
    """Windows around the target's path. They have no label, and no place once the target has left."""
    paths, each = videos.paths.astype(int), np.arange(len(videos))
    middles = (paths[:, 0].min(axis=1) + paths[:, 0].max(axis=1) + 1) // 2
    corners = (middles - side // 2 + rng.integers(-1, 2, middles.shape)).clip(0, SIZE - side)
    paths -= corners[:, None, None]
    inside = (paths.min(axis=-1) >= 0) & (paths.max(axis=-1) < side)
    # The decoy has to end in the window too, or a blue marker in sight would give the target away.
    decoys = 1 + inside[:, 1:, -1].argmax(axis=1)
    videos.paths[each, 1], videos.paths[each, decoys] = videos.paths[each, decoys], videos.paths[each, 1]
    windows = [
        video[:, top : top + side, left : left + side]
        for video, (top, left) in zip(videos.render(), corners, strict=True)
    ]
    places = np.where(np.logical_and.accumulate(inside[:, 0], axis=1), paths[:, 0] @ (side, 1), UNKNOWN)
    return _lesson(np.stack(windows), np.full(len(videos), UNKNOWN), places)


def _lesson(pixels: NDArray[np.uint8], labels: NDArray[np.generic], places: NDArray[np.int64]) -> Lesson:
    return Lesson(torch.from_numpy(pixels), torch.from_numpy(labels).float(), torch.from_numpy(places))
