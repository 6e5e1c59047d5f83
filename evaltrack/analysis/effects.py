"""What each attribute costs a tracker: by itself, and with the other attributes held fixed."""

from dataclasses import dataclass

import numpy as np

from evaltrack.analysis.bootstrap import RESAMPLES, Estimates
from evaltrack.core.boxes import Flags
from evaltrack.scoring.measures import Floats

MIN_SPARE_SEQUENCES = 5  # beyond one for each coefficient; fewer leave the noise unknown


@dataclass(frozen=True)
class Effects:
    """One tracker's score on sequences with each attribute, minus its score on those without."""

    raw: Estimates
    adjusted: Estimates


def attribute_effects(flags: Flags, values: Floats, weights: Floats, seed: int) -> Effects:
    """`flags` is (sequences, attributes); `values` and `weights` are one tracker's scores by sequence."""
    used = weights > 0
    flags, values, weights = flags[used], values[used], weights[used]
    present = flags.sum(axis=0)
    testable = (present >= 2) & (len(flags) - present >= 2)

    raw, adjusted = np.full((2, 3, flags.shape[1]), np.nan)
    for column in np.flatnonzero(testable):
        raw[:, [column]] = _regress(flags[:, [column]], values, weights, 1)
    if testable.any():
        adjusted[:, testable] = _regress(flags[:, testable], values, weights, MIN_SPARE_SEQUENCES)

    rng = np.random.default_rng(seed)

    def estimates(coefficients: Floats, errors: Floats, freedom: Floats, limit: float) -> Estimates:
        spread = rng.standard_t(np.nan_to_num(freedom, nan=1)[:, None], (len(freedom), RESAMPLES))
        return Estimates.from_draws(coefficients, coefficients[:, None] + errors[:, None] * spread, (-limit, limit))

    return Effects(estimates(raw[0], raw[1], raw[2], 1), estimates(adjusted[0], adjusted[1], adjusted[2], np.inf))


def _regress(flags: Flags, values: Floats, weights: Floats, spare_needed: int) -> Floats:
    """By weighted least squares: each attribute's coefficient, its standard error and its degrees of freedom.

    The errors are robust (HC2), since hard videos are noisier than easy ones. Resampling would not do here, because a
    rare attribute can drop out of a resample.
    """
    root = np.sqrt(weights)
    design = np.column_stack([np.ones(len(flags)), flags]) * root[:, None]
    solver = np.linalg.pinv(design, rcond=1e-10)
    coefficients = solver @ (values * root)
    leverage = np.einsum("ij,ji->i", design, solver)
    spare = len(flags) - round(leverage.sum())

    residuals = (values * root - design @ coefficients) / np.sqrt(np.maximum(1 - leverage, 1e-9))
    errors = np.linalg.norm(solver * residuals, axis=1)
    # A coefficient that rests on few sequences has few degrees of freedom (Welch and Satterthwaite).
    resting_on = (solver**2).sum(axis=1) ** 2 / np.maximum((solver**4).sum(axis=1), 1e-300)
    freedom = (resting_on - 1).clip(1, max(spare, 1))

    # A coefficient means nothing if other attributes mark the same sequences, or if one sequence alone sets it.
    separable = np.isclose(np.diag(solver @ design), 1) & (np.abs(solver[:, leverage > 1 - 1e-9]) < 1e-9).all(axis=1)
    coefficients[~separable | (spare < spare_needed)] = np.nan
    coefficients[np.abs(coefficients) < 1e-12] = 0  # rounding must not pass for an effect
    return np.array([coefficients, errors, freedom])[:, 1:]
