"""What is true of a scene: the target's boxes, how much of it shows, and which of LaSOT's attributes apply."""

from dataclasses import dataclass

import numpy as np

from evaltrack.core.boxes import Boxes
from evaltrack.dataset_adapters.scenes.body import Floats
from evaltrack.dataset_adapters.scenes.geometry import arrange
from evaltrack.dataset_adapters.scenes.scene import HEIGHT, WIDTH, Scene
from evaltrack.dataset_adapters.sequence import Labels


@dataclass(frozen=True)
class Truth:
    boxes: Boxes  # around the whole target, hidden parts included, cut at the frame's edge
    outside: Floats  # the share of the target beyond the frame's edge
    hidden: Floats  # the share that is inside the frame but behind something


def measure(scene: Scene) -> Truth:
    geometry = arrange(scene)
    corners = np.clip(geometry.target.corners(), 0, [WIDTH, HEIGHT] * 2)
    x, y = geometry.target.surface()
    inside = (x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)
    covered = np.zeros_like(inside)
    for body in geometry.in_front:
        covered |= body.covers(x, y)
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return Truth(boxes, outside=(~inside).mean(axis=1), hidden=(inside & covered).mean(axis=1))


def labels(scene: Scene) -> Labels:
    truth = measure(scene)
    absent = np.isclose(truth.outside + truth.hidden, 1)
    out_of_view = truth.outside == 1
    return Labels(np.where(out_of_view[:, None], 0, truth.boxes), absent, absent & ~out_of_view, out_of_view)


def attributes(scene: Scene) -> frozenset[str]:
    """Where LaSOT defines an attribute by the boxes, its definition is applied to the frames with the target inside."""
    truth, flags = measure(scene), labels(scene)
    whole = truth.outside == 0
    sides = truth.boxes[whole, 2:]
    areas, aspects = sides.prod(axis=1), sides[:, 0] / sides[:, 1]
    steps = np.linalg.norm(np.diff(truth.boxes[:, :2] + truth.boxes[:, 2:] / 2, axis=0), axis=1)
    fast = steps > 0.2 * np.sqrt(truth.boxes[1:, 2:].prod(axis=1))
    applies = {
        "IV": scene.lighting > 0,
        "POC": ((truth.hidden > 0.1) & ~flags.absent).any(),
        "DEF": scene.deformation > 0,
        "MB": scene.blur * steps.max(initial=0) >= 3,
        "CM": scene.camera > 0,
        "ROT": scene.rotation != 0,
        "BC": scene.crossings > 0 or (scene.distractors > 0 and scene.likeness >= 0.5),
        "VC": scene.viewpoint != 0,
        "SV": _halves_or_doubles(areas),
        "FOC": np.any(flags.occluded),
        "FM": (fast & whole[1:] & whole[:-1]).any(),
        "OV": np.any(flags.out_of_view),
        "LR": (areas < 1000).any(),
        "ARC": _halves_or_doubles(aspects),
    }
    return frozenset(name for name, true in applies.items() if true)


def _halves_or_doubles(values: Floats) -> bool:
    return bool((np.abs(np.log2(values / values[:1])) > 1).any())
