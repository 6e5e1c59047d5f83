"""Tables of overall scores: for one dataset, across protocols and across datasets."""

import math
from typing import NamedTuple

import numpy as np

from evaltrack.analysis.evaluation import Evaluation, dataset_title
from evaltrack.analysis.outcome import DatasetOutcome
from evaltrack.core.wording import some_of
from evaltrack.reporting import cells
from evaltrack.reporting.table import BLANK, Cell, Table, mark_best
from evaltrack.scoring.engine import Scores
from evaltrack.scoring.protocols import find_protocol


def ranks_with_quoted(evaluation: Evaluation) -> bool:
    return not evaluation.dataset.is_subset and evaluation.protocol.name == "official"


def scores_table(evaluation: Evaluation) -> Table:
    rows = range(len(evaluation.trackers))
    quoted = [row for row in evaluation.quoted if row.scores]
    first = evaluation.metrics[0].label
    columns = {"Tracker": [*map(Cell, cells.tracker_names(evaluation)), *map(cells.quoted_name, quoted)]}
    if any(map(evaluation.weights_label, rows)):
        columns["Weights"] = [Cell(evaluation.weights_label(row) or BLANK) for row in rows]
    text_columns = len(columns)

    for index, metric in enumerate(evaluation.metrics):
        scored = [cells.with_interval(evaluation.overall.scores[row, index]) for row in rows]
        columns[metric.label] = scored + [cells.percent(row.scores.get(metric.key, math.nan)) for row in quoted]
        mark_best(columns[metric.label] if ranks_with_quoted(evaluation) else scored)
    if evaluation.challengers:
        differences = [evaluation.overall.differences[row, 0] for row in rows]
        columns[f"Δ{first}"] = [cells.difference(estimate, style="+.2f") for estimate in differences]
        columns["p"] = [cells.p_value(estimate.p) for estimate in differences]
        columns[f"Δ{first}"][evaluation.baseline], columns["p"][evaluation.baseline] = Cell("base", value=0), Cell("")
    notes = []
    if any(len(scores.results.runs) > 1 for scores in evaluation.trackers):
        columns["Runs"] = [_runs(evaluation, row) for row in rows]
        notes.append(f"Runs: how many are merged; the standard deviation and range of the complete runs' {first}.")
    if not np.isnan(evaluation.speeds).all():
        columns["FPS"] = [cells.number(speed, ",.1f") for speed in evaluation.speeds]
        if batched := [own.name for own in evaluation.trackers if _has_amortised_times(own)]:
            notes.append(f"FPS of {some_of(batched, 8)}: amortised over batches, so not the rate of a single video.")

    return Table(
        "scores",
        f"{evaluation.title}: percent, with 95% intervals",
        list(columns),
        [
            [own[row] if row < len(own) else Cell("") for own in columns.values()]
            for row in range(len(columns["Tracker"]))
        ],
        text_columns,
        notes
        + cells.tracker_notes([evaluation], weights=False)
        + cells.quoted_note(quoted, ranks_with_quoted(evaluation)),
        first_quoted_row=len(rows),
    )


def _has_amortised_times(scores: Scores) -> bool:
    return any(record.largest_batch > 1 for record in scores.results.records)


def _runs(evaluation: Evaluation, row: int) -> Cell:
    cell, runs = cells.number(len(evaluation.trackers[row].results.runs)), evaluation.run_scores[row] * 100
    if len(runs) > 1:
        cell.detail = f"(sd {runs[:, 0].std(ddof=1):.1f}, {runs[:, 0].min():.1f} to {runs[:, 0].max():.1f})"
    return cell


def differences_table(evaluation: Evaluation) -> Table | None:
    rows = []
    for row in evaluation.challengers:
        rows.append([Cell(cells.tracker_name(evaluation, row))])
        for index in range(len(evaluation.metrics)):
            estimate = evaluation.overall.differences[row, index]
            rows[-1] += [cells.difference(estimate, style="+.2f"), cells.p_value(estimate.p)]
    baseline = cells.tracker_name(evaluation, evaluation.baseline)
    table = Table(
        "differences",
        f"Paired differences from {baseline} in points, with 95% intervals, on {evaluation.title}",
        ["Tracker", *(heading for metric in evaluation.metrics for heading in (f"Δ{metric.label}", "p"))],
        rows,
        notes=cells.tracker_notes([evaluation]),
    )
    return table if rows else None


def protocols_table(outcome: DatasetOutcome) -> Table:
    evaluations, official = outcome.evaluations, outcome.evaluations[0]
    rows = [
        [Cell(name), Cell(metric.label)]
        + [_score_by_key(evaluation, row, metric.key, ".4f") for evaluation in evaluations]
        + [Cell("refused") for _ in outcome.refusals]
        for row, name in enumerate(cells.tracker_names(official))
        for metric in {metric.key: metric for own in evaluations for metric in own.metrics}.values()
    ]
    notes = [f"{name}: {reason}" for name, reason in outcome.refusals.items()]
    if others := [own.protocol.name for own in evaluations if own.metrics[0].key != official.metrics[0].key]:
        notes.append(
            f"{some_of(others)} {'have' if others[1:] else 'has'} no {official.metrics[0].label}. Those scores are "
            "other quantities, averaged over sequences rather than frames, so no rule is listed for the gap."
        )
    return Table(
        "protocols",
        f"Percent under each toolkit's rules, on {dataset_title(official.dataset)} ({official.extent})",
        ["Tracker", "Metric", *(evaluation.protocol.name for evaluation in evaluations), *outcome.refusals],
        rows,
        text_columns=2,
        notes=notes + cells.tracker_notes([official]),
    )


def _score_by_key(evaluation: Evaluation, row: int, key: str, style: str) -> Cell:
    keys = [metric.key for metric in evaluation.metrics]
    return cells.percent(evaluation.overall.scores[row, keys.index(key)].value if key in keys else math.nan, style)


def gaps_table(outcome: DatasetOutcome) -> Table | None:
    official = outcome.evaluations[0]
    rows = [
        [Cell(cells.tracker_name(official, row)), Cell(evaluation.protocol.name), Cell(gap.rule)]
        + [cells.percent(change, "+.5f") if abs(change) > 1e-12 else Cell("") for change in gap.changes.values()]
        for row, name in enumerate(official.names)
        for evaluation in outcome.evaluations
        for gap in evaluation.gaps
        if gap.tracker == name
    ]
    table = Table(
        "gaps",
        f"The rule behind each gap: points added to the score on {official.title}",
        ["Tracker", "Protocol", "Rule", *(metric.label for metric in official.metrics)],
        rows,
        text_columns=3,
        notes=cells.tracker_notes([official]),
    )
    return table if rows else None


class RowKey(NamedTuple):
    tracker: str
    origin: str  # "scored", "added" or "published"


def datasets_table(outcomes: list[DatasetOutcome]) -> Table:
    """A row for each tracker, and columns for each dataset."""
    evaluations = [outcome.evaluations[0] for outcome in outcomes if outcome.evaluations]
    names = {RowKey(name, "scored"): Cell(name) for evaluation in evaluations for name in evaluation.names}
    scored = len(names)
    spans, header, columns, notes = [("", 1)], ["Tracker"], [], []
    for outcome in outcomes:
        title = dataset_title(outcome.dataset)
        if outcome.evaluations:
            evaluation = outcome.evaluations[0]
            metrics = evaluation.metrics
            title += f" ({evaluation.extent.removesuffix(' sequences')})" * evaluation.dataset.is_subset
            notes.append(f"{evaluation.title}.")
        else:
            metrics = find_protocol("official", outcome.dataset).metrics
            notes.append(f"{title} is scored by its server alone.")
        spans.append((title, len(metrics)))
        header += [metric.label for metric in metrics]
        columns += [_dataset_column(outcome, metric.key, names) for metric in metrics]

    quoted = [row for outcome in outcomes for row in outcome.quoted if row.scores]
    ranked = all(ranks_with_quoted(evaluation) for evaluation in evaluations if evaluation.quoted)
    return Table(
        "datasets",
        "Scores across datasets, in percent",
        header,
        [[name, *(column.get(key, Cell(BLANK)) for column in columns)] for key, name in names.items()],
        notes=notes + cells.tracker_notes(evaluations) + cells.quoted_note(quoted, ranked),
        spans=spans,
        first_quoted_row=scored,
    )


def _dataset_column(outcome: DatasetOutcome, metric: str, names: dict[RowKey, Cell]) -> dict[RowKey, Cell]:
    """Adds to `names` the rows that quoted scores need. A score that the user added fills its tracker's own gap."""
    column = {}
    for evaluation in outcome.evaluations[:1]:
        for row, name in enumerate(evaluation.names):
            column[RowKey(name, "scored")] = cell = _score_by_key(evaluation, row, metric, ".1f")
            cell.text += cells.GOT10K_MARK * evaluation.breaks_got10k_rule(row)
    scored_here = list(column.values())
    for quoted in outcome.quoted:
        if metric in quoted.scores:
            cell, key = cells.percent(quoted.scores[metric]), RowKey(quoted.tracker, "scored")
            if not quoted.published and key in names and key not in column:
                cell.text += cells.QUOTED_MARK
            else:
                key = RowKey(quoted.tracker, "published" if quoted.published else "added")
                names.setdefault(key, cells.quoted_name(quoted))
            column[key] = cell
    mark_best(list(column.values()) if all(map(ranks_with_quoted, outcome.evaluations[:1])) else scored_here)
    return column
