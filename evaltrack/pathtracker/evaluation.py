"""Puts models to the task."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from evaltrack.core.boxes import Flags
from evaltrack.core.errors import InputError, unknown
from evaltrack.dataset_adapters.pathtracker_videos import BLOCK, Condition, Videos, generate
from evaltrack.pathtracker import sort
from evaltrack.pathtracker.attention import attention_panels
from evaltrack.pathtracker.export import check_destination, write_gif
from evaltrack.pathtracker.networks import Network, Recurrent, needs_whole_batch, predict
from evaltrack.pathtracker.recipes import CIRCUITS, NETWORKS
from evaltrack.pathtracker.results import Results, Row
from evaltrack.pathtracker.statistics import Shortcut, accuracy
from evaltrack.pathtracker.storage import SHIPPED, load_network
from evaltrack.trackers.devices import choose_device

SHOWN_VIDEOS = 2  # one of each label


@dataclass(frozen=True)
class Model:
    name: str
    origin: str
    network: Network | None = None  # SORT has none
    position_supervision: bool = False

    @property
    def batch_dependent(self) -> bool:
        return self.network is not None and needs_whole_batch(self.network)

    def answers(self, block: Videos, count: int) -> Flags:
        """For the first `count` videos of a whole block."""
        pixels = (block if self.batch_dependent else block[:count]).render()
        if self.network is None:
            return sort.predict(pixels)
        return predict(self.network, torch.from_numpy(pixels)).numpy()[:count]


def evaluate(
    model: str | Path | Iterable[str | Path] = "int",
    *,
    frames: int = 32,
    videos: int = 2000,
    distractors: int | Iterable[int] = (1, 14, 25),
    speed: float = 1.0,
    strict: bool = False,
    split: str = "test",
    seed: int = 0,
    attention: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Results:
    """Score models on new videos. A model is `int` (the shipped one), `sort`, a weights file, or `NAME=FILE`."""
    conditions = [Condition(frames, count, speed, strict) for count in several(distractors, "--distractors")]
    for condition in conditions:
        next(generate(condition, videos, split, seed))  # refuses wrong input before any long work
    specs = [model] if isinstance(model, str | Path) else list(model)
    models = [_open(str(spec), choose_device(device)) for spec in specs]
    if attention is not None:
        shown = next((each for each in conditions if each.distractors == 14), conditions[0])
        _draw_attention(models, next(generate(shown, SHOWN_VIDEOS, split, seed)), Path(attention), overwrite)

    shortcut = Shortcut.fit(conditions[0], seed)
    rows = [Row(each.name, each.origin, {}, each.position_supervision, each.batch_dependent) for each in models]
    rows.append(Row("marker distance", "shortcut, sees no motion", {}))
    starts = range(0, videos, BLOCK)
    with tqdm(total=videos * len(conditions), unit="video", leave=False, disable=not sys.stderr.isatty()) as bar:
        for condition in conditions:
            columns = []
            for start, block in zip(starts, generate(condition, len(starts) * BLOCK, split, seed), strict=True):
                wanted = block[: videos - start]
                answers = [each.answers(block, len(wanted)) for each in models]
                columns.append(np.stack([wanted.labels, *answers, shortcut.answers(wanted)]))
                bar.update(len(wanted))
            labels, *answers = np.hstack(columns)
            for row, own in zip(rows, answers, strict=True):
                row.scores[condition.distractors] = accuracy(own, labels, seed)
    return Results(conditions[0], videos, split, seed, rows)


def several(numbers: int | Iterable[int], option: str) -> list[int]:
    given = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    if not given or not all(isinstance(each, Integral) for each in given):
        raise InputError(f"{option} takes one whole number or several, not {numbers!r}.")
    return list(dict.fromkeys(map(int, given)))


def _open(spec: str, device: torch.device) -> Model:
    if spec == "sort":
        return Model("sort", "no training")
    name, _, file = spec.partition("=")
    if name not in NETWORKS:
        name, file = "", spec
        if not (Path(file).suffix or Path(file).expanduser().is_file()):
            raise unknown("PathTracker model", spec, [*NETWORKS, "sort"], "A weights file will also do.")
    elif not file and spec != "int":
        raise InputError(
            f"No weights were given for {name}. Run `evaltrack pathtracker train --model {name} --out FILE`, "
            "then give --model FILE."
        )
    path = Path(file).expanduser() if file else SHIPPED
    network, record = load_network(path, name)
    origin = f"{path.name if file else 'shipped'}, {_training_summary(record)}"
    return Model(network.architecture.model, origin, network.to(device), bool(record.get("position_supervision")))


def _training_summary(record: dict[str, Any]) -> str:
    marks = {"changes": "modified", "parent": "continued", "unfinished": "unfinished"}
    words = [f"{record.get('preset')} preset", *(word for key, word in marks.items() if record.get(key))]
    return ", ".join([*words, f"{record.get('steps')} steps"])


def _draw_attention(models: list[Model], videos: Videos, path: Path, overwrite: bool) -> None:
    for model in models:
        if isinstance(model.network, Recurrent) and model.name in CIRCUITS:
            panels, titles = attention_panels(model.network, videos)
            write_gif(check_destination(path, overwrite), panels, titles, columns=len(panels) // len(videos))
            return
    raise InputError("--attention needs InT or one of its lesions among the models.")
