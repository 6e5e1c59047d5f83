"""What the numbers say, in plain sentences."""

import numpy as np

from evaltrack.analysis.bootstrap import ALPHA, Estimate
from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.failures import EVENTS
from evaltrack.core.wording import count_of, some_of

CAVEAT = "Intervals (95%) cover the choice of videos, not of training seeds: a retrained tracker can move further."
MOST_VERDICTS = 4  # more trackers than this are summed up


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
    side = "ahead of" if estimate.value >= 0 else "behind"
    judgement = "more than noise" if estimate.p <= ALPHA else "this cannot be told from noise"
    return (
        f"{name} is {abs(estimate.value) * 100:.2f} {metric} points {side} {baseline} "
        f"(difference {_span(estimate, '+.1f')}): {judgement}."
    )


def findings(evaluation: Evaluation) -> list[str]:
    best, metric = evaluation.ranking[0], evaluation.metrics[0].label
    score = evaluation.overall.scores[best, 0]
    if np.isnan(score.value):
        return [f"No tracker has an {metric} under this protocol."]
    has = "has the highest" if evaluation.challengers else "has an"
    lead = f"{evaluation.names[best]} {has} {metric}{':' if evaluation.challengers else ' of'} {score.value * 100:.1f}"
    lead += f" ({_span(score, '.1f')})" if score.interval else ""
    details = [_attribute_differences(evaluation), _costliest_attribute(evaluation, best), _failures(evaluation, best)]
    return [f"{lead}, on {evaluation.title}.", *verdicts(evaluation), *filter(None, details), CAVEAT]


def _attribute_differences(evaluation: Evaluation) -> str | None:
    if not evaluation.attributes or not evaluation.challengers:
        return None
    row = next(row for row in evaluation.ranking if row != evaluation.baseline)
    p_holm = evaluation.attribute_p_holm[:, row, 0]
    tested = int((~np.isnan(p_holm)).sum())
    if not tested:
        return None
    clear = [
        f"{evaluation.attribute_groups[index].label} ({evaluation.attributes[index].differences[row, 0].value * 100:+.1f})"
        for index in np.argsort(p_holm, kind="stable")
        if p_holm[index] <= ALPHA
    ]
    pair = f"{evaluation.names[row]} from {evaluation.names[evaluation.baseline]}"
    allowing = f"Allowing for {count_of(tested, 'attribute')} tested"
    if not clear:
        return f"{allowing}, none tells {pair}."
    return f"{allowing}, {len(clear)} tell{'s' * (len(clear) == 1)} {pair}: {some_of(clear, 3)}."


def _costliest_attribute(evaluation: Evaluation, row: int) -> str | None:
    if not evaluation.effects or np.isnan(evaluation.effects[row].raw.value).all():
        return None
    effects, groups, name = evaluation.effects[row], evaluation.attribute_groups, evaluation.names[row]
    worst = int(np.nanargmin(effects.raw.value))
    raw = effects.raw[worst]
    if raw.value >= 0:
        return None
    sentence = f"{name} scores {-raw.value * 100:.1f} points less on videos with {groups[worst].label} than on the rest"
    sentence += "." if raw.p <= ALPHA else ", which cannot be told from noise."
    if not np.isnan(effects.adjusted.value).all():
        worst = int(np.nanargmin(effects.adjusted.high))
        adjusted = effects.adjusted[worst]
        sentence += " With the other attributes held fixed, " + (
            f"the clearest cost is {groups[worst].label}: {adjusted.value * 100:+.1f} ({_span(adjusted, '+.1f')})."
            if adjusted.high < 0
            else "no attribute has a clear cost."
        )
    return sentence


def _failures(evaluation: Evaluation, row: int) -> str:
    parts = {key: 100 * part for key, part in evaluation.failures.trackers[row].parts.items()}
    sentence = (
        f"Of the {sum(parts.values()):.1f} points that {evaluation.names[row]} lacks, {parts['lost']:.1f} go to a lost "
        f"target, {parts['position'] + parts['size']:.1f} to loose boxes and {parts['absent']:.1f} to an absent target."
    )
    summary = evaluation.loss_summaries[row]
    if not summary.per_run:
        return f"{sentence} It never stays off the target."
    sentence += (
        f" It loses the target in {count_of(summary.sequences, 'sequence')}; {summary.jumps:.0%} of the losses are "
        f"jumps, and it recovers from {summary.recovered:.0%}."
    )
    rates = evaluation.failures.event_rates
    event = max(rates, key=lambda event: summary.preceded_by[event] - rates[event])
    if summary.preceded_by[event] > 2 * rates[event] and summary.per_run >= 10:
        sentence += (
            f" {EVENTS[event].capitalize()} comes just before {summary.preceded_by[event]:.0%} of them, "
            f"but before only {rates[event]:.0%} of all frames."
        )
    return sentence


def _span(estimate: Estimate, style: str) -> str:
    return f"{estimate.low * 100:{style}} to {estimate.high * 100:{style}}"
