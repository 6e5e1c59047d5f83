"""Scores that were not computed here: the literature's, and rows that the user adds, such as a server's."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import read_csv
from evaltrack.dataset_adapters.attributes import LASOT_ATTRIBUTES
from evaltrack.dataset_adapters.sequence import Dataset

LITERATURE = Path(__file__).with_name("published.csv")

_METRICS = {
    "auc": "auc",
    "success": "auc",
    "pnorm": "norm_precision",
    "normprecision": "norm_precision",
    "normalizedprecision": "norm_precision",
    "p": "precision",
    "precision": "precision",
    "ao": "ao",
    "sr05": "sr50",
    "sr050": "sr50",
    "sr50": "sr50",
    "sr075": "sr75",
    "sr75": "sr75",
}


@dataclass(frozen=True)
class QuotedRow:
    tracker: str
    dataset: str  # in plain spelling
    published: bool  # else added by the user
    source: str
    reported_in: str
    note: str
    scores: dict[str, float] = field(default_factory=dict)  # by metric
    attributes: dict[str, dict[str, float]] = field(default_factory=dict)  # by attribute, then metric

    def is_about(self, dataset: Dataset) -> bool:
        spellings = {_plain(dataset.key), _plain(dataset.name + dataset.split)}
        return self.dataset in spellings | ({"otb100", "otb2015"} if dataset.name == "otb" else set())


def read_quoted_rows(path: Path, *, published: bool = False) -> list[QuotedRow]:
    """A CSV of tracker, dataset, metric and value; and, if wanted, unit, source, reported_in and note."""
    attribute_keys = {_plain(spelling): key for key, name in LASOT_ATTRIBUTES.items() for spelling in (key, name)}
    rows: dict[tuple[str, str], QuotedRow] = {}
    entries = []
    for place, cells in read_csv(path, required=("tracker", "dataset", "metric", "value")):
        cells = {column.lower(): cell for column, cell in cells.items()}
        dataset, _, attribute = map(_plain, cells["dataset"].partition("/"))
        metric = _METRICS.get(_plain(cells["metric"]))
        if not cells["tracker"] or not dataset:
            raise InputError(f"{place}: the tracker or the dataset is empty. Fill in both on every row.")
        if metric is None:
            raise InputError(f"{place}: unknown metric {cells['metric']!r}. Use AUC, P_norm, P, AO, SR0.5 or SR0.75.")
        if attribute and attribute not in attribute_keys:
            raise InputError(f"{place}: unknown attribute in {cells['dataset']!r}. Write it like LaSOT/fast_motion.")
        source, cited, note = (cells.get(column, "") for column in ("source", "reported_in", "note"))
        row = rows.setdefault(
            (cells["tracker"], dataset), QuotedRow(cells["tracker"], dataset, published, source, cited, note)
        )
        scores = row.attributes.setdefault(attribute_keys[attribute], {}) if attribute else row.scores
        entries.append((place, row, scores, metric, *_value_and_unit(cells, place)))

    # Papers give percentages and GOT-10k's server fractions. Without a unit, a row is in percent if any value says so.
    in_percent = {id(row) for _, row, _, _, value, _ in entries if value > 1}
    for place, row, scores, metric, value, unit in entries:
        if metric in scores:
            raise InputError(f"{place}: {row.tracker} has this score already. Keep one of the two rows.")
        scores[metric] = value / 100 if unit == "percent" or (not unit and id(row) in in_percent) else value
        if not 0 <= scores[metric] <= 1:
            raise InputError(f"{place}: {value:g} is no score. Write 0 to 100 as a percent, or 0 to 1 as a fraction.")
    if not rows:
        raise InputError(f"{path} has no rows under its header. Add one for each score.")
    return [replace(row, source=row.source or path.name) for row in rows.values()]


def _value_and_unit(cells: dict[str, str], place: str) -> tuple[float, str]:
    text, unit = cells["value"], cells.get("unit", "").lower()
    if text.endswith("%") or unit == "%":
        text, unit = text.removesuffix("%"), "percent"
    if unit not in ("", "percent", "fraction"):
        raise InputError(f"{place}: unknown unit {unit!r}. Write percent or fraction.")
    try:
        return float(text.replace(",", ".")), unit  # no score is large enough for a thousands separator
    except ValueError:
        raise InputError(f"{place}: {cells['value']!r} is not a number. Write one, or remove the row.") from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
