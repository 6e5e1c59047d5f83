"""Sixteen short scenes in which each of LaSOT's attributes occurs at least twice."""

from dataclasses import replace
from typing import Any

import numpy as np

from evaltrack.dataset_adapters.layout import Request
from evaltrack.dataset_adapters.scenes.dataset import TRAINING_SCENES, generate
from evaltrack.dataset_adapters.scenes.scene import Scene
from evaltrack.dataset_adapters.sequence import Dataset

_RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "flock": {"distractors": 4, "likeness": 0.75, "camera": 10},
    "lookalikes": {"distractors": 3, "likeness": 0.95, "deformation": 0.4},
    "twins": {"crossings": 2, "size": 44, "speed": 6},
    "wriggle": {"deformation": 1.0, "lighting": 0.4},
    "stretch": {"deformation": 0.6, "aspect_change": 2.6},
    "dash": {"speed": 18, "blur": 0.8},
    "dart": {"size": 26, "speed": 9, "blur": 0.6},
    "shake": {"camera": 30, "speed": 8, "blur": 0.7, "viewpoint": 60},
    "peek": {"occlusion": 0.55, "occlusion_frames": 14, "rotation": 50},
    "eclipse": {"occlusion": 1.0, "occlusion_frames": 4, "lighting": 0.5},
    "ambush": {"occlusion": 1.0, "distractors": 2, "likeness": 0.7, "deformation": 0.4},
    "exit": {"out_of_view_frames": 5},
    "detour": {"out_of_view_frames": 3, "size": 44, "rotation": -70},
    "approach": {"size": 40, "scale_change": 1.9, "viewpoint": 120},
    "tumble": {"scale_change": 0.45, "aspect_change": 0.3, "rotation": 40, "lighting": 0.65},
}


def load(request: Request) -> Dataset:
    titles = list(_RECIPES)
    if request.split == "train":
        titles = [f"{titles[index % len(titles)]}-{index + 1}" for index in range(TRAINING_SCENES)]
    return generate("demo", request, titles, _describe)


def _describe(title: str, seed: int) -> Scene:
    recipe, _, number = title.partition("-")
    scene = Scene(seed, **_RECIPES[recipe])
    if not number:
        return scene
    size, speed = np.random.default_rng(seed).uniform(0.75, 1.25, 2).tolist()  # training scenes vary the recipes
    return replace(scene, size=size * scene.size, speed=speed * scene.speed)
