"""A probe's tables."""

import math

from evaltrack.analysis.dials import LEAST_TO_HALVE, DialScores, rounded_level
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.core.wording import count_of
from evaltrack.dataset_adapters.scenes.dials import ProbeDataset
from evaltrack.reporting import cells
from evaltrack.reporting.table import Cell, Table


def probe_title(evaluation: Evaluation) -> str:
    """Goes with every score that is shown."""
    assert isinstance(evaluation.dataset, ProbeDataset)
    fewest, most = (pick(own.scenes for own in evaluation.dials) for pick in (min, max))
    scenes = f"{fewest} to " * (fewest < most) + count_of(most, "synthetic scene")
    return f"{scenes} a level, seed {evaluation.dataset.seed}" + f" ({evaluation.extent})" * bool(evaluation.missing)


def levels_table(evaluation: Evaluation, dials: list[DialScores]) -> Table:
    names, alone = cells.tracker_names(evaluation), len(dials) == 1
    rows = [
        [Cell(own.dial.name if step == 0 else "")] * (not alone)
        + [cells.number(level, "g")]
        + [cells.with_interval(own.scores[row, step]) for row in range(len(names))]
        + [cells.difference(own.differences[row, step], own.p_holm[row, step]) for row in evaluation.challengers]
        for own in dials
        for step, level in enumerate(own.dial.levels)
    ]
    about = [f"{dials[0].dial.title} ({dials[0].dial.unit})"] if alone else ["Dial", "Level"]
    notes = [
        f"Δ: paired difference from {names[evaluation.baseline]}. "
        "*: more than noise, with Holm's correction for every level of every dial."
    ]
    return Table(
        f"levels_{dials[0].dial.name}" if alone else "levels",
        f"{evaluation.metrics[0].label} in percent, with 95% intervals, on {probe_title(evaluation)}",
        [*about, *names, *(f"Δ {names[row]}" for row in evaluation.challengers)],
        rows,
        text_columns=0 if alone else 1,
        notes=notes * bool(evaluation.challengers) + cells.tracker_notes([evaluation]),
    )


def half_scores_table(evaluation: Evaluation) -> Table:
    names, metric = cells.tracker_names(evaluation), evaluation.metrics[0].label
    rows = [
        [Cell(own.dial.name), Cell(own.dial.unit), Cell(f"{own.dial.levels[0]:g} to {own.dial.levels[-1]:g}")]
        + [_half_level(own, row) for row in range(len(names))]
        for own in evaluation.dials
    ]
    notes = ["Read off straight lines between levels. Intervals are widened to levels that were tried; > is past them."]
    if any(math.isnan(level) for own in evaluation.dials if own.scenes for level in own.half_levels.value):
        notes.append(f"Fails from the start: {metric} is under {LEAST_TO_HALVE * 100:.0f} at the first level.")
    return Table(
        "half_scores",
        f"The level at which {metric} halves, with 95% intervals, on {probe_title(evaluation)}",
        ["Dial", "Unit", "Tried", *names],
        rows,
        text_columns=3,
        notes=notes + cells.tracker_notes([evaluation]),
    )


def _half_level(scores: DialScores, row: int) -> Cell:
    half, last = scores.half_levels[row], scores.dial.levels[-1]
    cell = cells.number(rounded_level(half.value), "g") if math.isfinite(half.value) else Cell(scores.half_outcome(row))
    if half.low < last:
        cell.detail = f"[{half.low:g}, {'>' * (half.high > last)}{min(half.high, last):g}]"
    return cell
