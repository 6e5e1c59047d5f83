"""Tables by attribute and by object category."""

import math

import numpy as np

from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.groups import Group
from evaltrack.reporting import cells
from evaltrack.reporting.score_tables import ranks_with_quoted
from evaltrack.reporting.table import Cell, Table, mark_best


def attributes_table(evaluation: Evaluation, metric_index: int = 0) -> Table:
    metric, groups = evaluation.metrics[metric_index], evaluation.attribute_groups
    scored = [
        [Cell(name), *(cells.percent(own.scores[row, metric_index].value) for own in evaluation.attributes)]
        for row, name in enumerate(cells.tracker_names(evaluation))
    ]
    quoted = [row for row in evaluation.quoted if any(metric.key in scores for scores in row.attributes.values())]
    quoted_rows = [
        [
            cells.quoted_name(row),
            *(cells.percent(row.attributes.get(own.key, {}).get(metric.key, math.nan)) for own in groups),
        ]
        for row in quoted
    ]
    ranked = scored + quoted_rows if ranks_with_quoted(evaluation) else scored
    for column in range(1, len(groups) + 1):
        mark_best([row[column] for row in ranked])
    return Table(
        "attributes" if metric_index == 0 else f"attributes_{metric.key}",
        f"{metric.label} by attribute, on {evaluation.title}",
        ["Tracker", *(group.key for group in groups)],
        scored + quoted_rows,
        subheader=["(sequences)", *(str(group.size) for group in groups)],
        notes=_legend(groups)
        + cells.tracker_notes([evaluation])
        + cells.quoted_note(quoted, ranks_with_quoted(evaluation)),
        first_quoted_row=len(scored),
    )


def _legend(groups: list[Group]) -> list[str]:
    notes = []
    if named := [f"{group.key} {group.name}" for group in groups if group.origin != "user"]:
        derived = any(group.origin == "derived" for group in groups)
        notes.append(("Derived from the annotations, not labelled: " if derived else "") + ", ".join(named) + ".")
    if any(group.size < 2 for group in groups):
        notes.append("An attribute with fewer than two sequences has no score.")
    return notes


def attribute_differences_table(evaluation: Evaluation) -> Table | None:
    challengers, names = evaluation.challengers, cells.tracker_names(evaluation)
    rows = [
        [
            Cell(scored.group.label),
            cells.number(scored.group.size),
            cells.with_interval(scored.scores[evaluation.baseline, 0]),
        ]
        + [
            cells.difference(scored.differences[row, 0], evaluation.attribute_p_holm[index, row, 0])
            for row in challengers
        ]
        for index, scored in enumerate(evaluation.attributes)
    ]
    baseline, metric = names[evaluation.baseline], evaluation.metrics[0].label
    table = Table(
        "attribute_differences",
        f"{metric} of {baseline} by attribute and differences from it, with 95% intervals, on {evaluation.title}",
        ["Attribute", "Sequences", baseline, *(f"Δ {names[row]}" for row in challengers)],
        rows,
        notes=[
            "* Significant at 5% after Holm's correction across attributes.",
            *cells.tracker_notes([evaluation]),
        ],
    )
    return table if challengers else None


def effects_table(evaluation: Evaluation, trackers: list[int]) -> Table:
    effects = [evaluation.effects[row] for row in trackers]
    rows = [
        [Cell(group.label), *(cells.difference(kind[index]) for own in effects for kind in (own.raw, own.adjusted))]
        for index, group in enumerate(evaluation.attribute_groups)
    ]
    notes = ["Adjusted: by a linear regression on all the attributes at once. It shows association, not cause."]
    if any(np.isnan(own.adjusted.value).any() for own in effects):
        notes.append("Blank where there are too few sequences, or where other attributes mark the very same ones.")
    return Table(
        "effects",
        f"{evaluation.metrics[0].label} with an attribute minus without it, with 95% intervals, on {evaluation.title}",
        ["Attribute", *["raw", "adjusted"] * len(trackers)],
        rows,
        notes=notes + cells.tracker_notes([evaluation]),
        spans=[("", 1), *((cells.tracker_name(evaluation, row), 2) for row in trackers)],
    )


def categories_table(evaluation: Evaluation) -> Table:
    rows = []
    for scored in sorted(evaluation.categories, key=lambda scored: scored.scores.value[:, 0].mean()):
        scores = [cells.with_interval(scored.scores[row, 0]) for row in range(len(evaluation.trackers))]
        mark_best(scores)
        rows.append([Cell(scored.group.name), cells.number(scored.group.size), *scores])
    return Table(
        "categories",
        f"{evaluation.metrics[0].label} by category, with 95% intervals, on {evaluation.title}",
        ["Category", "Sequences", *cells.tracker_names(evaluation)],
        rows,
        notes=cells.tracker_notes([evaluation]),
    )
