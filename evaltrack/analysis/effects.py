"""What each attribute costs a tracker: by itself, and with the other attributes held fixed."""

from dataclasses import dataclass

import numpy as np

from evaltrack.analysis.bootstrap import RESAMPLES, Estimates, small_sample_stretch
from evaltrack.scoring.measures import Floats

MIN_SPARE_SEQUENCES = 5  # beyond one for each coefficient; fewer leave the noise unknown


@dataclass(frozen=True)
class Effects:
    """One tracker's score on sequences with each attribute, minus its score on those without."""

    raw: Estimates
    adjusted: Estimates


def attribute_effects(flags: np.ndarray, values: Floats, weights: Floats, seed: int) -> Effects:
    """`flags` is (sequences, attributes); `values` and `weights` are one tracker's scores by sequence."""
    used = weights > 0
    flags, values, weights = flags[used], values[used], weights[used]
    present = flags.sum(axis=0)
    testable = (present >= 2) & (len(flags) - present >= 2)

    rng = np.random.default_rng(seed)
    # Each resample scales the residuals by standard normal numbers (a wild bootstrap). The design stays as it is, so
    # a rare attribute cannot drop out of a resample, and hard videos may be noisier than easy ones.
    noise = rng.standard_normal((len(flags), RESAMPLES))

    def regress(columns: np.ndarray, spare_needed: int) -> tuple[Floats, Floats]:
        root = np.sqrt(weights)
        design = np.column_stack([np.ones(len(flags)), flags[:, columns]]) * root[:, None]
        solver = np.linalg.pinv(design, rcond=1e-10)
        coefficients = solver @ (values * root)
        leverage = np.einsum("ij,ji->i", design, solver)
        residuals = (values * root - design @ coefficients) / np.sqrt(np.maximum(1 - leverage, 1e-9))
        spare = len(flags) - round(leverage.sum())
        # A coefficient means nothing if other attributes mark the same sequences, or if one sequence alone sets it.
        separable = np.isclose(np.diag(solver @ design), 1) & (np.abs(solver[:, leverage > 1 - 1e-9]) < 1e-9).all(
            axis=1
        )
        coefficients[~separable | (spare < spare_needed)] = np.nan
        # A coefficient that rests on few sequences has few degrees of freedom (Welch and Satterthwaite).
        freedom = ((solver**2).sum(axis=1) ** 2 / np.maximum((solver**4).sum(axis=1), 1e-300) - 1).clip(
            1, max(spare, 1)
        )
        stretch = np.array([small_sample_stretch(own, own, rng) for own in freedom])
        return coefficients[1:], (coefficients[:, None] + (solver * residuals) @ noise * stretch)[1:]

    raw, adjusted = np.full((2, flags.shape[1]), np.nan)
    raw_draws, adjusted_draws = np.full((2, flags.shape[1], RESAMPLES), np.nan)
    for column in np.flatnonzero(testable):
        raw[[column]], raw_draws[[column]] = regress(np.array([column]), 1)
    if testable.any():
        adjusted[testable], adjusted_draws[testable] = regress(testable, MIN_SPARE_SEQUENCES)
    return Effects(
        Estimates.from_draws(raw, raw_draws, (-1, 1)),
        Estimates.from_draws(adjusted, adjusted_draws, (-np.inf, np.inf)),
    )
