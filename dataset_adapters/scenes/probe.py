"""The same seeded scenes at every level of some dials, as one dataset."""

from collections.abc import Iterable

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.scenes.dataset import scene_sequence
from evaltrack.dataset_adapters.scenes.dials import ProbeDataset, choose_dials
from evaltrack.dataset_adapters.scenes.scene import scene_seed

DEFAULT_SCENES = 8
MAX_SCENES = 500


def open_probe(dial: str | Iterable[str] | None = None, scenes: int = DEFAULT_SCENES, seed: int = 0) -> ProbeDataset:
    """Each seed has scenes of its own, and so its own folders under `results` and `reports`."""
    dials = choose_dials(dial)
    if not 1 <= scenes <= MAX_SCENES:
        raise InputError(f"--scenes must be from 1 to {MAX_SCENES}, not {scenes}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
    split = f"seed{seed}" if seed else "test"
    described = {
        own.sequence(number, level): own.scene(scene_seed("probe", split, number), level)
        for number in range(scenes)
        for own in dials
        for level in own.levels
    }
    sequences = [scene_sequence(name, scene) for name, scene in described.items()]
    return ProbeDataset(
        "probe", split, sequences, len(sequences), dials=dials, seed=seed, scene_count=scenes, scenes=described
    )
