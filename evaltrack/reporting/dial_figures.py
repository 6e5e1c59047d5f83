"""A probe's figures: score against level, paired differences, and what each level looks like."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from evaltrack.analysis.bootstrap import Estimates
from evaltrack.core.boxes import has_area
from evaltrack.dataset_adapters.scenes.dials import Dial
from evaltrack.dataset_adapters.sequence import Sequence
from evaltrack.reporting import cells
from evaltrack.reporting.dial_tables import probe_title
from evaltrack.reporting.style import GREY, Cast, Plot, panels

COLUMNS = 4
_HALF_MARK = {"marker": "v", "markersize": 6, "linestyle": "", "clip_on": False}
_HIDDEN = "#ff3b30"


def dial_curves_plot(cast: Cast) -> Plot:
    evaluation, metric = cast.evaluation, cast.evaluation.metrics[0].label
    legend = [*cast.handles(cast.featured), Line2D([], [], color=GREY, label="half the score lost", **_HALF_MARK)]  # type: ignore[arg-type]
    figure, axes = _dial_panels(cast, legend, f"{metric} (%)", (0, 100))
    for panel, own in zip(axes, evaluation.dials, strict=True):
        for row in cast.featured:
            _draw_curve(panel, cast, own.dial, own.scores, row)
            if np.isfinite(level := own.half_levels.value[row]):
                colour = cast.looks[row].colour
                panel.plot([level, level], [0, own.scores.value[row, 0] * 50], ":", color=colour, linewidth=0.8)
                panel.plot([level], [3.5], color=colour, **_HALF_MARK)  # type: ignore[arg-type]
    caption = f"{metric} as one difficulty rises in the same scenes, with 95% intervals.{cast.featured_note}"
    return Plot("dial_curves", " ".join([caption, *cells.tracker_notes([evaluation])]), figure)


def dial_differences_plot(cast: Cast) -> Plot | None:
    evaluation = cast.evaluation
    rows, baseline = [row for row in cast.featured if row != evaluation.baseline], cast.labels[evaluation.baseline]
    if not rows:
        return None
    ends = [end[rows] for own in evaluation.dials for end in (own.differences.low, own.differences.high)]
    ends += [own.differences.value[rows] for own in evaluation.dials]
    reach = 105 * np.nanmax(np.abs(np.hstack(ends)), initial=0.05)
    figure, axes = _dial_panels(cast, cast.handles(rows), f"Δ{evaluation.metrics[0].label} (points)", (-reach, reach))
    for panel, own in zip(axes, evaluation.dials, strict=True):
        panel.axhline(0, color=GREY, linewidth=0.7)
        for row in rows:
            _draw_curve(panel, cast, own.dial, own.differences, row)
    caption = (
        f"Differences from {baseline} on the same scenes, with paired 95% intervals. Judge a gain by these. "
        f"One in twenty of the levels with no real difference looks real by chance.{cast.featured_note}"
    )
    return Plot("dial_differences", caption, figure)


def _dial_panels(
    cast: Cast, legend: list[Line2D], label: str, limits: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    dials = [own.dial for own in cast.evaluation.dials]
    title = probe_title(cast.evaluation)
    figure, axes = panels(title, len(dials), (2.0, 1.6), columns=COLUMNS, left=0.6, gaps=(0.25, 0.72), legend=legend)
    for place, (panel, dial) in enumerate(zip(axes, dials, strict=True)):
        margin = 0.03 * (dial.levels[-1] - dial.levels[0])
        panel.set(title=dial.title, xlabel=dial.unit.capitalize(), ylabel=label * (place % COLUMNS == 0), ylim=limits)
        panel.set_xlim(dial.levels[0] - margin, dial.levels[-1] + margin)
        if np.diff(dial.levels).min() > 3 * margin:  # room for their labels
            panel.set_xticks(dial.levels, [f"{level:g}" for level in dial.levels])
        panel.tick_params(labelleft=place % COLUMNS == 0)
        panel.grid()
    return figure, axes


def _draw_curve(axes: Axes, cast: Cast, dial: Dial, estimates: Estimates, row: int) -> None:
    look = cast.looks[row]
    low, high = estimates.low[row] * 100, estimates.high[row] * 100
    axes.fill_between(dial.levels, low, high, color=look.colour, alpha=0.16, linewidth=0)
    axes.plot(dial.levels, estimates.value[row] * 100, marker="o", markersize=3, clip_on=False, **look.line)


def examples_plot(cast: Cast, dial: Dial) -> Plot | None:
    """The first scene that has every level."""
    sequences = {sequence.name: sequence for sequence in cast.evaluation.dataset.sequences}
    scenes = ([dial.sequence(number, level) for level in dial.levels] for number in range(len(sequences)))
    names = next((names for names in scenes if sequences.keys() >= set(names)), None)
    if names is None:
        return None
    title = f"A synthetic scene at frame {dial.moment + 1}. Dots: the box's centre in every frame, red while hidden."
    figure, axes = panels(
        title, len(names), (1.8, 1.2), columns=5, left=0.05, right=0.05, bottom=0.05, gaps=(0.05, 0.3)
    )
    for panel, level, name in zip(axes, dial.levels, names, strict=True):
        _draw_example(panel, sequences[name], dial.moment)
        panel.set_title(f"{dial.name} {level:g}")
    return Plot(f"examples_{dial.name}", f"{dial.title}. {dial.summary}", figure, has_photos=True)


def _draw_example(axes: Axes, sequence: Sequence, moment: int) -> None:
    assert sequence.frames is not None
    image, boxes = sequence.frames[moment], sequence.labels.boxes
    height, width = image.shape[:2]
    axes.imshow(image, extent=(0, width, height, 0), interpolation="none")
    inside = has_area(boxes)
    x, y = (boxes[inside, :2] + boxes[inside, 2:] / 2).T
    axes.scatter(x, y, s=1.2, c=np.where(sequence.labels.absent[inside], _HIDDEN, "white").tolist(), linewidths=0)
    if inside[moment]:
        left, top, *size = boxes[moment]
        axes.add_patch(Rectangle((left, top), size[0], size[1], fill=False, color="white", linewidth=0.6))
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
