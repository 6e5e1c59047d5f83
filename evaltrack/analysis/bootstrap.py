"""Intervals and p-values, by resampling sequences."""

from dataclasses import dataclass

import numpy as np

from evaltrack.core.boxes import Flags
from evaltrack.scoring.measures import Floats

RESAMPLES = 5000
ALPHA = 0.05
_BLOCK = 250  # divides RESAMPLES


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. Whatever cannot be told is NaN."""

    value: float
    low: float
    high: float
    p: float  # two-sided, against a true value of zero

    @property
    def interval(self) -> list[float] | None:
        return None if np.isnan(self.low) else [self.low, self.high]


@dataclass(frozen=True)
class Estimates:
    """An array of estimates."""

    value: Floats
    low: Floats
    high: Floats
    p: Floats

    def __getitem__(self, index: int | tuple[int, ...]) -> Estimate:
        return Estimate(*(float(array[index]) for array in (self.value, self.low, self.high, self.p)))

    @property
    def significant(self) -> Flags:
        return self.p <= ALPHA

    @classmethod
    def stack(cls, parts: list["Estimates"]) -> "Estimates":
        return cls(*(np.array(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def without_intervals(cls, value: Floats) -> "Estimates":
        unknown = np.full_like(value, np.nan)
        return cls(value, unknown, unknown, unknown)

    @classmethod
    def from_draws(cls, value: Floats, draws: Floats, limits: tuple[float, float]) -> "Estimates":
        """`draws` has the shape of `value`, then one axis of resamples."""
        count = draws.shape[-1]
        if not count:
            return cls.without_intervals(value)
        rank = int(ALPHA / 2 * (count + 1)) - 1  # so that the interval excludes zero just when p is at most ALPHA
        ordered = np.sort(draws, axis=-1)
        tail = np.minimum(np.count_nonzero(draws <= 0, axis=-1), np.count_nonzero(draws >= 0, axis=-1))
        p = np.where(np.isnan(value), np.nan, np.minimum(2 * (tail + 1) / (count + 1), 1))
        return cls(value, ordered[..., rank].clip(*limits), ordered[..., -1 - rank].clip(*limits), p)


def compare_means(values: Floats, weights: Floats, baseline: int, seed: int) -> tuple[Estimates, Estimates]:
    """Weighted means of `values`, which is (trackers, metrics, sequences), and their differences from the baseline's.

    Every tracker meets the same resamples, which makes the differences paired.
    """
    means, draws = resample_means(values, weights, seed)
    differences = Estimates.from_draws(means - means[baseline], draws - draws[baseline], (-1, 1))
    return Estimates.from_draws(means, draws, (0, 1)), differences


@np.errstate(invalid="ignore", divide="ignore")
def resample_means(values: Floats, weights: Floats, seed: int) -> tuple[Floats, Floats]:
    """Weighted means along the last axis, and the same with an axis of resamples, which is empty if none can be had."""
    count = values.shape[-1]
    weighted = values * weights
    means = weighted.sum(axis=-1) / weights.sum(axis=-1)
    if count < 2 or not weights.any():
        return means, np.empty((*means.shape, 0))

    # Trackers and metrics mostly share their weights, so few denominators need working out.
    distinct, which = np.unique(weights.reshape(-1, count), axis=0, return_inverse=True)
    centred = (weighted - means[..., None] * weights).reshape(-1, count)
    centred[np.abs(centred) < 1e-13] = 0  # rounding must not pass for a spread
    rng = np.random.default_rng(seed)
    totals, deviations = np.split(_resampled_sums(np.vstack([distinct, centred]), rng), [len(distinct)])

    # A plain bootstrap takes the sample's spread for the true one, and so its intervals are too short with few
    # sequences. A random stretch turns its normal spread into Student's. Unequal weights count as fewer sequences.
    effective = max(float(np.median(distinct.sum(axis=1) ** 2 / np.maximum((distinct**2).sum(axis=1), 1))), 2)
    stretch = np.sqrt(effective / rng.chisquare(effective - 1, RESAMPLES))
    deviations *= (stretch / np.maximum(totals, 1e-300))[which.ravel()]

    draws = deviations.reshape(*means.shape, RESAMPLES)
    draws += means[..., None]
    return means, draws


def _resampled_sums(series: Floats, rng: np.random.Generator) -> Floats:
    """Each row's sum over each resample of its columns. In blocks, which bounds the memory on large datasets."""
    count = series.shape[1]
    offsets = np.arange(_BLOCK, dtype=np.int32)[:, None] * count
    sums = np.empty((len(series), RESAMPLES))
    for start in range(0, RESAMPLES, _BLOCK):
        picks = rng.integers(count, size=(_BLOCK, count), dtype=np.int32) + offsets
        times_picked = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
        sums[:, start : start + _BLOCK] = series @ times_picked.astype(np.float64).T
    return sums


def holm(p: Floats) -> Floats:
    """Holm's correction for testing everything along the first axis at once. A NaN is no test."""
    order = np.argsort(p, axis=0)
    ranks = np.arange(len(p)).reshape(-1, *[1] * (p.ndim - 1))
    remaining = (~np.isnan(p)).sum(axis=0) - ranks
    stepped = np.maximum.accumulate(np.take_along_axis(p, order, axis=0) * remaining, axis=0)
    corrected = np.empty_like(p)
    np.put_along_axis(corrected, order, np.minimum(stepped, 1), axis=0)
    return corrected
