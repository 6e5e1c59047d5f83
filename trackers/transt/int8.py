"""Stand-ins that multiply bytes. Weights have a scale for each output, and activations one for each call."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor, nn

from evaltrack.trackers.transt.kernels import ACTIVATIONS, Convolution, Layer

onednn = torch.ops.onednn

FLOAT_OUTPUT = 1.0, 0, torch.float32
WEIGHT_LEVELS = 63  # not 127: without VNNI instructions, pairs of products are summed in 16 bits
SAMPLE_STRIDE, SAMPLE_MARGIN = 17, 1.6  # the stride shares no factor with a grid's side, so it meets every column


class Bytes(NamedTuple):
    levels: Tensor
    scale: float
    zero: int  # the level that stands for 0


class Int8Linear(Layer):
    def forward(self, tokens: Tensor, relu: bool = False) -> Tensor:
        return self.multiply(_quantised(tokens), relu)

    def multiply(self, tokens: Bytes, relu: bool = False, output: tuple[Any, ...] = FLOAT_OUTPUT) -> Tensor:
        return onednn.qlinear_pointwise.default(*tokens, *self._bytes(), self.bias, *output, *ACTIVATIONS[relu])

    def _bytes(self) -> tuple[Tensor, Tensor, Tensor]:
        return _packed_bytes(self, None, lambda levels, _: onednn.qlinear_prepack(levels.flatten(1), None))


class Int8Pointwise(Int8Linear):
    """A 1×1 convolution at stride 1. Only as a linear layer can it add to a shortcut in place."""

    def forward(self, tokens: Tensor, relu: bool = False) -> Tensor:
        return super().forward(tokens.permute(0, 2, 3, 1), relu).permute(0, 3, 1, 2)

    def added(self, inputs: Tensor, shortcut: Tensor) -> Tensor:
        pixels, total = _quantised(inputs.permute(0, 2, 3, 1)), shortcut.permute(0, 2, 3, 1).contiguous()
        operands, unscaled_sum = (*pixels, *self._bytes(), total, self.bias), (1.0, 0, "sum", 1.0)
        result = onednn.qlinear_pointwise.binary(*operands, *FLOAT_OUTPUT, *unscaled_sum, *ACTIVATIONS[True])
        return result.permute(0, 3, 1, 2)


class Int8Convolution(Convolution):
    added = Layer.added

    def forward(self, maps: Tensor, relu: bool = False) -> Tensor:
        padding, stride, dilation, groups = self.geometry
        geometry = stride, padding, dilation, groups
        pixels, scale, zero = _quantised(maps.permute(0, 2, 3, 1))
        weight = _packed_bytes(
            self,
            (maps.shape, zero > 0),
            lambda levels, scales: onednn.qconv_prepack(levels, scales, scale, zero, *geometry, maps.shape),
        )
        inputs = pixels.permute(0, 3, 1, 2), scale, zero
        return onednn.qconv_pointwise.default(*inputs, *weight, self.bias, *geometry, *FLOAT_OUTPUT, *ACTIVATIONS[relu])


class Int8Pair(nn.Module):
    """Two linear layers around a ReLU. What passes between them stays in bytes, at a scale guessed from some tokens."""

    def __init__(self, expand: Int8Linear, reduce: Int8Linear) -> None:
        super().__init__()
        self.expand, self.reduce = expand, reduce

    def forward(self, tokens: Tensor) -> Tensor:
        inputs = _quantised(tokens)
        sample = inputs._replace(levels=inputs.levels[:, ::SAMPLE_STRIDE].contiguous())
        scale = max(SAMPLE_MARGIN * float(self.expand.multiply(sample).amax()), 1e-20) / 255
        hidden = self.expand.multiply(inputs, relu=True, output=(scale, 0, None))
        if hidden.numpy().max() == 255:  # the guess was too low
            return self.reduce(self.expand.multiply(inputs, relu=True))
        return self.reduce.multiply(Bytes(hidden, scale, 0))


def _packed_bytes(
    layer: Layer, key: Hashable, pack: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """The weight in whole numbers, with each output's scale and zero."""

    def quantise() -> tuple[Tensor, Tensor, Tensor]:
        rows = layer.weight.flatten(1)
        scales = rows.abs().amax(dim=1).clamp(min=1e-20) / WEIGHT_LEVELS
        levels = (rows / scales[:, None]).round().to(torch.int8).view(layer.weight.shape)
        return pack(levels, scales), scales, torch.zeros_like(scales, dtype=torch.int64)

    return layer.packed(key, quantise)


def _quantised(values: Tensor) -> Bytes:
    """The scale spans all `values`, so they must be one sequence's."""
    rows = values.contiguous().view(-1, values.shape[-1])
    low, high = map(float, rows.aminmax())
    if not math.isfinite(high - low):
        raise FloatingPointError("The network's activations are not finite.")
    low, high = min(low, 0), max(high, 1e-20)
    scale = (high - low) / 255
    zero = round(-low / scale)
    levels = cv2.convertScaleAbs(rows.numpy(), alpha=1 / scale, beta=zero)  # one pass, where PyTorch needs four
    return Bytes(torch.from_numpy(levels).view(values.shape), scale, zero)
