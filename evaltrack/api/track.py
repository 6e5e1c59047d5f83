"""`evaltrack.track` and `evaltrack.render`."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evaltrack.api import footage
from evaltrack.core.boxes import Boxes, Image, has_area
from evaltrack.core.errors import InputError
from evaltrack.core.files import write_text
from evaltrack.core.textfiles import read_boxes
from evaltrack.dataset_adapters.registry import open_dataset
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Sequence
from evaltrack.reporting.overlay import Layer, layers_for
from evaltrack.running.folder import format_boxes
from evaltrack.running.progress import progress_bar
from evaltrack.running.seeding import seed_everything
from evaltrack.scoring.results import TrackerResults
from evaltrack.scoring.rows import ResultsArgument, find_trackers
from evaltrack.trackers.base import Tracker
from evaltrack.trackers.plugins import blamed_on
from evaltrack.trackers.selection import Parameters, select
from evaltrack.trackers.wrappers import as_numbers

log = logging.getLogger("evaltrack")

PathLike = str | os.PathLike[str]

OUT = Path("results/videos")
LEAST_INSIDE = 0.1  # share of the first box that must lie in the frame


@dataclass(frozen=True)
class Tracked:
    table: pd.DataFrame  # x, y, w, h and confidence, for each frame
    boxes: Path
    video: Path | None  # None without the `video` extra


def track(
    video: PathLike,
    tracker: Any,
    box: str | ArrayLike,
    *,
    out: str | Path = OUT,
    weights: str | Path | None = None,
    set: Parameters | None = None,
    fps: float | None = None,
    device: str = "auto",
    precision: str = "fp32",
    seed: int = 0,
    overwrite: bool = False,
) -> Tracked:
    """Follow the object in `box` through a video or a folder of frames. The boxes are saved before any is drawn."""
    source, first_box = Path(video).expanduser(), _parse_box(box)
    footage.check_rate(fps)
    frames = footage.open_footage(source)
    _check_box(first_box, frames)
    with redirect_stdout(sys.stderr):  # what a plug-in prints must not get among the paths
        [spec] = select([tracker], weights, [], set)
    movie = footage.video_path(out, f"{_stem(source)}-{spec.name}")
    text, confidences = movie.with_suffix(".txt"), movie.with_name(f"{movie.stem}_confidence.txt")
    footage.reserve([movie, text, confidences], [frames], overwrite)
    if spec.weights and spec.weights.notice:
        log.warning(spec.weights.notice)
    if not (drawing := footage.can_write_video()):
        log.warning(f"{footage.NEEDS_EXTRA}. Only the boxes are written; `evaltrack render --video` draws them later.")

    seed_everything(seed, "track")
    with redirect_stdout(sys.stderr):
        built = spec.build(device=device, precision=precision, seed=seed)
        rows = _collect(_follow(built, spec.name, frames, first_box), frames, movie)
    for stale in movie, confidences:  # they would pass for those of the new boxes
        stale.unlink(missing_ok=True)
    write_text(text, format_boxes(rows[:, :4]))
    if not np.isnan(rows[:, 4]).all():
        write_text(confidences, "".join(f"{value:.6g}\n" for value in rows[:, 4]))
    if drawing:
        log.info("The boxes are saved. Drawing the video.")
        footage.write_video(frames, layers_for({spec.name: rows[:, :4]}), movie, fps)
    return Tracked(pd.DataFrame(rows, columns=["x", "y", "w", "h", "confidence"]), text, movie if drawing else None)


def _stem(source: Path) -> str:
    return source.resolve().name if source.is_dir() else source.stem


def _parse_box(box: Any) -> Boxes:
    try:
        numbers = np.array(re.split(r"[,\s]+", box.strip("()[] ")) if isinstance(box, str) else box, float).reshape(4)
    except (TypeError, ValueError):
        raise InputError(f"--box {box} should be four numbers: left,top,width,height, such as 120,80,40,60.") from None
    if not (has_area(numbers) and numbers[2:].min() >= 1):
        raise InputError(f"--box {box} needs finite numbers, and a width and a height of one pixel or more.")
    return numbers


def _check_box(box: Boxes, frames: Frames) -> None:
    first = next(iter(frames), None)
    if first is None:
        raise InputError(f"{frames} has no frame that can be read. Restore it, or convert it to H.264 in MP4.")
    size = first.shape[1::-1]
    inside = (((box[:2] + box[2:]).clip(0, size) - box[:2].clip(0, size)) / box[2:]).prod()
    frame = f"the first frame, which is {size[0]} wide and {size[1]} high. --box is left,top,width,height in pixels."
    if inside < LEAST_INSIDE:
        raise InputError(f"The box lies {'mostly ' if inside else ''}outside {frame}")
    if inside < 0.99:
        log.warning(f"The box crosses the edge of {frame}")


def _follow(tracker: Tracker, name: str, frames: Iterable[Image], box: Boxes) -> Iterator[list[float]]:
    for number, frame in enumerate(frames, 1):
        with blamed_on(f"{name}, on frame {number},"):
            if number == 1:
                shape, confidence = frame.shape, np.nan
                tracker.init(frame, box.copy())
            elif frame.shape == shape:
                box, confidence = as_numbers(tracker.update(frame))
            else:
                raise InputError(f"Frame {number} of {frames} has another size than the first. Give it one video.")
        yield [*box, confidence]


def _collect(answers: Iterator[list[float]], frames: Frames, movie: Path) -> Boxes:
    rows, expected = [], footage.stated_length(frames)
    try:
        with progress_bar("Tracking", expected, "frames", delay=2) as bar:
            for row in answers:
                rows.append(row)
                bar.update()
    except BaseException:  # Ctrl-C too
        if len(rows) > 1:
            unfinished = movie.with_name(f"{movie.stem}_unfinished.txt")
            write_text(unfinished, format_boxes(np.array(rows)[:, :4]))
            log.warning(f"The boxes of the first {len(rows)} frames are in {unfinished}.")
        raise
    if len(rows) < 0.9 * expected:
        log.warning(f"{frames} states {expected} frames, but only {len(rows)} could be read. It may be damaged.")
    return np.array(rows)


def render(
    results: PathLike | Iterable[PathLike] = (),
    dataset: str | Dataset | None = None,
    *,
    video: PathLike | None = None,
    out: str | Path = OUT,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
    fps: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """A video of each sequence of `dataset`, with the ground truth and `results`, which are given as to `score`.

    Or one of the user's own `video`, and then `results` are files of boxes.
    """
    if not footage.can_write_video():
        raise InputError(footage.NEEDS_EXTRA)
    footage.check_rate(fps)
    arguments = [results] if isinstance(results, str | os.PathLike) else list(results)
    if video is not None and dataset is None and arguments:
        source = Path(video).expanduser()
        frames, path = footage.open_footage(source), footage.video_path(out, f"{_stem(source)}-boxes")
        jobs = [(frames, layers_for(_read_files(arguments)), path)]
    elif video is None and dataset is not None:
        if isinstance(dataset, str):
            dataset = open_dataset(dataset, root=root, split=split, sequences=sequences)
        trackers = find_trackers(arguments, [dataset])[0] if arguments else []
        paths = [footage.video_path(out, f"{dataset.key}-{sequence.name}") for sequence in dataset.sequences]
        if paths[0] in paths[1:]:
            raise InputError(f"There are {len(paths)} sequences. Choose one with --sequences, or give --out a folder.")
        jobs = [(*_scene(each, trackers), path) for each, path in zip(dataset.sequences, paths, strict=True)]
    else:
        raise InputError("Give either --dataset, or --video and at least one file of boxes.")

    footage.reserve([path for *_, path in jobs], [frames for frames, *_ in jobs], overwrite)
    hidden = isinstance(dataset, Dataset) and dataset.labels_hidden  # its truth has one row
    for frames, layers, path in jobs:
        footage.warn_of_lengths(frames, footage.write_video(frames, layers, path, fps), layers[hidden:])
    return [path for *_, path in jobs]


def _read_files(arguments: list[PathLike]) -> dict[str, Boxes]:
    boxes: dict[str, Boxes] = {}
    for given in (given for argument in arguments for given in ResultsArgument.parse(argument)):
        name = given.name or given.path.stem
        if name in boxes:
            raise InputError(f"Two files of boxes would be called {name}. Give each as NAME=PATH.")
        boxes[name] = read_boxes(given.path)
    return boxes


def _scene(sequence: Sequence, trackers: list[TrackerResults]) -> tuple[Frames, list[Layer]]:
    """Of repeated runs, the first is shown."""
    if sequence.frames is None:
        raise InputError(f"{sequence.name} has annotations but no frames. Point --root at the dataset itself.")
    boxes = {}
    for tracker in trackers:
        file = next((run[sequence.name] for run in tracker.runs if sequence.name in run), None)
        if file is None:
            raise InputError(f"{tracker.name} has no results for {sequence.name}. Choose others with --sequences.")
        boxes[tracker.name] = file.read_boxes()
    labels = sequence.labels
    return sequence.frames, layers_for(boxes, np.where(labels.visible[:, None], labels.boxes, np.nan))
