"""What `evaluate` found, as a data frame, a printed table and JSON."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evaltrack.analysis.bootstrap import Estimate
from evaltrack.core.wording import count_of
from evaltrack.dataset_adapters.pathtracker_videos import BLOCK, Condition
from evaltrack.pathtracker.statistics import SHUFFLES
from evaltrack.reporting.table import BLANK, Cell, Table, as_text

JSON_FORMAT = 1
PUBLISHED = Path(__file__).with_name("published.csv")


@dataclass(frozen=True)
class Row:
    model: str
    origin: str  # how it was trained
    scores: dict[int, Estimate]  # by the number of distractors
    position_supervision: bool = False
    batch_dependent: bool = False


@dataclass(frozen=True)
class Results:
    condition: Condition  # its number of distractors is the first of several
    videos: int
    split: str
    seed: int
    rows: list[Row]  # the shortcut's is the last

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each model and number of distractors. Accuracies are fractions."""
        return pd.DataFrame(
            {"model": row.model, "origin": row.origin, **score} for row in self.rows for score in _records(row)
        )

    @property
    def published(self) -> pd.DataFrame:
        """The paper's accuracies at this length, always for the original task at speed 1."""
        table = pd.read_csv(PUBLISHED).melt(["model", "frames"], var_name="distractors", value_name="accuracy")
        table = table.assign(distractors=table["distractors"].astype(int), accuracy=table["accuracy"] / 100)
        return table[table["frames"] == self.condition.frames].drop(columns="frames").reset_index(drop=True)

    def as_json(self) -> dict[str, Any]:
        settings = {name: value for name, value in asdict(self.condition).items() if name != "distractors"}
        models = [
            {
                "name": row.model,
                "origin": row.origin,
                "position_supervision": row.position_supervision,
                "batch": BLOCK if row.batch_dependent else None,
                "scores": _records(row),
            }
            for row in self.rows
        ]
        sample = {"videos": self.videos, "split": self.split, "seed": self.seed}
        quoted = self.published.to_dict("records")
        return {"format": JSON_FORMAT, **settings, **sample, "models": models, "published": quoted}

    def __str__(self) -> str:
        counts, condition = list(self.rows[0].scores), self.condition
        rows = [
            [Cell(row.model), Cell(row.origin + " †" * row.position_supervision)]
            + [cell for score in row.scores.values() for cell in _cells(score)]
            for row in self.rows
        ]
        origin = "published" if condition.speed == 1 and not condition.strict else "published, original task"
        for name, quoted in self.published.groupby("model", sort=False):
            texts = {count: f"{100 * value:.0f}  " for count, value in quoted[["distractors", "accuracy"]].to_numpy()}
            cells = [Cell(text) for count in counts for text in (texts.get(count, BLANK), "")]
            rows.append([Cell(str(name)), Cell(origin), *cells])
        caption = (
            f"PathTracker{', strict mode' * condition.strict}: {condition.frames} frames at speed {condition.speed:g}, "
            f"{count_of(self.videos, f'{self.split} video')} a column, seed {self.seed}"
        )
        header = ["Model", "Origin", *["Accuracy", "p"] * len(counts)]
        spans = [("", 2), *((count_of(count, "distractor"), 2) for count in counts)]
        return as_text(Table("pathtracker", caption, header, rows, 2, self._notes(), spans))

    def _notes(self) -> list[str]:
        notes = [f"Percent, with 95% intervals. p: against chance, from {SHUFFLES:,} shuffles of the labels."]
        if any(row.position_supervision for row in self.rows):
            notes.append("† Trained with the target's place in every frame. The paper's models had only the label.")
        if any(row.batch_dependent for row in self.rows):
            notes.append(f"A circuit with batch norm answers for {BLOCK} videos at once, and they affect each other.")
        if self.published.empty:
            return [*notes, "The paper has figures for 32 and 64 frames only."]
        return [*notes, "Published: Linsley et al. 2021, read off their chart to about one point; not measured here."]


def _records(row: Row) -> list[dict[str, Any]]:
    return [
        {"distractors": count, "accuracy": score.value, "low": score.low, "high": score.high, "p": score.p}
        for count, score in row.scores.items()
    ]


def _cells(score: Estimate) -> list[Cell]:
    interval = f"[{100 * score.low:.1f}, {100 * score.high:.1f}]"
    return [Cell(f"{100 * score.value:.1f}", interval), Cell("<0.001" if score.p < 0.001 else f"{score.p:.3f}")]
