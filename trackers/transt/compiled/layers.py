"""Compiled stand-ins for linear layers and convolutions."""

import halide as hl
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evaltrack.trackers.transt import winograd
from evaltrack.trackers.transt.compiled.jit import ROUNDED_UP, Array, kernel
from evaltrack.trackers.transt.compiled.products import MULTIPLE, PANEL, Product
from evaltrack.trackers.transt.compiled.sums import raised
from evaltrack.trackers.transt.kernels import StandIn
from evaltrack.trackers.transt.winograd import SPAN, TILE

LEAST_IN_BYTES = 2**16  # weights. Smaller layers would save little time, and make much of the error.
FLOORS = {False: np.float32(-np.inf), True: np.float32(0)}  # by whether a ReLU follows


def stand_in(weight: Tensor, bias: Tensor | None, stride: int, dilation: int, int8: bool) -> StandIn | None:
    if any(size % MULTIPLE for size in weight.shape[:2]):
        return None
    bias = torch.zeros(len(weight)) if bias is None else bias.detach()
    dtype = torch.int16 if int8 else torch.float32
    if weight.shape[2:] == (3, 3) and stride == 1:
        return Winograd(weight, bias, dilation, dtype)  # never in bytes, whose errors the transforms would magnify
    in_bytes = int8 and weight.numel() >= LEAST_IN_BYTES
    product = Product(weight.movedim(1, -1).flatten(1)[None], bias, torch.int8 if in_bytes else dtype)
    return Linear(product) if weight.dim() == 2 else Convolution(product, weight.shape[-1], stride, dilation)


class Linear(StandIn):
    def __init__(self, product: Product) -> None:
        super().__init__()
        self.product = product

    def forward(self, tokens: Tensor, relu: bool = False) -> Tensor:
        return self.product(tokens, FLOORS[relu])


class Convolution(StandIn):
    """With `same` padding. Each patch of the input is a row of the product."""

    def __init__(self, product: Product, side: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.product, self.stride, self.dilation, self.margin = product, stride, dilation, dilation * (side // 2)

    def forward(self, maps: Tensor, relu: bool = False) -> Tensor:
        return self.product(self._patches(maps), FLOORS[relu]).permute(0, 3, 1, 2)

    def added(self, inputs: Tensor, shortcut: Tensor) -> Tensor:
        return self.product(self._patches(inputs), FLOORS[True], shortcut.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def _patches(self, maps: Tensor) -> Tensor:
        pixels, span = maps.permute(0, 2, 3, 1), 2 * self.margin + 1
        if not self.margin:
            return pixels[:, :: self.stride, :: self.stride]
        padded = functional.pad(pixels, (0, 0, *[self.margin] * 4))
        windows = padded.unfold(1, span, self.stride).unfold(2, span, self.stride)
        return windows[..., :: self.dilation, :: self.dilation].movedim(3, -1).flatten(3)


class Winograd(StandIn):
    def __init__(self, weight: Tensor, bias: Tensor, dilation: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.bias, self.dilation = bias.numpy(), dilation
        weights = winograd.transformed(weight).view(SPAN**2, *weight.shape[:2])
        self.product = Product(weights, torch.zeros_like(bias), dtype)

    def forward(self, maps: Tensor, relu: bool = False) -> Tensor:
        tiles = winograd.phases(maps, self.dilation).unfold(4, SPAN, TILE).unfold(3, SPAN, TILE).movedim(5, -1)
        spread = torch.empty(SPAN, SPAN, *tiles.shape[:5], maps.shape[1])
        _transform(tiles.numpy(), None, None, out=_by_tile(spread), inwards=True)
        products = self.product(spread, FLOORS[False])
        result, result_tiles = winograd.empty_result(maps, self.dilation, products.shape[-1])
        _transform(_by_tile(products), self.bias, FLOORS[relu], out=result_tiles.numpy(), inwards=False)
        return result


def _by_tile(spread: Tensor) -> Array:
    """Products take a tile's values as their groups, which come first. Transforms take them next to the channels."""
    return spread.movedim((0, 1), (5, 6)).numpy()


@kernel
def _transform(tiles: hl.ImageParam, bias: hl.ImageParam | None, floor: hl.Param | None, inwards: bool) -> hl.Func:
    """Applies the transform down each tile and then across it. Tiles are (..., x, y, channels)."""
    matrix = winograd.INWARDS if inwards else winograd.OUTWARDS
    channel, y, x, *tile = (hl.Var() for _ in range(tiles.dimensions()))
    down, result = hl.Func(), hl.Func()
    down[channel, y, x, *tile] = _applied(matrix, y, [tiles[channel, each, x, *tile] for each in range(SPAN)])
    across = _applied(matrix, x, [down[channel, y, each, *tile] for each in range(SPAN)])
    result[channel, y, x, *tile] = across if bias is None else raised(across + bias[channel], floor)

    result.bound(x, 0, len(matrix)).bound(y, 0, len(matrix)).reorder(x, channel, y).unroll(x)
    down.compute_at(result, tile[0]).reorder(y, channel).unroll(y)
    for stage in result, down:
        stage.vectorize(channel, PANEL, ROUNDED_UP).never_partition_all()
    return result


def _applied(matrix: Array, row: hl.Var, values: list[hl.Expr]) -> hl.Expr:
    """One row's product with `values`. Once the rows are unrolled, no choice is left, and no product with zero."""
    terms = (zip(entries, values, strict=True) for entries in matrix.tolist())
    return hl.mux(row, [sum(hl.f32(entry) * value for entry, value in each if abs(entry) > 1e-9) for each in terms])
