"""What the numbers say, in plain sentences."""

import numpy as np

from evaltrack.analysis.bootstrap import ALPHA, Estimate, Estimates, holm
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.failures import EVENTS
from evaltrack.core.wording import count_of, some_of

CAVEAT = "Intervals cover the choice of videos, not of training seeds: a retrained tracker can move further."
MOST_VERDICTS = 4  # more trackers than this are summed up
FEWEST_LOSSES = 10  # to say what tends to come before them


def verdicts(evaluation: Evaluation) -> list[str]:
    """Whether each tracker's difference from the baseline is real."""
    baseline, metric = evaluation.names[evaluation.baseline], evaluation.metrics[0].label
    estimates = {evaluation.names[row]: evaluation.overall.differences[row, 0] for row in evaluation.challengers}
    estimates = {name: estimate for name, estimate in estimates.items() if not np.isnan(estimate.value)}
    if len(evaluation.dataset.sequences) < 2:
        return ["One sequence gives no interval, so no difference can be told from noise."]
    if len(estimates) <= MOST_VERDICTS:
        return [_verdict(name, baseline, metric, estimate) for name, estimate in estimates.items()]

    clear = {name: estimate.value for name, estimate in estimates.items() if estimate.p <= ALPHA}
    kinds = {
        f"Ahead of {baseline} in {metric} by more than noise": [name for name in clear if clear[name] > 0],
        f"Behind {baseline} by more than noise": [name for name in clear if clear[name] < 0],
        f"Cannot be told from {baseline}": [name for name in estimates if name not in clear],
    }
    chance = f"Among {len(estimates)} comparisons, one in twenty of those with no real difference looks real by chance."
    return [*(f"{kind}: {some_of(names, 8)}." for kind, names in kinds.items() if names), chance]


def _verdict(name: str, baseline: str, metric: str, estimate: Estimate) -> str:
    if estimate.low == estimate.high == 0:
        return f"{name} and {baseline} have the same {metric} on every sequence."
    side = "ahead of"
    if estimate.value < 0:
        side, estimate = "behind", Estimate(-estimate.value, -estimate.high, -estimate.low, estimate.p)
    judgement = "That is more than noise." if estimate.p <= ALPHA else "That cannot be told from noise."
    return f"{name} is {estimate.value * 100:.2f} {metric} points {side} {baseline} ({_span(estimate)}). {judgement}"


def findings(evaluation: Evaluation) -> list[str]:
    best, metric = evaluation.ranking[0], evaluation.metrics[0].label
    score = evaluation.overall.scores[best, 0]
    if np.isnan(score.value):
        return [f"No tracker has an {metric} under this protocol."]
    has = f"has the highest {metric}," if evaluation.challengers else f"has an {metric} of"
    lead = f"On {evaluation.title}, {evaluation.names[best]} {has} {score.value * 100:.1f}"
    lead += f" ({_span(score)})." if score.interval else "."
    details = [
        _attribute_differences(evaluation),
        _costliest_attribute(evaluation, best),
        _lost_score(evaluation, best),
        _losses(evaluation, best),
    ]
    return [lead, *verdicts(evaluation), *filter(None, details), CAVEAT]


def _attribute_differences(evaluation: Evaluation) -> str | None:
    if not evaluation.attributes or not evaluation.challengers:
        return None
    row = next(row for row in evaluation.ranking if row != evaluation.baseline)
    p_holm = evaluation.attribute_p_holm[:, row, 0]
    tested = int((~np.isnan(p_holm)).sum())
    if not tested:
        return None
    clear = [
        (own.differences[row, 0].value * 100, own.group.label)
        for own, p in zip(evaluation.attributes, p_holm, strict=True)
        if p <= ALPHA
    ]
    largest = [f"{label} ({points:+.1f})" for points, label in sorted(clear, key=lambda pair: -abs(pair[0]))[:3]]
    name, baseline = evaluation.names[row], evaluation.names[evaluation.baseline]
    if not clear:
        return f"On no single attribute can the difference between {name} and {baseline} be told from noise."
    return (
        f"{name} differs from {baseline} by more than noise on {len(clear)} of {count_of(tested, 'attribute')}"
        f"{', most on' if len(clear) > len(largest) else ':'} {some_of(largest)}."
    )


def _costliest_attribute(evaluation: Evaluation, row: int) -> str | None:
    if not evaluation.effects or not (evaluation.effects[row].raw.value < 0).any():
        return None

    def clearest(effects: Estimates) -> str | None:
        clear = (holm(effects.p) <= ALPHA) & (effects.value < 0)
        if not clear.any():
            return None
        index = int(np.where(clear, effects.high, np.inf).argmin())
        return f"{evaluation.attribute_groups[index].label}, by {-effects[index].value * 100:.1f} points"

    effects, name = evaluation.effects[row], evaluation.names[row]
    raw, adjusted = clearest(effects.raw), clearest(effects.adjusted)
    lowest = evaluation.attribute_groups[int(np.nanargmin(effects.raw.value))]
    sentence = (
        f"{name} is set back most clearly by {raw}."
        if raw
        else f"{name} does worst on {lowest.label}, but with {lowest.size} such sequences that may be noise."
    )
    if adjusted or (raw and not np.isnan(effects.adjusted.value).all()):
        sentence += f" With the other attributes held fixed, {f'it is {adjusted}' if adjusted else 'none stands out'}."
    return sentence


def _lost_score(evaluation: Evaluation, row: int) -> str:
    parts = {key: max(0, 100 * part) for key, part in evaluation.failures.trackers[row].parts.items()}
    ceiling = f" No box can earn the other {parts['ceiling']:.1f}." if parts["ceiling"] >= 0.05 else ""
    return (
        f"Of the {sum(parts.values()):.1f} points that {evaluation.names[row]} lacks, {parts['lost']:.1f} go to a lost "
        f"target, {parts['position'] + parts['size']:.1f} to loose boxes and {parts['absent']:.1f} to an absent target."
        + ceiling
    )


def _losses(evaluation: Evaluation, row: int) -> str | None:
    summary, rates = evaluation.loss_summaries[row], evaluation.failures.event_rates
    if not summary.per_run:
        return None
    sentence = (
        f"{evaluation.names[row]} loses the target in {count_of(summary.sequences, 'sequence')}; "
        f"{summary.jumps:.0%} of its losses are jumps, and it recovers from {summary.recovered:.0%}."
    )
    event = max(rates, key=lambda event: summary.preceded_by[event] - rates[event])
    if summary.preceded_by[event] > 2 * rates[event] and summary.per_run >= FEWEST_LOSSES:
        sentence += (
            f" {EVENTS[event].capitalize()} comes just before {summary.preceded_by[event]:.0%} of them, "
            f"but before only {rates[event]:.0%} of all frames."
        )
    return sentence


def _span(estimate: Estimate) -> str:
    return f"95% interval {estimate.low * 100:.1f} to {estimate.high * 100:.1f}"
