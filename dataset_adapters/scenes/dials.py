"""The difficulties that a probe turns up, each in steps from an easy scene."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evaltrack.core.errors import InputError, unknown
from evaltrack.dataset_adapters.scenes.scene import Scene
from evaltrack.dataset_adapters.sequence import Dataset

SCORED_FRAMES = 12  # at the end of a scene, where the target is in full view at every level
MAX_LEVELS = 20

_SHORT, _LONG = 28, 56
_EASY = Scene(
    0,
    length=_SHORT,
    size=40,
    speed=6,
    bends_in_place=True,
    likeness=1,
    swinging=True,
    occlusion_frames=10,
    occluder_pace=0.7,
)


@dataclass(frozen=True)
class Dial:
    name: str
    title: str
    unit: str
    summary: str
    sets: str  # the field of a Scene
    levels: tuple[float, ...]  # rising; the first is the reference
    limits: tuple[float, float]  # within which the dial does what it says
    moment: int  # the frame that shows it best
    fixed: Mapping[str, Any] = field(default_factory=dict)  # how all its levels differ from the easy scene
    whole_numbers: bool = False

    def scene(self, seed: int, level: float) -> Scene:
        changes: dict[str, Any] = {**self.fixed, self.sets: int(level) if self.whole_numbers else level}
        scene = replace(_EASY, seed=seed, **changes)
        return replace(scene, occlusion_end=scene.length - SCORED_FRAMES - 2)

    def sequence(self, number: int, level: float) -> str:
        """The name of a scene, counted from 0. It depends on the content alone, so dials and runs share results."""
        easy, scene = vars(_EASY), vars(self.scene(0, level))
        changed = [key for key in easy if key in (*self.fixed, self.sets) and scene[key] != easy[key]]
        return f"scene{number + 1}-" + ("-".join(f"{key}{scene[key]:g}" for key in changed) or "easy")


@dataclass
class ProbeDataset(Dataset):
    """Every level of the first scene, then of the second, and so on."""

    dials: list[Dial] = field(default_factory=list)
    seed: int = 0
    scene_count: int = 0
    scenes: dict[str, Scene] = field(default_factory=dict)  # by sequence


DIALS = {
    dial.name: dial
    for dial in (
        Dial(
            "distractors",
            "Distractors",
            "copies of the target",
            "Identical objects swing to and fro behind the target, and never hide it.",
            sets="distractors",
            levels=(0, 1, 2, 4, 8),
            limits=(0, 16),
            moment=14,
            whole_numbers=True,
        ),
        Dial(
            "likeness",
            "Likeness",
            "1 is identical",
            "Eight such distractors take on the target's outline and texture.",
            sets="likeness",
            levels=(0, 0.5, 0.8, 1),
            limits=(0, 1),
            moment=14,
            fixed={"distractors": 8},
        ),
        Dial(
            "deformation",
            "Deformation",
            "amount of bending",
            "The target bends, and keeps its area and path. Each unit moves its parts by a quarter of its size.",
            sets="deformation",
            levels=(0, 1, 2, 4),
            limits=(0, 4),
            moment=5,
        ),
        Dial(
            "speed",
            "Speed",
            "pixels a frame",
            "The target, which is 40 pixels in size, runs faster along the same loop, with no blur.",
            sets="speed",
            levels=(6, 20, 40, 60, 90),
            limits=(0, 100),
            moment=5,
        ),
        Dial(
            "occlusion",
            "Occlusion",
            "share hidden",
            "An object hides a share of the target for 10 frames, and is gone before scoring begins.",
            sets="occlusion",
            levels=(0, 0.6, 0.85, 1),
            limits=(0, 1),
            moment=10,
        ),
        Dial(
            "occlusion_time",
            "Occlusion time",
            "frames hidden",
            "An object hides all of the target, and is gone before scoring begins.",
            sets="occlusion_frames",
            levels=(0, 4, 12, 36),
            limits=(0, 36),
            moment=_LONG - SCORED_FRAMES - 2,
            fixed={"length": _LONG, "occlusion": 1},
            whole_numbers=True,
        ),
        Dial(
            "lighting",
            "Lighting",
            "stops darker",
            "The light fades until mid-scene, and stays low. Each stop halves every pixel's value.",
            sets="dimming",
            levels=(0, 2, 5, 7),
            limits=(0, 7),
            moment=20,
        ),
        Dial(
            "out_of_view",
            "Out of view",
            "frames outside",
            "The target slants out over an edge at its usual speed, and is back, further along, before scoring begins.",
            sets="bounce",
            levels=(0, 2, 8, 20),
            limits=(0, 20),
            moment=21,
            fixed={"length": _LONG},
            whole_numbers=True,
        ),
    )
}


def choose_dials(given: str | Iterable[str] | None) -> list[Dial]:
    """Each is `NAME`, or `NAME=LEVEL,LEVEL,...` for other levels than its own. None means all."""
    texts = list(DIALS) if given is None else [given] if isinstance(given, str) else list(given)
    dials = [_parse(text) for text in texts]
    if not dials or len({dial.name for dial in dials}) < len(dials):
        raise InputError(f"Give each --dial once, and at least one. There are: {', '.join(DIALS)}.")
    return dials


def _parse(text: str) -> Dial:
    name, equals, listed = text.partition("=")
    dial = DIALS.get(name.strip().lower().replace("-", "_"))
    if dial is None:
        raise unknown("dial", name, DIALS, "Repeat --dial for several.")
    if not equals:
        return dial
    try:
        levels = sorted({float(f"{float(part):g}") + 0 for part in listed.split(",")})  # as names will give them
    except ValueError:
        levels = [math.nan]
    low, high = dial.limits
    fitting = all(low <= level <= high and (level.is_integer() or not dial.whole_numbers) for level in levels)
    if not fitting or not 2 <= len(levels) <= MAX_LEVELS:
        raise InputError(
            f"--dial {text} needs 2 to {MAX_LEVELS} different {'whole ' * dial.whole_numbers}numbers from {low} to "
            f"{high}, such as {dial.name}={','.join(map(str, dial.levels))}."
        )
    return replace(dial, levels=tuple(levels))
