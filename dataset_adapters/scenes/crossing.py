"""Identical objects cross the target's path. Appearance cannot tell them apart; only continuity of motion can."""

import numpy as np

from evaltrack.dataset_adapters.layout import Request
from evaltrack.dataset_adapters.scenes.dataset import TRAINING_SCENES, generate
from evaltrack.dataset_adapters.scenes.scene import Scene
from evaltrack.dataset_adapters.sequence import Dataset

TEST_SCENES = 60


def load(request: Request) -> Dataset:
    count = TRAINING_SCENES if request.split == "train" else TEST_SCENES
    return generate("crossing", request, [f"crossing-{number}" for number in range(1, count + 1)], _describe)


def _describe(title: str, seed: int) -> Scene:
    random = np.random.default_rng(seed)
    size = random.uniform(34, 48)
    return Scene(
        seed, length=60, size=size, speed=size * random.uniform(0.11, 0.17), crossings=int(random.integers(2, 4))
    )
