"""Success and precision plots, and the overall scores with their intervals."""

import math

import numpy as np
from matplotlib.axes import Axes

from evaltrack.analysis.bootstrap import Estimates
from evaltrack.reporting.style import GREY, LINE, Cast, Plot, label_rows, panels, text_width

# Title, x axis and y axis
CURVES = {
    "success": ("Success", "Overlap threshold", "Success rate (%)"),
    "norm_precision": ("Normalized precision", "Normalized location error threshold", "Normalized precision (%)"),
    "precision": ("Precision", "Location error threshold (pixels)", "Precision (%)"),
}
MOST_INSIDE = 6  # a longer legend goes beside the plot
LEGEND_ROWS = 16


def metric_of_curve(cast: Cast, curve: str) -> int:
    """The index of the metric that ranks trackers on a curve."""
    return 0 if curve == "success" else [metric.curve for metric in cast.evaluation.metrics].index(curve)


def draw_curves(axes: Axes, cast: Cast, curve: str, rows: list[int], members: np.ndarray | slice, width: float) -> None:
    thresholds = cast.evaluation.protocol.thresholds(curve)
    for row in reversed(rows):
        values = cast.evaluation.trackers[row].mean_curve(curve, members)
        axes.plot(thresholds, values * 100, linewidth=width, clip_on=False, **cast.looks[row].line)
    axes.set(xlim=(0, thresholds[-1]), ylim=(0, 100))


def curve_plot(cast: Cast, curve: str) -> Plot:
    evaluation, index = cast.evaluation, metric_of_curve(cast, curve)
    title, x_label, y_label = CURVES[curve]
    scores, metric = evaluation.overall.scores.value[:, index], evaluation.metrics[index].label
    order = np.argsort(-scores, kind="stable").tolist()
    handles = cast.handles(order)
    for handle, row in zip(handles, order, strict=True):
        handle.set_label(f"[{'–' if np.isnan(scores[row]) else format(scores[row] * 100, '.1f')}] {cast.labels[row]}")

    entry = text_width([str(handle.get_label()) for handle in handles]) + 0.55
    inside = len(order) <= MOST_INSIDE and entry < 2.2
    columns = math.ceil(len(order) / LEGEND_ROWS)
    figure, (axes,) = panels(evaluation.title, 1, (3.0, 2.7), right=0.15 if inside else entry * columns + 0.2)
    draw_curves(axes, cast, curve, order, slice(None), 1.5 if inside else 1.0)
    axes.set(title=f"{title} [{metric}]", xlabel=x_label, ylabel=y_label)
    axes.grid()
    if inside:
        axes.legend(handles=handles, loc="best", frameon=True, edgecolor="none", framealpha=0.85)
    else:
        axes.legend(handles=handles, loc="center left", bbox_to_anchor=(1.03, 0.5), ncols=columns, columnspacing=1)
    return Plot(curve, f"{title} plot. The legend gives {metric}.", figure)


def draw_intervals(
    axes: Axes, estimates: Estimates, select: tuple, colours: list[str], filled: np.ndarray, shift: float = 0
) -> None:
    """One row for each of the estimates that `select` picks, in points."""
    value, low, high = (array[select] * 100 for array in (estimates.value, estimates.low, estimates.high))
    heights = np.arange(len(value)) + shift
    axes.hlines(heights, low, high, colors=colours, linewidth=1.3)
    faces = [colour if full else "white" for colour, full in zip(colours, filled, strict=True)]
    axes.scatter(value, heights, s=18, facecolors=faces, edgecolors=colours, linewidths=1.1, zorder=3)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(True, axis="x")


def intervals_plot(cast: Cast) -> Plot:
    evaluation, order = cast.evaluation, cast.evaluation.ranking
    labels, colours = [cast.labels[row] for row in order], [cast.looks[row].colour for row in order]
    overall, metric, baseline = evaluation.overall, evaluation.metrics[0].label, cast.labels[evaluation.baseline]
    figure, axes = panels(
        evaluation.title,
        2 if evaluation.challengers else 1,
        (2.8, len(order) * (LINE if len(order) > 8 else 0.25) + 0.1),
        columns=2,
        left=text_width(labels) + 0.2,
        gaps=(0.3, 0),
    )
    draw_intervals(axes[0], overall.scores, (order, 0), colours, np.ones(len(order), dtype=bool))
    axes[0].set(title=metric, xlabel="Percent, with 95% interval")
    label_rows(axes[0], labels)
    caption = f"{metric} with 95% intervals."
    if evaluation.challengers:
        axes[1].axvline(0, color=GREY, linewidth=0.7)
        draw_intervals(axes[1], overall.differences, (order, 0), colours, overall.differences.significant[order, 0])
        axes[1].set(title=f"Difference from {baseline}", xlabel="Points, with paired 95% interval")
        label_rows(axes[1], labels, shown=False)
        caption += " Judge a gain by the paired interval on the right: a hollow mark cannot be told from noise."
    return Plot("intervals", caption, figure)
