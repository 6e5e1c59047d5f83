"""Inputs of any size for command_speed.py. They are links to a few small files, and so are cheap to build.

Nothing heavy is imported here: a child process inherits its parent's peak memory, which would spoil the measurement.
"""

import io
import math
import random
import zipfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT = 96, 64
VARIANTS = 7  # different files of each kind
LINKS = 10_000  # to one file; file systems have limits


def built_once(build: Callable[..., None]) -> Callable[..., Path]:
    """`build(folder, *sizes)` becomes `(scratch, *sizes) -> folder`."""

    @cache
    @wraps(build)
    def folder_of(scratch: Path, *sizes: object) -> Path:
        folder = scratch / "-".join(map(str, [build.__name__, *sizes]))
        folder.mkdir()
        build(folder, *sizes)
        return folder

    return folder_of


def _jpeg() -> bytes:
    data = io.BytesIO()
    Image.radial_gradient("L").resize((WIDTH, HEIGHT)).convert("RGB").save(data, "JPEG")
    return data.getvalue()


def _link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@built_once
def frames(folder: Path, length: int) -> None:
    for index in range(length):
        path = folder / f"{index + 1:08d}.jpg"
        if index % LINKS:
            path.hardlink_to(folder / f"{index - index % LINKS + 1:08d}.jpg")
        else:
            path.write_bytes(_jpeg())


@built_once
def texts(folder: Path, length: int) -> None:
    """Labels, and results that lose the target about three times in 2,500 frames, as on LaSOT."""
    numbers = random.Random(0)
    path = [(36 + 30 * math.sin(frame / 40), 22 + 18 * math.cos(frame / 55)) for frame in range(length)]
    (folder / "truth").write_text("".join(f"{x:.0f},{y:.0f},20,16\n" for x, y in path))
    (folder / "first").write_text("36,40,20,16\n")
    (folder / "hidden").write_text(",".join(str(int(frame % 900 > 880)) for frame in range(length)))
    (folder / "zeros").write_text("0\n" * length)
    (folder / "times").write_text("0.0125\n" * length)
    for variant in range(VARIANTS):
        rows = (
            f"{x + numbers.gauss(40 * (frame % 800 > 750 - 40 * variant), 1 + variant / 3):.2f},{y:.2f},20.5,15.5\n"
            for frame, (x, y) in enumerate(path)
        )
        (folder / f"result{variant}").write_text("".join(rows))


def _lasot_names(count: int) -> list[str]:
    return [f"kind{index // 4}-{index % 4 + 1}" for index in range(count)]


@built_once
def lasot(root: Path, split: str, count: int, length: int) -> None:
    """With attribute flags, and a category for every four sequences."""
    shared, names, numbers = texts(root.parent, length), _lasot_names(count), random.Random(0)
    (root / f"{split}ing_set.txt").write_text("\n".join(names))
    for part in ("att", "absent"):
        (root / "annos" / part).mkdir(parents=True)
    for name in names:
        home = root / name.partition("-")[0] / name
        _link(home / "img", frames(root.parent, length))
        for file, source in (("groundtruth", "truth"), ("full_occlusion", "hidden"), ("out_of_view", "zeros")):
            _link(home / f"{file}.txt", shared / source)
        (root / "annos" / "att" / f"{name}.txt").write_text(",".join(numbers.choices("001", k=14)))


@built_once
def lasot_results(root: Path, count: int, length: int, trackers: int) -> None:
    shared, numbers = texts(root.parent, length), random.Random(0)
    for tracker in range(trackers):
        for name in _lasot_names(count):
            _link(root / f"tracker{tracker}" / f"{name}.txt", shared / f"result{numbers.randrange(VARIANTS)}")


def _got10k_names(split: str, count: int) -> list[str]:
    return [f"GOT-10k_{split.capitalize()}_{number:06d}" for number in range(1, count + 1)]


@built_once
def got10k(root: Path, split: str, count: int, length: int) -> None:
    names, home = _got10k_names(split, count), root / "sequence"
    home.mkdir()
    for frame in frames(root.parent, length).iterdir():
        _link(home / frame.name, frame)
    _link(home / "groundtruth.txt", texts(root.parent, length) / ("first" if split == "test" else "truth"))
    for name in names:
        _link(root / split / name, home)
    (root / split / "list.txt").write_text("\n".join(names))


@built_once
def got10k_results(root: Path, count: int, length: int) -> None:
    shared = texts(root.parent, length)
    for name in _got10k_names("test", count):
        _link(root / name / f"{name}_001.txt", shared / "result0")
        _link(root / name / f"{name}_time.txt", shared / "times")


@built_once
def trackingnet_train(root: Path, count: int) -> None:
    with zipfile.ZipFile(root / "frames", "w") as archive:
        for index in range(10):
            archive.writestr(f"{index}.jpg", _jpeg())
    for index in range(count):
        chunk, name = root / f"TRAIN_{index % 12}", f"{index:011d}_0"
        _link(chunk / "anno" / f"{name}.txt", texts(root.parent, 10) / "truth")
        _link(chunk / "zips" / f"{name}.zip", root / "frames")
