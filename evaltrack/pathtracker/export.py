"""Writes videos to files: a NumPy archive to train on, and a GIF to look at."""

import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path
from evaltrack.dataset_adapters import pathtracker_videos
from evaltrack.dataset_adapters.pathtracker_videos import SIZE, ZOOM, Bytes, Condition, Videos, enlarged

FORMAT_VERSION = 1
PREVIEWED = 4
FRAME_MS, PAUSE_MS = 100, 1000  # as people saw the videos
MOST_GIF_FRAMES = 512
TITLE, GAP = 22, 4  # pixels


def generate(
    videos: int = 20_000,
    *,
    out: str | Path | None = None,
    gif: str | Path | None = None,
    frames: int = 32,
    distractors: int = 14,
    speed: float = 1.0,
    strict: bool = False,
    split: str = "test",
    seed: int = 0,
    overwrite: bool = False,
) -> Videos:
    """Make videos, and write them if asked. The result holds their paths and labels; `render()` gives the pixels."""
    condition = Condition(frames, distractors, speed, strict)
    archive, preview = (None if path is None else check_destination(Path(path), overwrite) for path in (out, gif))
    if archive and preview and archive.resolve() == preview.resolve():
        raise InputError("--out and --gif name the same file. Give each its own.")
    made = Videos.join(pathtracker_videos.generate(condition, videos, split, seed))
    if preview:
        shown = made[:PREVIEWED]
        write_gif(preview, list(shown.render()), [answer_title(label) for label in shown.labels], columns=PREVIEWED)
    if archive:
        _write_archive(
            archive, made, json.dumps({"format": FORMAT_VERSION, **asdict(condition), "split": split, "seed": seed})
        )
    return made


def check_destination(path: Path, overwrite: bool) -> Path:
    path = path.expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
    return path


def _write_archive(path: Path, videos: Videos, settings: str) -> None:
    """The pixels go in one video at a time, as all of them may not fit in memory."""
    shape = (len(videos), videos.paths.shape[2], SIZE, SIZE, 3)
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("videos.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for index in range(len(videos)):
                file.write(videos[index : index + 1].render().tobytes())
        for name, values in ("labels", videos.labels), ("paths", videos.paths), ("settings", np.array(settings)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values)


def answer_title(label: bool) -> str:
    return f"Answer: {'yes' if label else 'no'}"


def write_gif(path: Path, panels: list[Bytes], titles: list[str], columns: int) -> None:
    """Plays videos side by side, and pauses on the first and last frame."""
    frames, columns = len(panels[0]), min(columns, len(panels))
    if frames > MOST_GIF_FRAMES:
        raise InputError(f"A GIF can show up to {MOST_GIF_FRAMES} frames, not {frames}.")
    width, height = SIZE * ZOOM + GAP, SIZE * ZOOM + GAP + TITLE
    corners = [(GAP + index % columns * width, index // columns * height) for index in range(len(panels))]
    canvas = Image.new("RGB", (GAP + columns * width, math.ceil(len(panels) / columns) * height), "white")
    for (left, top), title in zip(corners, titles, strict=True):
        ImageDraw.Draw(canvas).text((left, top + 3), title, "black", ImageFont.load_default(14))

    def pictures() -> Iterator[Image.Image]:
        for frame in range(frames):
            for (left, top), panel in zip(corners, panels, strict=True):
                canvas.paste(Image.fromarray(enlarged(panel[frame])), (left, top + TITLE))
            yield canvas.quantize(method=Image.Quantize.FASTOCTREE)

    first, *rest = pictures()
    durations = [PAUSE_MS, *[FRAME_MS] * (frames - 2), PAUSE_MS]
    with atomic_path(path) as scratch:
        first.save(scratch, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
