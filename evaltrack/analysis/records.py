"""An evaluation as plain rows, for data frames and CSV, and as JSON. Scores are fractions."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from evaltrack.analysis.bootstrap import Estimate
from evaltrack.analysis.evaluation import Evaluation, GroupScores
from evaltrack.analysis.published import QuotedRow
from evaltrack.scoring.engine import Scores

JSON_FORMAT = 1

Record = dict[str, Any]


def _columns(name: str, estimate: Estimate) -> Record:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _tracker(evaluation: Evaluation, row: int) -> Record:
    record: Record = {"tracker": evaluation.names[row], "weights": evaluation.weights_label(row)}
    if evaluation.dataset.name == "got10k":
        record["trained_beyond_got10k"] = evaluation.breaks_got10k_rule(row)
    return record


def _run_deviation(runs: np.ndarray, column: int) -> float:
    return float(runs[:, column].std(ddof=1)) if len(runs) > 1 else math.nan


def _scores(evaluation: Evaluation) -> Iterator[Record]:
    for row, scores in enumerate(evaluation.trackers):
        record = _tracker(evaluation, row) | {"origin": "scored", "sequences": len(evaluation.dataset.sequences)}
        for column, metric in enumerate(evaluation.metrics):
            record |= _columns(metric.key, evaluation.overall.scores[row, column])
        record |= _extras(scores) | {"fps": evaluation.speeds[row], "runs": len(scores.results.runs)}
        for column, metric in enumerate(evaluation.metrics):
            record[f"{metric.key}_run_sd"] = _run_deviation(evaluation.run_scores[row], column)
        yield record
    yield from (quoted_record(quoted) for quoted in evaluation.quoted if quoted.scores)


def quoted_record(row: QuotedRow) -> Record:
    origin = {"origin": "published" if row.published else "added", "source": row.source}
    return {"protocol": "as reported", "extent": "whole split", "tracker": row.tracker, **origin, **row.scores}


def _extras(scores: Scores) -> Record:
    return {metric.key: scores.overall(metric) for metric in scores.protocol.extras}


def _differences(evaluation: Evaluation) -> Iterator[Record]:
    for row in evaluation.challengers:
        for column, metric in enumerate(evaluation.metrics):
            estimate = evaluation.overall.differences[row, column]
            compared = {"baseline": evaluation.names[evaluation.baseline], "metric": metric.key}
            yield _tracker(evaluation, row) | compared | _columns("difference", estimate) | {"p": estimate.p}


def _groups(evaluation: Evaluation, kind: str, groups: list[GroupScores]) -> Iterator[Record]:
    for index, scored in enumerate(groups):
        group = scored.group
        about = {kind: group.key} | ({"name": group.name, "origin": group.origin} if kind == "attribute" else {})
        for row in range(len(evaluation.trackers)):
            record = about | {"sequences": group.size} | _tracker(evaluation, row)
            for column, metric in enumerate(evaluation.metrics):
                record |= _columns(metric.key, scored.scores[row, column])
                if row != evaluation.baseline:
                    difference = scored.differences[row, column]
                    record |= _columns(f"{metric.key}_difference", difference) | {f"{metric.key}_p": difference.p}
                    if kind == "attribute":
                        record[f"{metric.key}_p_holm"] = float(evaluation.attribute_p_holm[index, row, column])
            yield record


def _effects(evaluation: Evaluation) -> Iterator[Record]:
    for row, effects in enumerate(evaluation.effects):
        for index, group in enumerate(evaluation.attribute_groups):
            about = {"attribute": group.key, "origin": group.origin, "metric": evaluation.metrics[0].key}
            estimates = _columns("raw", effects.raw[index]) | _columns("adjusted", effects.adjusted[index])
            yield _tracker(evaluation, row) | about | estimates


def _sequences(evaluation: Evaluation) -> Iterator[Record]:
    keys = [metric.key for metric in evaluation.metrics]
    for index, sequence in enumerate(evaluation.dataset.sequences):
        about = {"sequence": sequence.name, "category": sequence.category, "frames": len(sequence.labels.boxes)}
        for row, scores in enumerate(evaluation.sequence_scores[..., index].tolist()):
            yield about | _tracker(evaluation, row) | dict(zip(keys, scores, strict=True))


def _curves(evaluation: Evaluation) -> Iterator[Record]:
    for row, scores in enumerate(evaluation.trackers):
        for curve in evaluation.protocol.plotted_curves:
            for threshold, value in zip(scores.protocol.thresholds(curve), scores.mean_curve(curve), strict=True):
                yield _tracker(evaluation, row) | {"curve": curve, "threshold": threshold, "value": float(value)}


def _lost_score(evaluation: Evaluation) -> Iterator[Record]:
    for row, failures in enumerate(evaluation.failures.trackers):
        score = {"metric": evaluation.metrics[0].key, "score": evaluation.overall.scores[row, 0].value}
        yield _tracker(evaluation, row) | score | failures.parts


def _losses(evaluation: Evaluation) -> Iterator[Record]:
    for row, failures in enumerate(evaluation.failures.trackers):
        tracker = _tracker(evaluation, row)
        for loss in failures.losses:
            yield tracker | vars(loss) | {"preceded_by": " ".join(loss.preceded_by)}


def _gaps(evaluation: Evaluation) -> Iterator[Record]:
    for gap in evaluation.gaps:
        yield {"tracker": gap.tracker, "rule": gap.rule} | gap.changes


def _levels(evaluation: Evaluation) -> Iterator[Record]:
    key = evaluation.metrics[0].key
    for own in evaluation.dials:
        for row in range(len(evaluation.trackers)):
            for step, level in enumerate(own.dial.levels):
                record = {"dial": own.dial.name, "level": level, "scenes": own.scenes} | _tracker(evaluation, row)
                record |= _columns(key, own.scores[row, step]) | _columns("change", own.changes[row, step])
                if row != evaluation.baseline:
                    difference = own.differences[row, step]
                    record |= {"baseline": evaluation.names[evaluation.baseline]} | _columns("difference", difference)
                    record |= {"p": difference.p, "p_holm": float(own.p_holm[row, step])}
                yield record


def _half_scores(evaluation: Evaluation) -> Iterator[Record]:
    for own in evaluation.dials:
        about = {"dial": own.dial.name, "unit": own.dial.unit, "hardest": own.dial.levels[-1], "scenes": own.scenes}
        for row in range(len(evaluation.trackers)):
            level = _columns("level", own.half_levels[row])
            yield about | _tracker(evaluation, row) | {"outcome": own.half_outcome(row)} | level


TABLES: dict[str, Callable[[Evaluation], Iterator[Record]]] = {
    "scores": _scores,
    "differences": _differences,
    "attributes": lambda evaluation: _groups(evaluation, "attribute", evaluation.attributes),
    "effects": _effects,
    "categories": lambda evaluation: _groups(evaluation, "category", evaluation.categories),
    "sequences": _sequences,
    "curves": _curves,
    "lost_score": _lost_score,
    "losses": _losses,
    "gaps": _gaps,
    "levels": _levels,
    "half_scores": _half_scores,
}


def records(table: str, evaluations: list[Evaluation]) -> list[Record]:
    """Each row says what was scored and how, so that it can be quoted by itself."""
    return [
        {"dataset": evaluation.dataset.key, "protocol": evaluation.protocol.name, "extent": evaluation.extent} | record
        for evaluation in evaluations
        for record in TABLES[table](evaluation)
    ]


def summary_json(evaluation: Evaluation) -> Record:
    """What `--json` prints."""
    dataset = evaluation.dataset
    attribute_differences = [
        {"attribute": scored.group.key} | difference
        for index, scored in enumerate(evaluation.attributes)
        for difference in _differences_json(evaluation, scored, evaluation.attribute_p_holm[index])
    ]
    return _without_nan(
        {
            "format": JSON_FORMAT,
            "dataset": dataset.name,
            "split": dataset.split,
            "protocol": evaluation.protocol.name,
            "sequences": len(dataset.sequences),
            "sequences_in_split": dataset.full_size,
            "subset": dataset.is_subset,
            "partial": bool(evaluation.missing),
            "missing": evaluation.missing,
            "seed": evaluation.seed,
            "trackers": [_tracker_json(evaluation, row) for row in range(len(evaluation.trackers))],
            "differences": list(_differences_json(evaluation, evaluation.overall)),
            "attribute_differences": attribute_differences,
            "gaps": [asdict(gap) for gap in evaluation.gaps],
            "quoted": [asdict(row) for row in evaluation.quoted],
        }
        | {name: list(TABLES[name](evaluation)) for name in ("levels", "half_scores") if evaluation.dials}
    )


def full_json(evaluation: Evaluation) -> Record:
    """The summary, with the analyses that a report adds."""
    tables = {name: list(TABLES[name](evaluation)) for name in ("effects", "categories", "lost_score")}
    summaries = zip(evaluation.names, evaluation.loss_summaries, strict=True)
    losses = [{"tracker": name} | asdict(summary) for name, summary in summaries]
    return summary_json(evaluation) | _without_nan(tables | {"loss_summaries": losses})


def _tracker_json(evaluation: Evaluation, row: int) -> Record:
    keys = [metric.key for metric in evaluation.metrics]

    def estimates(scored: GroupScores) -> tuple[Record, Record]:
        own = {key: scored.scores[row, column] for column, key in enumerate(keys)}
        return {key: own[key].value for key in keys}, {key: own[key].interval for key in keys}

    attributes = {}
    for scored in evaluation.attributes:
        values, intervals = estimates(scored)
        group = scored.group
        attributes[group.key] = {"sequences": group.size, **values, "intervals": intervals, "origin": group.origin}
    values, intervals = estimates(evaluation.overall)
    scores, runs = evaluation.trackers[row], evaluation.run_scores[row]
    about = _tracker(evaluation, row)
    return {
        "name": about.pop("tracker"),
        "sequences": len(evaluation.dataset.sequences),
        "scores": values,
        "intervals": intervals,
        "attributes": attributes,
        "extras": _extras(scores),
        "fps": evaluation.speeds[row],
        **about,
        "runs": len(scores.results.runs),
        "run_scores": [dict(zip(keys, run, strict=True)) for run in runs.tolist()],
        "run_sd": {key: _run_deviation(runs, column) for column, key in enumerate(keys)},
    }


def _differences_json(
    evaluation: Evaluation, scored: GroupScores, p_holm: np.ndarray | None = None
) -> Iterator[Record]:
    for row in evaluation.challengers:
        for column, metric in enumerate(evaluation.metrics):
            estimate = scored.differences[row, column]
            yield {
                "name": evaluation.names[row],
                "baseline": evaluation.names[evaluation.baseline],
                "metric": metric.key,
                "difference": estimate.value,
                "interval": estimate.interval,
                "p": estimate.p,
            } | ({} if p_holm is None else {"p_holm": float(p_holm[row, column])})


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
