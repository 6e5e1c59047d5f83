"""Winograd's F(4×4, 3×3): a 3×3 convolution with a quarter of the multiplications (Lavin and Gray, CVPR 2016).

Each 6×6 tile of the input is transformed, its 36 values go through a 1×1 convolution each, and the results are
transformed back into 4×4 outputs. The transforms use NumPy, whose small products read and write strided views.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

TILE, SPAN = 4, 6
POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # in place of the usual 0, ±1, ±2, to keep the transforms' entries small


def _evaluation(terms: int) -> NDArray[np.float64]:
    """(6, terms): evaluates a polynomial at the points and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


INWARDS = np.ascontiguousarray(np.linalg.inv(_evaluation(SPAN)).T, np.float32)
OUTWARDS = np.ascontiguousarray(_evaluation(TILE).T, np.float32)


def transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> the weight of a 1×1 convolution with 36 groups, a tile's values column by column."""
    both_axes = torch.from_numpy(np.kron(_evaluation(3), _evaluation(3))).float()
    return (both_axes @ weight.mT.reshape(-1, 9).T).view(-1, weight.shape[1], 1, 1)


def transformed_bias(bias: Tensor) -> Tensor:
    """That convolution's bias: the values of a tile that transform back into a constant."""
    constant = torch.from_numpy(np.linalg.pinv(_evaluation(TILE).T).sum(axis=1))
    return torch.kron(torch.kron(constant, constant).float(), bias)


def phases(maps: Tensor, dilation: int) -> Tensor:
    """A dilated convolution is a plain one on each of dilation² interleaved maps: (batch, d, d, y, x, channels).

    They are padded to whole tiles.
    """
    margins = dilation, dilation + -maps.shape[-1] % (TILE * dilation)
    padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, *margins, *margins)).contiguous()
    return padded.unflatten(2, (-1, dilation)).unflatten(1, (-1, dilation)).permute(0, 2, 4, 1, 3, 5)


def empty_result(maps: Tensor, dilation: int, channels: int) -> tuple[Tensor, Tensor]:
    """Maps of the same size, and a view of them by tiles: (batch, d, d, tile's y, tile's x, x, y, channels)."""
    batch, _, side, _ = maps.shape
    tiles = math.ceil(side / (TILE * dilation))
    result = torch.empty(batch, tiles, TILE, dilation, tiles, TILE, dilation, channels)
    covered = result.flatten(4, 6).flatten(1, 3)
    return covered[:, :side, :side].permute(0, 3, 1, 2), result.permute(0, 3, 6, 1, 4, 5, 2, 7)


def convolve(maps: Tensor, dilation: int, grouped: Callable[[Tensor], Tensor]) -> Tensor:
    """Square maps keep their size. `grouped` applies the transformed weight."""
    spread = _inwards(_inwards(phases(maps, dilation), axis=3).flatten(-2), axis=4)
    # All tiles form one map, so that each group's weight is read from memory once.
    products = grouped(spread.view(1, -1, spread.shape[3] * dilation, SPAN * spread.shape[-1]).permute(0, 3, 1, 2))
    columns = OUTWARDS @ products.permute(0, 2, 3, 1).view(*spread.shape[:-1], -1).numpy()
    result, by_tile = empty_result(maps, dilation, columns.shape[-1] // SPAN)
    np.matmul(OUTWARDS, columns.reshape(*columns.shape[:-1], SPAN, -1), out=by_tile.numpy())
    return result


def _inwards(values: Tensor, axis: int) -> Tensor:
    """Cuts an axis into overlapping tiles, whose 6 transformed values come before the last axis."""
    return torch.from_numpy(np.matmul(INWARDS, values.unfold(axis, SPAN, TILE).mT.numpy(), order="C"))
