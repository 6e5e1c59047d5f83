"""Calls Halide definitions on arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

import halide as hl
import numpy as np
from numpy.typing import NDArray

TARGET = hl.get_host_target()
LANES = TARGET.natural_vector_size(hl.Float(32))
TYPES = {"f": hl.Float(32), "h": hl.Int(16), "b": hl.Int(8)}  # by NumPy's codes
GUARDED, ROUNDED_UP = hl.TailStrategy.GuardWithIf, hl.TailStrategy.RoundUp  # what becomes of a loop's last block

Array = NDArray[Any]
Kind = tuple[str, int]  # of the numbers, and how many axes


def kernel(define: Callable[..., hl.Func]) -> Callable[..., None]:
    """`define(*inputs, **constants)` becomes a function that fills `out`.

    It is compiled at its first call, for all sizes. Every array's last axis must be dense.
    """

    @cache
    def compiled(*kinds: Kind | None, **constants: object) -> hl.Callable:
        parameters = [kind and _parameter(*kind) for kind in kinds]
        result = define(*parameters, **constants)
        _from_zero(result.output_buffer())
        return result.compile_to_callable([each for each in parameters if each is not None], TARGET)

    def run(*inputs: Array | np.float32 | None, out: Array, **constants: object) -> None:
        kinds = [None if each is None else (each.dtype.char, each.ndim) for each in inputs]
        compiled(*kinds, **constants)(*[each for each in inputs if each is not None], out)

    return run


def _parameter(number: str, axes: int) -> hl.ImageParam | hl.Param:
    return _from_zero(hl.ImageParam(TYPES[number], axes)) if axes else hl.Param(TYPES[number])


def _from_zero(buffer: hl.OutputImageParam) -> hl.OutputImageParam:
    for axis in range(buffer.dimensions()):
        buffer.dim(axis).set_min(0)
    return buffer
