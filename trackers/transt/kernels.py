"""Stand-ins for single layers, for inference on x86 processors. They call oneDNN, which is part of PyTorch.

PyTorch's own layers rearrange their weights at every call, and their matrix products are slow on AMD processors.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any

import cv2
import torch
from torch import Tensor, nn

from evaltrack.trackers.transt import winograd

onednn, mkldnn = torch.ops.onednn, torch.ops.mkldnn

NO_ACTIVATION: Any = "none", [], ""
FLOAT_OUTPUT = 1.0, 0, torch.float32
TYPICAL_ROWS = 256  # the packing of a linear layer suits other counts as well
WEIGHT_LEVELS = 63  # not 127: without VNNI instructions, pairs of products are summed in 16 bits
WINOGRAD_SIDE = 16  # on smaller maps, reading the larger weight costs more than is saved
SCORES_AT_ONCE = 2**20  # of attention; more would leave the cache
BF16_OCTAVE, BF16_ONE = 128, 127 * 128  # read as integers, the bits of bf16 numbers rise by 128 for each doubling
LARGEST_SCORE_BITS = 0x4648  # 100 octaves; bf16 spans 127 each way, and the sums need room


class Layer(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias
        self._packed: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied, or sent to another process."""
        return vars(self) | {"_packed": {}}

    def packed(self, key: Hashable, pack: Callable[[], Any]) -> Any:
        if key not in self._packed:
            self._packed[key] = pack()
        return self._packed[key]

    def packed_bytes(self, key: Hashable, pack: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The weight in whole numbers, with each output's scale and zero."""

        def quantise() -> tuple[Tensor, Tensor, Tensor]:
            rows = self.weight.flatten(1)
            scales = rows.abs().amax(dim=1).clamp(min=1e-20) / WEIGHT_LEVELS
            levels = (rows / scales[:, None]).round().to(torch.int8).view(self.weight.shape)
            return pack(levels, scales), scales, torch.zeros_like(scales, dtype=torch.int64)

        return self.packed(key, quantise)


class Linear(Layer):
    def forward(self, tokens: Tensor) -> Tensor:
        weight = self.packed(None, lambda: mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS))
        return mkldnn._linear_pointwise.default(tokens, weight, self.bias, *NO_ACTIVATION)


class Int8Linear(Layer):
    def forward(self, tokens: Tensor) -> Tensor:
        weight = self.packed_bytes(None, lambda levels, _: onednn.qlinear_prepack(levels, None))
        return onednn.qlinear_pointwise.default(*_quantised(tokens), *weight, self.bias, *FLOAT_OUTPUT, *NO_ACTIVATION)


class Convolution(Layer):
    """With `same` padding. The best packing depends on the input's shape, and a wrong one is redone at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(weight, bias)
        self.padding = [dilation * (weight.shape[-1] // 2)] * 2
        self.stride, self.dilation = [stride] * 2, [dilation] * 2

    def forward(self, maps: Tensor) -> Tensor:
        return self._convolve(maps, lambda: self.weight, self.bias, self.padding, self.stride, self.dilation, 1)

    def _convolve(self, maps: Tensor, weight: Callable[[], Tensor], bias: Tensor | None, *geometry: Any) -> Tensor:
        shape = maps.shape
        packed = self.packed(shape, lambda: mkldnn._reorder_convolution_weight(weight(), *geometry, shape))
        return mkldnn._convolution_pointwise.default(maps, packed, bias, *geometry, *NO_ACTIVATION)


class WinogradConvolution(Convolution):
    """For 3×3 kernels at stride 1."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[-1] < WINOGRAD_SIDE:
            return super().forward(maps)
        result = winograd.convolve(maps, self.dilation[0], self._grouped)
        return result if self.bias is None else result.add_(self.bias[:, None, None])

    def _grouped(self, tiles: Tensor) -> Tensor:
        geometry = [0, 0], [1, 1], [1, 1], winograd.SPAN**2
        return self._convolve(tiles, lambda: winograd.transformed(self.weight), None, *geometry)


class Int8Convolution(Convolution):
    def forward(self, maps: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.dilation, 1
        pixels, scale, zero = _quantised(maps.permute(0, 2, 3, 1))
        weight = self.packed_bytes(
            (maps.shape, zero > 0),
            lambda levels, scales: onednn.qconv_prepack(levels, scales, scale, zero, *geometry, maps.shape),
        )
        inputs = pixels.permute(0, 3, 1, 2), scale, zero
        return onednn.qconv_pointwise.default(*inputs, *weight, self.bias, *geometry, *FLOAT_OUTPUT, *NO_ACTIVATION)


def _quantised(values: Tensor) -> tuple[Tensor, float, int]:
    """Bytes, their scale, and the byte for zero. The scale spans all `values`, so they must be one sequence's."""
    rows = values.contiguous().view(-1, values.shape[-1])
    low, high = map(float, rows.aminmax())
    if not math.isfinite(high - low):
        raise FloatingPointError("The network's activations are not finite.")
    low, high = min(low, 0), max(high, 1e-20)
    scale = (high - low) / 255
    zero = round(-low / scale)
    levels = cv2.convertScaleAbs(rows.numpy(), alpha=1 / scale, beta=zero)  # one pass, where PyTorch needs four
    return torch.from_numpy(levels).view(values.shape), scale, zero


def bf16_attention(query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0) -> Tensor:
    """PyTorch's fused attention makes no use of AVX-512's bf16 instructions; its matrix products do."""
    key = key - key.mean(dim=-2, keepdim=True)  # the same softmax, from smaller scores
    parts = query * (query.shape[-1] ** -0.5 * BF16_OCTAVE / math.log(2)), key, value
    queries, keys, values = (part.bfloat16().contiguous().flatten(0, 1) for part in parts)
    heads = math.gcd(len(queries), max(1, SCORES_AT_ONCE // (query.shape[-2] * key.shape[-2])))
    # Every group of heads reuses these two, which keeps them in the cache.
    scores = queries.new_empty(heads, query.shape[-2], key.shape[-2])
    bits = torch.empty_like(scores, dtype=torch.int16)
    read, sums = torch.empty_like(queries), queries.new_empty(queries.shape[:2])
    groups = (whole.split(heads) for whole in (queries, keys.mT, values, read, sums))
    for some_queries, some_keys, some_values, some_read, some_sums in zip(*groups, strict=True):
        torch.bmm(some_queries, some_keys, out=scores)
        if _is_in_range(scores):
            # Schraudolph's exponential (1999) writes an exponent into a number's bits. It errs by ±3% and a factor.
            weights = bits.copy_(scores).add_(BF16_ONE).view(torch.bfloat16)
        else:
            weights = scores.mul_(math.log(2) / BF16_OCTAVE).softmax(dim=-1)
        torch.sum(weights, dim=-1, out=some_sums)
        torch.bmm(weights, some_values, out=some_read)
    return read.float().div_(sums.float()[..., None]).view(query.shape)


def _is_in_range(scores: Tensor) -> bool:
    """Signed, the greatest bits are the highest score's, and unsigned the lowest's. Integers compare faster."""
    bits = scores.view(torch.int16).numpy()
    return max(bits.max(), bits.view("uint16").max() & 0x7FFF) < LARGEST_SCORE_BITS
