"""Writes scenes as a `folder` dataset, for trackers and tools that need files."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.scenes import truth
from evaltrack.dataset_adapters.scenes.render import SceneFrames
from evaltrack.dataset_adapters.scenes.scene import Scene

FORMAT_VERSION = 1
DESCRIPTION = "scene.json"


def save_scenes(scenes: dict[str, Scene], root: Path) -> None:
    """A scene's folder appears whole or not at all. Those that are there already stay, and nothing is replaced."""
    wanted = {root / name: scene for name, scene in scenes.items() if not _is_saved(root / name, scene)}
    root.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(4) as pool:  # compression, which is most of the work, releases the interpreter
        list(pool.map(_save, wanted, wanted.values()))


def _description(scene: Scene) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, **asdict(scene), "seed": str(scene.seed)}, indent=1).encode()


def _is_saved(folder: Path, scene: Scene) -> bool:
    if not folder.exists():
        return False
    if not (folder / DESCRIPTION).is_file() or (folder / DESCRIPTION).read_bytes() != _description(scene):
        raise InputError(f"{folder} exists, and is not this probe's scene. Give --save-scenes another folder.")
    return True


def _save(folder: Path, scene: Scene) -> None:
    labels, measured = truth.labels(scene), truth.measure(scene)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=folder.parent) as temporary:
        scratch = Path(temporary, folder.name)
        scratch.mkdir()
        for number, frame in enumerate(SceneFrames(scene), 1):
            _, png = cv2.imencode(".png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            (scratch / f"{number:08d}.png").write_bytes(png.tobytes())
        np.savetxt(scratch / "groundtruth.txt", np.where(labels.absent[:, None], 0, labels.boxes), "%.10g", ",")
        table = np.column_stack([labels.boxes, measured.hidden, measured.outside])
        np.savetxt(scratch / "truth.csv", table, "%.10g", ",", header="x,y,w,h,hidden,outside", comments="")
        (scratch / DESCRIPTION).write_bytes(_description(scene))
        scratch.rename(folder)
