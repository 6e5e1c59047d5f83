"""Figures by attribute. Attributes without a score are left out of them."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evaltrack.analysis.bootstrap import ALPHA, Estimates
from evaltrack.analysis.groups import Group
from evaltrack.reporting.score_figures import CURVES, draw_curves, draw_intervals
from evaltrack.reporting.style import FONT_SIZE, GREY, LINE, Cast, Plot, ink_on, label_rows, panels, shorten, text_width


def scored_attributes(cast: Cast) -> list[int]:
    return [index for index, own in enumerate(cast.evaluation.attributes) if not np.isnan(own.scores.value[:, 0]).all()]


def _label(group: Group) -> str:
    return f"{shorten(group.name, 28)} ({'derived, ' * (group.origin == 'derived')}{group.size})"


def radar_plot(cast: Cast, shown: list[int]) -> Plot | None:
    if len(shown) < 3:
        return None
    evaluation, metric = cast.evaluation, cast.evaluation.metrics[0].label
    attributes = [evaluation.attributes[index] for index in shown]
    scores = np.array([own.scores.value[cast.featured, 0] for own in attributes]) * 100
    if np.isnan(scores).all():
        return None
    labels = [_label(own.group) for own in attributes]
    side = text_width(labels) + 0.2
    figure, (axes,) = panels(
        evaluation.title,
        1,
        (3, 3),
        left=side,
        right=side,
        top=0.3,
        bottom=0.35,
        legend=cast.handles(cast.featured),
        polar=True,
    )
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(shown), endpoint=False)
    for row, own in zip(cast.featured, scores.T, strict=True):
        axes.plot(
            np.append(angles, angles[0]), np.append(own, own[0]), marker="o", markersize=2.5, **cast.looks[row].line
        )
    low, high = max(math.floor(np.nanmin(scores) / 10) * 10 - 10, 0), math.floor(np.nanmax(scores) / 10) * 10 + 10
    axes.set_xticks(angles % (2 * np.pi), [""] * len(shown))
    axes.set(ylim=(low, high), xlim=(0, 2 * np.pi))
    rings = range(low + 10, high + 1, 10 if high - low <= 60 else 20)
    axes.set_yticks(rings, [str(ring) for ring in rings], color=GREY, size=FONT_SIZE - 1.5, ha="center", va="center")
    axes.set_rlabel_position(90 - 180 / len(shown))  # type: ignore[attr-defined]
    axes.spines["polar"].set_color("#cccccc")
    for angle, label in zip(angles, labels, strict=True):
        x, y = np.cos(angle), np.sin(angle)
        across = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        axes.text(
            0.5 + 0.52 * x,
            0.5 + (0.55 if across == "center" else 0.53) * y,
            label,
            transform=axes.transAxes,
            ha=across,
            va="center",
        )
    caption = f"{metric} by attribute, with the number of sequences. The centre is {low}.{cast.featured_note}"
    return Plot("attribute_radar", caption, figure)


def heat_map(cast: Cast, shown: list[int]) -> Plot:
    evaluation, order = cast.evaluation, cast.evaluation.ranking
    columns = [evaluation.overall, *(evaluation.attributes[index] for index in shown)]
    scores = np.array([own.scores.value[order, 0] for own in columns]).T * 100
    labels, headings = [cast.labels[row] for row in order], [_label(own.group) for own in columns]
    slant = text_width(headings) * 0.72
    figure, (axes,) = panels(
        evaluation.title,
        1,
        (0.4 * len(columns), 0.22 * len(order)),
        left=text_width(labels) + 0.2,
        right=slant,
        top=slant + 0.25,
        bottom=0.1,
    )
    known = scores[~np.isnan(scores)]
    mesh = axes.pcolormesh(
        np.arange(len(columns)), np.arange(len(order)), scores, cmap="Blues", edgecolors="white", linewidth=0.8
    )
    mesh.set_clim(known.min() - 2, known.max() + 2)
    shades = mesh.to_rgba(scores)
    for (row, column), score in np.ndenumerate(scores):
        if not np.isnan(score):
            ink = ink_on(to_hex(shades[row, column].tolist()))
            axes.text(column, row, f"{score:.1f}", ha="center", va="center", color=ink, size=FONT_SIZE - 0.5)
    label_rows(axes, labels)
    axes.set_xlim(-0.5, len(columns) - 0.5)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(columns)), headings, rotation=45, ha="left", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    return Plot("attribute_heat_map", f"{evaluation.metrics[0].label} by attribute, for every tracker.", figure)


def _mark(label: str, filled: bool, colour: str = GREY) -> Line2D:
    return Line2D(
        [], [], color=colour, marker="o", markersize=4, markerfacecolor=colour if filled else "white", label=label
    )


def _tracker_panels(
    cast: Cast, shown: list[int], rows: list[int], x_label: str, legend: list[Line2D], line: float
) -> tuple[Figure, list[Axes]]:
    labels = [_label(cast.evaluation.attribute_groups[index]) for index in shown]
    columns = len(rows) if len(rows) <= 4 else 3
    width = max(3.0 if len(rows) == 1 else 1.7, text_width([cast.labels[row] for row in rows]) + 0.1)
    figure, axes = panels(
        cast.evaluation.title,
        len(rows),
        (width, line * len(shown) + 0.1),
        columns=columns,
        left=text_width(labels) + 0.2,
        gaps=(0.2, 0.5),
        legend=legend,
    )
    for place, (own, row) in enumerate(zip(axes, rows, strict=True)):
        if place:
            own.sharex(axes[0])
        own.axvline(0, color=GREY, linewidth=0.7)
        own.set_title(cast.labels[row])
        label_rows(own, labels, shown=place % columns == 0)
        for band in range(0, len(shown), 2):
            own.axhspan(band - 0.5, band + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
    middle = (axes[0].get_position().x0 + axes[columns - 1].get_position().x1) / 2
    figure.text(middle, 0.28 / figure.get_figheight(), x_label, ha="center")
    return figure, axes


def differences_plot(cast: Cast, shown: list[int]) -> Plot | None:
    evaluation = cast.evaluation
    rows = [row for row in cast.featured if row != evaluation.baseline]
    if not rows:
        return None
    what = f"{evaluation.metrics[0].label} difference from {cast.labels[evaluation.baseline]}"
    legend = [_mark("significant after Holm's correction", True), _mark("not significant", False)]
    figure, axes = _tracker_panels(cast, shown, rows, f"{what} (points)", legend, LINE)
    differences = Estimates.stack([own.differences for own in evaluation.attributes])
    for own, row in zip(axes, rows, strict=True):
        significant = evaluation.attribute_p_holm[shown, row, 0] <= ALPHA
        draw_intervals(own, differences, (shown, row, 0), [cast.looks[row].colour] * len(shown), significant)
    return Plot("attribute_intervals", f"{what} by attribute, with paired 95% intervals.{cast.featured_note}", figure)


def effects_plot(cast: Cast, shown: list[int]) -> Plot | None:
    evaluation = cast.evaluation
    effects = [evaluation.effects[row] for row in cast.featured]
    shown = [index for index in shown if not all(np.isnan(own.raw.value[index]) for own in effects)]
    if not shown:
        return None
    what = f"{evaluation.metrics[0].label} with the attribute minus without it"
    adjusted = not all(np.isnan(own.adjusted.value).all() for own in effects)
    legend = [_mark("raw", False, "#aaaaaa"), _mark("other attributes held fixed", True)] if adjusted else []
    figure, axes = _tracker_panels(cast, shown, cast.featured, f"{what} (points)", legend, 0.22 if adjusted else LINE)
    everywhere = np.ones(len(shown), dtype=bool)
    for own, row, effect in zip(axes, cast.featured, effects, strict=True):
        colours = [cast.looks[row].colour] * len(shown)
        if adjusted:
            draw_intervals(own, effect.raw, (shown,), ["#aaaaaa"] * len(shown), ~everywhere, -0.18)
            draw_intervals(own, effect.adjusted, (shown,), colours, everywhere, 0.18)
        else:
            draw_intervals(own, effect.raw, (shown,), colours, ~everywhere)
    how = (
        "Attributes come together, so a raw effect may be another's doing; regression holds the others fixed."
        if adjusted
        else "These are raw effects: there are too few sequences to hold the other attributes fixed."
    )
    return Plot("attribute_effects", f"{what}, with 95% intervals. {how}{cast.featured_note}", figure)


def curves_plot(cast: Cast, shown: list[int], curve: str) -> Plot:
    evaluation = cast.evaluation
    columns = math.ceil(len(shown) / math.ceil(len(shown) / 5))  # at most five, in rows as even as can be
    title, x_label, y_label = CURVES[curve]
    groups = [evaluation.attribute_groups[index] for index in shown]
    labels = [_label(group) for group in groups]
    figure, axes = panels(
        evaluation.title,
        len(shown),
        (max(1.45, text_width(labels)), 1.25),
        columns=columns,
        gaps=(0.22, 0.3),
        legend=cast.handles(cast.featured),
    )
    end = evaluation.protocol.thresholds(curve)[-1]
    for place, (own, group, label) in enumerate(zip(axes, groups, labels, strict=True)):
        # Ticks are what makes matplotlib slow, so inner panels get their grid as plain lines.
        own.hlines([25, 50, 75, 100], 0, end, colors="#e4e4e4", linewidth=0.5, zorder=0)
        own.vlines([end / 2, end], 0, 100, colors="#e4e4e4", linewidth=0.5, zorder=0)
        draw_curves(own, cast, curve, cast.featured, group.members, 1.1)
        own.set_title(label, size=FONT_SIZE)
        x_ticks = [0, end / 2, end] if place + columns >= len(axes) else []
        own.set_xticks(x_ticks, [f"{tick:g}" for tick in x_ticks])
        own.set_yticks([] if place % columns else [0, 50, 100])
    figure.supxlabel(x_label, size=FONT_SIZE, y=0.24 / figure.get_figheight())
    figure.supylabel(y_label, size=FONT_SIZE, x=axes[0].get_position().x0 - 0.48 / figure.get_figwidth())
    return Plot(f"attribute_{curve}", f"{title} plots by attribute.{cast.featured_note}", figure)
