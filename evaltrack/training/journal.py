"""A run's folder: the checkpoint to resume from, the CSV log and its curves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure

from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path, write_text

FORMAT_VERSION = 1
CURVES = {
    "loss": "Training loss",
    "iou": "Training IoU",
    "validation_auc": "AUC on held-out videos",
    "validation_accuracy": "Accuracy on held-out videos",
}


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, float]] = field(default_factory=list)


class Journal:
    """`setup` is all that decides the run's outcome. A checkpoint made under another one is never resumed."""

    def __init__(self, folder: Path, setup: dict[str, Any]) -> None:
        self.folder, self.setup = folder, setup
        self.checkpoint = folder / "checkpoint.pt"

    def load(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        with self.reading():
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            newer = saved["format"] > FORMAT_VERSION
            changes = [] if newer else differences(saved["setup"], self.setup)
        if newer:
            raise InputError(f"{self.checkpoint} was written by a newer evaltrack. Upgrade evaltrack to resume it.")
        if changes:
            raise InputError(
                f"{self.checkpoint} is an unfinished run with other settings: {'; '.join(changes)}. "
                "Repeat its command to resume it, choose another --out, or add --overwrite."
            )
        return saved

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(f"{self.checkpoint} is damaged. Add --overwrite to start again.") from error

    def save(self, state: dict[str, Any]) -> None:
        with atomic_path(self.checkpoint) as scratch, scratch.open("wb") as file:
            torch.save({"format": FORMAT_VERSION, "setup": self.setup, **state}, file)

    def write_log(self, rows: list[dict[str, float]]) -> None:
        table = pd.DataFrame(rows)
        write_text(self.folder / "log.csv", table.to_csv(index=False, float_format="%.5g"))
        columns = [column for column in CURVES if column in table]
        figure = Figure(figsize=(4 * len(columns), 3), layout="constrained")
        for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
            points = table[["step", column]].dropna()
            axes.plot(points["step"], points[column], marker="o" if len(points) < 20 else None)
            axes.set(xlabel="Step", title=CURVES[column])
            axes.grid(alpha=0.3)
        with atomic_path(self.folder / "curves.png") as scratch:
            figure.savefig(scratch, format="png", dpi=110)


def differences(old: Any, new: Any, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        # A setting from a later release changes nothing while it is off. A rate of 0 does: it freezes.
        keys = dict.fromkeys([*old, *(key for key in new if new[key] or name.endswith("rates"))])
        return [line for key in keys for line in differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))]
    return [] if old == new else [f"{name} was {old}, now {new}"]
