"""A probe's scores against each dial's levels. The scene, with all its levels, is the unit that is resampled."""

from dataclasses import dataclass, replace

import numpy as np

from evaltrack.analysis.bootstrap import Estimates, holm, resample_means
from evaltrack.core.boxes import Flags
from evaltrack.dataset_adapters.scenes.dials import Dial, ProbeDataset
from evaltrack.scoring.measures import Floats

LEAST_TO_HALVE = 0.2  # half of a lower score can be had by luck


@dataclass(frozen=True)
class DialScores:
    """Indexed by tracker, then level."""

    dial: Dial
    scenes: int  # those with a score at every level
    scores: Estimates
    changes: Estimates  # from the first level
    differences: Estimates  # from the baseline
    p_holm: Floats  # of the differences, corrected for looking at every level of every dial
    half_levels: Estimates  # by tracker; infinite past the last level, and NaN with no score to lose

    def half_outcome(self, tracker: int) -> str:
        level = self.half_levels.value[tracker]
        if np.isnan(level):
            return "fails from the start" if self.scenes else "no complete scene"
        return "reached" if np.isfinite(level) else "not reached"


def score_dials(dataset: ProbeDataset, scores: Floats, baseline: int, seed: int) -> list[DialScores]:
    """`scores` is (trackers, sequences)."""
    columns = {sequence.name: column for column, sequence in enumerate(dataset.sequences)}
    dials = []
    tests: dict[str, Floats] = {}
    for dial in dataset.dials:
        names = [[dial.sequence(number, level) for level in dial.levels] for number in range(dataset.scene_count)]
        # A scene that lacks a level is left out of the whole curve, or the curve would bend for that reason alone.
        complete = [[columns[name] for name in scene] for scene in names if columns.keys() >= set(scene)]
        values = scores[:, np.array(complete, dtype=int).reshape(-1, len(dial.levels)).T]
        dials.append(_score_dial(dial, values, baseline, seed))
        tests |= dict(zip(names[0], dials[-1].differences.p.T, strict=True))  # a level that dials share is one test
    corrected = dict(zip(tests, holm(np.array(list(tests.values()))), strict=True))
    return [
        replace(own, p_holm=np.column_stack([corrected[own.dial.sequence(0, level)] for level in own.dial.levels]))
        for own in dials
    ]


def _score_dial(dial: Dial, values: Floats, baseline: int, seed: int) -> DialScores:
    """`values` is (trackers, levels, scenes)."""
    means, draws = resample_means(values, np.ones_like(values), seed)
    differences = Estimates.from_draws(means - means[baseline], draws - draws[baseline], (-1, 1))
    return DialScores(
        dial,
        values.shape[-1],
        Estimates.from_draws(means, draws, (0, 1)),
        Estimates.from_draws(means - means[:, :1], draws - draws[:, :1], (-1, 1)),
        differences,
        differences.p,
        _half_levels(dial.levels, means, draws),
    )


def _half_levels(levels: tuple[float, ...], means: Floats, draws: Floats) -> Estimates:
    """Between two levels nothing was measured, so an interval is widened to the levels on either side of it."""
    halvable = means[:, 0] >= LEAST_TO_HALVE
    found = Estimates.from_draws(
        np.where(halvable, half_level(levels, means), np.nan),
        half_level(levels, draws.swapaxes(1, 2).clip(0, 1)),
        (0, np.inf),
    )
    tried, unknown = np.append(levels, np.inf), ~halvable | np.isnan(found.low)
    low = tried[(tried.searchsorted(found.low) - 1).clip(0, len(levels) - 1)]
    high = tried[tried.searchsorted(found.high).clip(0, len(levels))]
    return replace(found, low=np.where(unknown, np.nan, low), high=np.where(unknown, np.nan, high))


@np.errstate(invalid="ignore", divide="ignore")
def half_level(levels: tuple[float, ...], curves: Floats) -> Floats:
    """Where each curve, along the last axis, first falls to half its first score, on straight lines between levels."""
    excess = curves - curves[..., :1] / 2
    before, after = excess[..., :-1], excess[..., 1:]
    crossings = levels[:-1] + np.diff(levels) * np.where(before > 0, before / (before - after), 0)
    return np.where(after <= 0, crossings, np.inf).min(axis=-1)


def rounded_level(level: float) -> float:
    """More than two digits would claim what a few levels cannot tell."""
    return float(f"{level:.2g}")


def pool_scenes(dataset: ProbeDataset, members: Flags, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From a column for each of the `members` to one for each scene, since a scene's levels are not independent."""
    seeds = [
        dataset.scenes[sequence.name].seed for sequence, kept in zip(dataset.sequences, members, strict=True) if kept
    ]
    starts = [column for column, seed in enumerate(seeds) if not column or seed != seeds[column - 1]]
    totals, pooled = (np.add.reduceat(array, starts, axis=-1) for array in (values * weights, weights))
    return totals / np.maximum(pooled, 1e-300), pooled
