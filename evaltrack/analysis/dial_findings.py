"""What a probe's numbers say, in plain sentences."""

import numpy as np

from evaltrack.analysis.bootstrap import ALPHA
from evaltrack.analysis.dials import rounded_level
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.findings import MOST_VERDICTS, verdicts
from evaltrack.core.wording import some_of

SYNTHETIC = (
    "These scenes are synthetic: they show what can break a tracker, not how often that happens in real footage. "
    "Intervals cover the choice of scenes, not of training seeds."
)


def dial_findings(evaluation: Evaluation) -> list[str]:
    sentences = [_halvings(evaluation, row) for row in evaluation.ranking[:MOST_VERDICTS]]
    if evaluation.overall.scores[0, 0].interval is None:
        return [*sentences, "One scene gives no interval, so no difference can be told from noise.", SYNTHETIC]
    sentences += [f"Averaged over all levels: {verdict}" for verdict in verdicts(evaluation)]
    best = [row for row in evaluation.ranking if row != evaluation.baseline][:MOST_VERDICTS]
    return [*sentences, *(_clear_differences(evaluation, row) for row in best), SYNTHETIC]


def _halvings(evaluation: Evaluation, row: int) -> str:
    dials: dict[str, list[str]] = {}
    for own in evaluation.dials:
        level = rounded_level(own.half_levels.value[row])
        dials.setdefault(own.half_outcome(row), []).append(own.dial.name + f" {level:g}" * bool(np.isfinite(level)))
    openings = {
        "reached": "loses half its score at",
        "not reached": "keeps over half its score at every level of",
        "fails from the start": "has too little score to halve even at the first level of",
        "no complete scene": "has no scene with every level of",
    }
    clauses = [f"{opening} {some_of(dials[key], 8)}" for key, opening in openings.items() if key in dials]
    return f"{evaluation.names[row]} {'; it '.join(clauses)}."


def _clear_differences(evaluation: Evaluation, row: int) -> str:
    clear = {  # by scene, so that a level which dials share is named once
        own.dial.sequence(0, level): (own.differences.value[row, step] * 100, f"{own.dial.name} {level:g}")
        for own in evaluation.dials
        for step, level in enumerate(own.dial.levels)
        if own.p_holm[row, step] <= ALPHA
    }
    name, baseline = evaluation.names[row], evaluation.names[evaluation.baseline]
    if not clear:
        return f"At no single level can the difference between {name} and {baseline} be told from noise."
    ordered = sorted(clear.values(), key=lambda pair: -abs(pair[0]))
    largest = [f"{label} ({points:+.1f})" for points, label in ordered]
    return f"{name} differs from {baseline} by more than noise at {some_of(largest, 4)}."
