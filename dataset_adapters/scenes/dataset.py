"""Scenes as a dataset. Nothing is stored, and nothing is painted until a frame is asked for."""

from collections.abc import Callable
from functools import partial

from evaltrack.dataset_adapters.layout import Request
from evaltrack.dataset_adapters.scenes import truth
from evaltrack.dataset_adapters.scenes.render import SceneFrames
from evaltrack.dataset_adapters.scenes.scene import Scene, scene_seed
from evaltrack.dataset_adapters.sequence import Dataset, Sequence

TRAINING_SCENES = 1000


def scene_sequence(name: str, scene: Scene) -> Sequence:
    return Sequence(name, partial(truth.labels, scene), SceneFrames(scene))


def generate(name: str, request: Request, titles: list[str], describe: Callable[[str, int], Scene]) -> Dataset:
    """`describe` makes a scene from its title and a seed. The training split goes without attributes, to open fast."""
    seeds = {title: scene_seed(name, request.split, index) for index, title in enumerate(titles)}
    scenes = {title: describe(title, seeds[title]) for title in request.choose(titles)}
    return Dataset(
        name,
        request.split,
        [scene_sequence(title, scene) for title, scene in scenes.items()],
        full_size=len(titles),
        attributes={title: truth.attributes(scene) for title, scene in scenes.items() if request.split != "train"},
    )
