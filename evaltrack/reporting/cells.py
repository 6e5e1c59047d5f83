"""How numbers and trackers are written, the same in every table."""

import math

from evaltrack.analysis.bootstrap import ALPHA, Estimate
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.published import QuotedRow
from evaltrack.reporting.table import BLANK, Cell

QUOTED_MARK = "†"
GOT10K_MARK = "‡"
GOT10K_NOTE = f"{GOT10K_MARK} Not recorded as trained on GOT-10k's training split alone, which that benchmark requires."


def percent(value: float, style: str = ".1f") -> Cell:
    return number(value * 100, style, value)


def number(shown: float, style: str = ",.0f", value: float | None = None) -> Cell:
    return Cell(BLANK) if math.isnan(shown) else Cell(f"{shown:{style}}", value=shown if value is None else value)


def with_interval(estimate: Estimate, style: str = ".1f", interval_style: str = ".1f") -> Cell:
    cell = percent(estimate.value, style)
    if estimate.interval:
        cell.detail = f"[{estimate.low * 100:{interval_style}}, {estimate.high * 100:{interval_style}}]"
    return cell


def difference(estimate: Estimate, starred_below: float | None = None, style: str = "+.1f") -> Cell:
    """Starred if the p-value `starred_below` is significant."""
    cell = with_interval(estimate, style, "+.1f")
    if starred_below is not None and starred_below <= ALPHA:
        cell.text += "*"
    return cell


def p_value(p: float) -> Cell:
    return Cell("<0.001", value=p) if p < 0.001 else number(p, ".3f")


def tracker_name(evaluation: Evaluation, row: int) -> str:
    return evaluation.names[row] + GOT10K_MARK * evaluation.breaks_got10k_rule(row)


def tracker_names(evaluation: Evaluation) -> list[str]:
    return [tracker_name(evaluation, row) for row in range(len(evaluation.trackers))]


def quoted_name(row: QuotedRow) -> Cell:
    return Cell(row.tracker + QUOTED_MARK, "; ".join(filter(None, [row.source, row.note])))


def quoted_note(rows: list[QuotedRow], ranked: bool) -> list[str]:
    if not rows:
        return []
    origins = dict.fromkeys(row.reported_in or ("published" if row.published else row.source) for row in rows)
    apart = "" if ranked else " They are for the whole split, and are not ranked against a subset or another protocol."
    return [f"{QUOTED_MARK} Quoted, not scored here ({'; '.join(origins)}).{apart}"]


def tracker_notes(evaluations: list[Evaluation], weights: bool = True) -> list[str]:
    """The weights behind the rows, for a table with no column for them, and the note for GOT10K_MARK."""
    everyone = [(evaluation, row) for evaluation in evaluations for row in range(len(evaluation.trackers))]
    labels = dict.fromkeys(
        f"{own.names[row]}: {own.weights_label(row)}" for own, row in everyone if own.weights_label(row)
    )
    notes = [f"Weights of {'; of '.join(labels)}."] if labels and weights else []
    return notes + [GOT10K_NOTE] * any(own.breaks_got10k_rule(row) for own, row in everyone)
