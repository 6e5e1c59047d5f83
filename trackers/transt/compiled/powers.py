"""Powers of two for a softmax. Read as integers, the bits of a float rise by OCTAVE for each doubling."""

import halide as hl
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

OCTAVE, ONE = 2**23, 127 * 2**23
LEAST = -60  # less would lead to subnormal numbers, which are slow
NEAR_ZERO = Chebyshev.interpolate(np.exp2, 4, (-0.5, 0.5)).convert(kind=Polynomial).coef.tolist()


def close(exponent: hl.Expr) -> hl.Expr:
    """Within 4 parts in a million: a polynomial of the exponent's fraction, with the rest added to its bits."""
    exponent, large = hl.max(exponent, LEAST), hl.f32(1.5 * OCTAVE)
    rounded = hl.strict_float(exponent + large)  # its last bits hold the nearest whole number
    fraction, power = exponent - hl.strict_float(rounded - large), hl.f32(0)
    for coefficient in reversed(NEAR_ZERO):
        power = power * fraction + hl.f32(coefficient)
    return hl.reinterpret(hl.Float(32), hl.reinterpret(hl.Int(32), power) + (hl.reinterpret(hl.Int(32), rounded) << 23))


def rough(exponent: hl.Expr, factor: hl.Expr, offset: int) -> hl.Expr:
    """Of exponent × factor + offset, by Schraudolph's method (1999), which errs by ±3% and a constant factor."""
    return hl.reinterpret(hl.Float(32), hl.i32(hl.max(exponent * (factor * OCTAVE) + (ONE + offset * OCTAVE), 0)))
