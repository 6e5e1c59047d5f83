"""What all figures share: the look, each tracker's colour, and a layout in inches.

Matplotlib's own layout engines draw a figure twice to measure it, which would double the time that a report takes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from evaltrack.analysis.evaluation import Evaluation
from evaltrack.reporting.cells import tracker_names
from evaltrack.reporting.table import printable

FONT_SIZE = 8
LINE = 0.165  # inches from one line of a legend to the next
MOST_FEATURED = 6  # trackers in a figure where more would hide each other
GREY = "#555555"

RC: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 0.5,
    "axes.titley": 1.0,  # spares the search for a free place
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.hinting": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}

# Colour-blind-safe: six of Okabe and Ito's, three of Paul Tol's and a grey. Later rounds change shade and dash.
_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
    "#777777",
)
_SHADES = (0.0, -0.35, 0.3)
_DASHES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Look:
    colour: str
    dash: str

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dash}


def featured(evaluation: Evaluation) -> list[int]:
    """The baseline and the best others."""
    best = [row for row in evaluation.ranking if row != evaluation.baseline][: MOST_FEATURED - 1]
    return sorted([evaluation.baseline, *best])


def assign_looks(evaluations: list[Evaluation]) -> dict[str, Look]:
    """One look for each name, across datasets. The featured trackers come first, to get the most distinct colours."""
    names = [own.names[row] for own in evaluations for row in featured(own)]
    names += [name for own in evaluations for name in own.names]
    looks = {}
    for index, name in enumerate(dict.fromkeys(names)):
        round_, place = divmod(index, len(_COLOURS))
        shade, rgb = _SHADES[round_ % len(_SHADES)], np.array(to_rgb(_COLOURS[place]))
        red, green, blue = rgb + shade * (1 - rgb if shade > 0 else rgb)
        looks[name] = Look(to_hex((red, green, blue)), _DASHES[round_ % len(_DASHES)])
    return looks


@dataclass(frozen=True)
class Plot:
    name: str  # the stem of its files
    caption: str
    figure: Figure
    has_photos: bool = False


class Cast:
    """An evaluation's trackers as figures show them."""

    def __init__(self, evaluation: Evaluation, looks: dict[str, Look]) -> None:
        self.evaluation = evaluation
        names = tracker_names(evaluation)
        short = [shorten(name) for name in names]
        self.labels = short if len(set(short)) == len(short) else [shorten(name, 200) for name in names]
        self.looks = [looks[name] for name in evaluation.names]
        self.featured = featured(evaluation)
        self.featured_note = ""
        if len(self.featured) < len(self.labels):
            self.featured_note = f" Shown: the baseline and the best {len(self.featured) - 1} of the other trackers."

    def handles(self, rows: list[int]) -> list[Line2D]:
        return [Line2D([], [], label=self.labels[row], **self.looks[row].line) for row in rows]


def ink_on(colour: str) -> str:
    return "black" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) > 0.55 else "white"


def shorten(text: str, most: int = 36) -> str:
    """Names of runs tend to differ at their ends, so the middle goes."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def text_width(texts: list[str]) -> float:
    """The widest, in inches."""
    font = FontProperties(size=FONT_SIZE)
    return max((text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts), default=0) / 72


def panels(
    title: str,
    count: int,
    size: tuple[float, float],
    *,
    columns: int = 1,
    left: float = 0.55,
    right: float = 0.15,
    top: float = 0.25,
    bottom: float = 0.45,
    gaps: tuple[float, float] = (0.2, 0.4),
    legend: list[Any] | None = None,
    polar: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A grid of `count` panels of one `size`, with any `legend` above them and the `title` in small print below."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    grid_width = left + columns * size[0] + (columns - 1) * gaps[0] + right
    width = max(grid_width, text_width([title]) * 0.85 + 0.2)
    entries = [text_width([handle.get_label()]) + 0.48 for handle in legend or []]
    legend_columns = len(entries) if sum(entries) <= width else max(1, int(width / max(entries)))
    top += LINE * math.ceil(len(legend) / legend_columns) + 0.08 if legend else 0
    height = top + rows * size[1] + (rows - 1) * gaps[1] + bottom + LINE
    left += (width - grid_width) / 2

    figure = Figure(figsize=(width, height))
    figure.text(0.5, 0.05 / height, title, ha="center", va="bottom", color=GREY, size=FONT_SIZE - 1.5)
    if legend:
        figure.legend(handles=legend, loc="upper center", ncols=legend_columns, columnspacing=1.4)
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (size[0] + gaps[0]), height - top - size[1] - row * (size[1] + gaps[1])
        axes.append(figure.add_axes((x / width, y / height, size[0] / width, size[1] / height), polar=polar))
        if not polar:  # a fixed place spares measuring every tick label
            axes[-1].xaxis.set_label_coords(0.5, -0.26 / size[1])
            axes[-1].yaxis.set_label_coords(-0.33 / size[0], 0.5)
    return figure, axes


def label_rows(axes: Axes, labels: list[str], shown: bool = True) -> None:
    """Make row i lie at height i, counted from the top."""
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks(range(len(labels)) if shown else [], labels if shown else [])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
