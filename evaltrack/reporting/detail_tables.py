"""Tables of failures, of single sequences, and of how each row was produced."""

import json
import math

import numpy as np

from evaltrack.analysis import failures
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.failures import EVENTS, PARTS, Loss
from evaltrack.core.run_record import RunRecord
from evaltrack.reporting import cells
from evaltrack.reporting.table import BLANK, Cell, Table, mark_best
from evaltrack.scoring.measures import Floats

SPARKLINE_POINTS = 50
LISTED = 5  # sequences, or losses, for each tracker


def _table(
    evaluation: Evaluation, name: str, what: str, header: list[str], rows: list[list[Cell]], text: int = 1
) -> Table:
    return Table(name, f"{what}, on {evaluation.title}", header, rows, text, cells.tracker_notes([evaluation]))


def lost_score_table(evaluation: Evaluation) -> Table:
    metric = evaluation.metrics[0].label
    rows = [
        [Cell(name), cells.percent(evaluation.overall.scores[row, 0].value)]
        + [cells.percent(part) for part in evaluation.failures.trackers[row].parts.values()]
        for row, name in enumerate(cells.tracker_names(evaluation))
    ]
    header = ["Tracker", metric, *(part.capitalize() for part in PARTS.values())]
    table = _table(evaluation, "lost_score", f"{metric} and the points lost, which add up to 100", header, rows)
    table.notes.insert(
        0,
        f"Lost: overlap below {failures.LOST}. Position and size: what correcting each would gain, averaged over "
        "both orders. Ceiling: what even a perfect box cannot earn, because no overlap exceeds the last threshold, 1.",
    )
    return table


def loss_summary_table(evaluation: Evaluation) -> Table:
    rates = evaluation.failures.event_rates
    rows = [
        [Cell(name), cells.number(own.per_run), cells.number(own.sequences), cells.percent(own.jumps, ".0f")]
        + [cells.percent(own.recovered, ".0f"), cells.number(own.median_recovery)]
        + [cells.percent(own.preceded_by[event]) for event in rates]
        for name, own in zip(cells.tracker_names(evaluation), evaluation.loss_summaries, strict=True)
    ]
    rows.append([Cell("(any frame)"), *(Cell("") for _ in range(5)), *(cells.percent(rate) for rate in rates.values())])
    header = ["Tracker", "Count", "Sequences", "Jumps %", "%", "Median frames", *(EVENTS[event] for event in rates)]
    table = _table(evaluation, "losses", "Losses of the target", header, rows)
    table.spans = [("", 1), ("Losses", 3), ("Recovered", 2), ("% preceded by", len(rates))]
    table.first_quoted_row = len(rows) - 1
    table.notes.insert(
        0,
        f"A loss begins with {failures.MIN_FRAMES} visible frames of overlap below {failures.LOST}, and ends with as "
        f"many at {failures.HELD} or more. A jump falls from one to the other within {failures.JUMP_FRAMES} frames; "
        f"the rest are drifts. Preceded: within {failures.LOOK_BACK} frames. Counts are for one run."
        + " Absence: occlusion or out of view, where the labels do not tell which."
        * ("absence" in rates),
    )
    return table


def _loss_cells(loss: Loss) -> list[Cell]:
    texts = (loss.sequence, loss.kind, ", ".join(EVENTS[event] for event in loss.preceded_by) or BLANK)
    recovery = Cell("never") if loss.recovered_after is None else cells.number(loss.recovered_after)
    return [*map(Cell, texts), cells.number(loss.start), cells.number(loss.frames), recovery]


def longest_losses_table(evaluation: Evaluation) -> Table | None:
    rows = [
        [Cell(name), *_loss_cells(loss)]
        for name, found in zip(cells.tracker_names(evaluation), evaluation.failures.trackers, strict=True)
        for loss in sorted(found.losses, key=lambda loss: -loss.frames)[:LISTED]
    ]
    header = ["Tracker", "Sequence", "Kind", "Preceded by", "First frame", "Visible frames", "Recovered after"]
    return _table(evaluation, "longest_losses", "Each tracker's longest losses", header, rows, 4) if rows else None


def worst_sequences_table(evaluation: Evaluation) -> Table:
    def cell(index: int, text: str) -> Cell:
        return Cell(evaluation.dataset.sequences[index].name, text)

    scores, rows = evaluation.sequence_scores[:, 0] * 100, []
    for row, name in enumerate(cells.tracker_names(evaluation)):
        worst = [cell(index, f"{scores[row, index]:.1f}") for index in evaluation.worst_sequences(row, LISTED)]
        rows.append([Cell(name), Cell("worst"), *worst])
        gains = scores[row] - scores[evaluation.baseline]
        if apart := [
            cell(index, f"{gains[index]:+.1f}") for index in evaluation.most_different_sequences([row], LISTED)
        ]:
            rows.append([Cell(name), Cell(f"against {evaluation.names[evaluation.baseline]}"), *apart])
    width = max(map(len, rows))
    return _table(
        evaluation,
        "worst_sequences",
        f"The sequences with the lowest {evaluation.metrics[0].label}, and those furthest from the baseline",
        ["Tracker", "Sequences", *(str(place) for place in range(1, width - 1))],
        [row + [Cell("")] * (width - len(row)) for row in rows],
        width,
    )


def _sparkline(overlaps: Floats) -> str:
    """Overlap over time in a box of 100 by 20, with gaps where the target is absent."""
    path, pen = [], "M"
    for x, overlap in zip(np.linspace(0, 100, len(overlaps)).tolist(), overlaps.tolist(), strict=True):
        path += [] if math.isnan(overlap) else [f"{pen}{x:.0f} {20 - 20 * overlap:.0f}"]
        pen = "M" if math.isnan(overlap) else "L"
    return "".join(path)


def sequences_table(evaluation: Evaluation, with_sparklines: list[int]) -> Table:
    rows = []
    for index, sequence in enumerate(evaluation.dataset.sequences):
        scores = [cells.percent(score) for score in evaluation.sequence_scores[:, 0, index]]
        mark_best(scores)
        for row in with_sparklines:
            _, overlaps = evaluation.failures.trackers[row].timeline(sequence.name, SPARKLINE_POINTS)
            scores[row].sparkline = _sparkline(overlaps)
        spread = max(cell.value for cell in scores) - min(cell.value for cell in scores)
        attributes = " ".join(group.key for group in evaluation.attribute_groups if group.members[index])
        about = [Cell(sequence.name), Cell(attributes), cells.number(len(sequence.labels.boxes))]
        rows.append(about + scores + [cells.percent(spread)] * bool(evaluation.challengers))
    header = ["Sequence", "Attributes", "Frames", *cells.tracker_names(evaluation)] + ["Range"] * bool(
        evaluation.challengers
    )
    return _table(evaluation, "sequences", f"{evaluation.metrics[0].label} by sequence", header, rows, 2)


def provenance_table(evaluation: Evaluation) -> Table:
    rows = []
    for name, scores in zip(cells.tracker_names(evaluation), evaluation.trackers, strict=True):
        for folder in scores.results.folders:
            record = folder.record
            about = _describe(record) if record else ["unknown", "no run.json: made by another toolkit", BLANK]
            rows.append([Cell(text) for text in (name, str(folder.path), *about)] + [cells.number(len(folder.runs))])
    header = ["Tracker", "Results", "Weights", "Set-up", "Environment", "Runs"]
    notes = [notice for scores in evaluation.trackers for notice in scores.notices]
    return Table(
        "provenance", "How each row was produced", header, rows, 5, notes + cells.tracker_notes([evaluation], False)
    )


def _describe(record: RunRecord) -> list[str]:
    weights = "none"
    if record.weights:
        trained_on = ", ".join(record.weights.trained_on or ["data that the file does not name"])
        weights = f"{record.weights.label}, SHA-256 {record.weights.sha256[:12]}, trained on {trained_on}"
    parameters = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in record.parameters.items()]
    setup = ", ".join([record.tracker, *parameters, record.precision, f"seed {record.seed}"])
    environment = ", ".join(f"{key} {value}" for key, value in record.environment.items() if value is not None)
    return [weights, setup, environment or BLANK]
