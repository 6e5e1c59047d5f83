"""Products of rows (groups, ..., inputs) with fixed weights (groups, outputs, inputs), in floats or whole numbers."""

import halide as hl
import numpy as np
import torch
from torch import Tensor

from evaltrack.trackers.transt.compiled.jit import GUARDED, LANES, ROUNDED_UP, Array, kernel
from evaltrack.trackers.transt.compiled.sums import extended, of_bytes, of_words, raised, rounded

PANEL, ROWS = 2 * LANES, 6  # a tile's outputs and rows: twelve of AVX2's sixteen registers
FLOAT_BLOCK, WHOLE_BLOCK = 2**16, 2**17  # words of weights that stay in the cache while all rows pass
MULTIPLE = 64  # of the inputs and of the outputs; also the run of `of_bytes`
INPUT_LEVELS = {8: 90, 16: 4095}  # by bits. A sum's room is shared: more levels here would leave the weights fewer.

x, output, row, group, panel, tile, block = hl.vars("x output row group panel tile block")


class Product:
    def __init__(self, weights: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.groups, self.outputs, _ = weights.shape
        self.whole = not dtype.is_floating_point
        operands = _quantised(weights, dtype) if self.whole else [_panels(weights)]
        self.operands = [each.numpy() for each in (*operands, bias)]

    def __call__(self, rows: Tensor, floor: np.float32, shortcut: Tensor | None = None) -> Tensor:
        """Adds the bias and any shortcut, and raises the results to `floor`."""
        result = torch.empty(*rows.shape[:-1], self.outputs)
        multiply, added = _multiply_whole if self.whole else _multiply_floats, self._grouped(shortcut)
        multiply(self._grouped(rows), *self.operands, added, floor, out=self._grouped(result))
        return result

    def _grouped(self, rows: Tensor | None) -> Array | None:
        return None if rows is None else rows.contiguous().numpy().reshape(self.groups, -1, rows.shape[-1])


def _panels(weights: Tensor) -> Tensor:
    """The order in which they are read: by panel, then by 32-bit word of the inputs, then by output."""
    words = weights.contiguous().view(torch.int32)
    return words.unflatten(1, (-1, PANEL)).mT.contiguous().view(weights.dtype)


def _quantised(weights: Tensor, dtype: torch.dtype) -> list[Tensor]:
    """The levels, and each output's scale and total. The scale is the finest at which no input can overflow a sum."""
    number = torch.iinfo(dtype)
    if number.bits == 8:
        by_half = weights.unflatten(2, (-1, MULTIPLE // 4, 2, 2)).transpose(3, 4)
        summed = by_half.flatten(4).flatten(2, 3)
    else:
        summed = weights[:, :, None]
    heaviest = (summed.abs().sum(dim=3) + summed.sum(dim=3).abs()).amax(dim=2) / 2  # of the weights of one sign
    room = (2 ** (2 * number.bits - 1) - 1) // INPUT_LEVELS[number.bits] - summed.shape[3] / 2  # less the rounding
    scales = torch.maximum(heaviest / room, weights.abs().amax(dim=2) / number.max).clamp(min=1e-20)
    levels = (weights / scales[..., None]).round()
    return [_panels(levels.to(dtype)), scales, levels.sum(dim=2)]


@kernel
def _multiply_floats(
    rows: hl.ImageParam, weights: hl.ImageParam, bias: hl.ImageParam, shortcut: hl.ImageParam | None, floor: hl.Param
) -> hl.Func:
    products = of_words(extended(rows), _columns(weights), rows.width())
    value = products[output, row, group] + bias[output]
    return _in_tiles(products, value, shortcut, floor, FLOAT_BLOCK // weights.height())


@kernel
def _multiply_whole(
    rows: hl.ImageParam,
    weights: hl.ImageParam,
    scales: hl.ImageParam,
    totals: hl.ImageParam,
    bias: hl.ImageParam,
    shortcut: hl.ImageParam | None,
    floor: hl.Param,
) -> hl.Func:
    """Each row is rounded to levels that span its own range, so none depends on the rest of its batch."""
    inputs, width, bits = extended(rows), rows.width(), weights.type().bits()
    ends, low, step, levels = hl.funcs("ends low step levels")
    along, across = hl.RDom([(0, width // LANES)]).x, hl.RDom([(0, LANES)]).x
    value = inputs[LANES * along + x, row, group]
    ends[x, row, group] = hl.f32(0), hl.f32(1e-20)
    ends[x, row, group] = hl.min(ends[x, row, group][0], value), hl.max(ends[x, row, group][1], value)
    low[row, group] = step[row, group] = hl.f32(0)
    low[row, group] = hl.min(low[row, group], ends[across, row, group][0])
    step[row, group] = hl.max(step[row, group], (ends[across, row, group][1] - low[row, group]) / INPUT_LEVELS[bits])
    level = rounded((inputs[x, row, group] - low[row, group]) * (1 / step[row, group]))
    levels[x, row, group] = hl.u8_sat(level) if bits == 8 else level

    columns = _columns(weights)
    products = of_bytes(levels, columns, width, MULTIPLE) if bits == 8 else of_words(levels, columns, width)
    unscaled = products[output, row, group] * step[row, group] + low[row, group] * totals[output, group]
    value = unscaled * scales[output, group] + bias[output] + hl.strict_float(inputs[0, row, group] * 0)  # keeps a NaN

    result = _in_tiles(products, value, shortcut, floor, WHOLE_BLOCK // weights.height())
    for stage in ends, low, step, levels:
        stage.compute_at(result, tile).bound_extent(row, ROWS)
    ends.vectorize(x).unroll(row).update().reorder(x, row, along).vectorize(x).unroll(row)
    for stage in low, step:
        stage.update().atomic().vectorize(across)
    levels.vectorize(x, 4 * LANES, ROUNDED_UP).hoist_storage_root().never_partition_all()
    return result


def _columns(weights: hl.ImageParam) -> hl.Func:
    """Reads the panels as if they lay side by side."""
    width, word = PANEL * 32 // weights.type().bits(), hl.Var()
    weights.dim(1).set_stride(width)
    return hl.lambda_func(x, word, group, weights[x % width, word, x // width, group])


def _in_tiles(
    products: hl.Func, value: hl.Expr, shortcut: hl.ImageParam | None, floor: hl.Param, block_width: hl.Expr
) -> hl.Func:
    result = hl.Func()
    result[output, row, group] = raised(value if shortcut is None else value + shortcut[output, row, group], floor)

    result.split(output, panel, output, PANEL, ROUNDED_UP).split(row, tile, row, ROWS, GUARDED)
    result.split(panel, block, panel, hl.max(1, block_width // PANEL), GUARDED)
    result.reorder(output, row, panel, tile, block).vectorize(output).unroll(row)
    products.compute_at(result, panel).bound_extent(products.args()[1], ROWS)
    return result
