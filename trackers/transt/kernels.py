"""Stand-ins for single layers, for inference on x86 processors. They call oneDNN, which is part of PyTorch.

PyTorch's own layers rearrange their weights at every call, and their matrix products leave AMD's AVX-512 unused.
"""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from evaltrack.trackers.transt import winograd

mkldnn = torch.ops.mkldnn

ACTIVATIONS: dict[bool, Any] = {False: ("none", [], ""), True: ("relu", [], "")}
TYPICAL_ROWS = 256  # the packing of a linear layer suits other counts as well
WINOGRAD_SIDE = 16  # on smaller maps, reading the larger weight costs more than is saved


def rectified(layer: nn.Module, inputs: Tensor, *shortcut: Tensor, norm: nn.Module | None = None) -> Tensor:
    """ReLU of the layer's normalised output, plus any shortcut. A stand-in does it in one pass, over the shortcut."""
    if isinstance(layer, StandIn):  # its norm has been folded in
        return layer.added(inputs, *shortcut) if shortcut else layer(inputs, relu=True)
    outputs = layer(inputs) if norm is None else norm(layer(inputs))
    return (outputs.add_(*shortcut) if shortcut else outputs).relu_()


class StandIn(nn.Module):
    """Its `forward` takes the inputs, and whether a ReLU follows."""

    def added(self, inputs: Tensor, shortcut: Tensor) -> Tensor:
        return self(inputs).add_(shortcut).relu_()


class Layer(StandIn):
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


class Linear(Layer):
    def forward(self, tokens: Tensor, relu: bool = False) -> Tensor:
        weight = self.packed(None, lambda: mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS))
        return mkldnn._linear_pointwise.default(tokens, weight, self.bias, *ACTIVATIONS[relu])


class Convolution(Layer):
    """With `same` padding. The best packing depends on the input's shape, and a wrong one is redone at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(weight, bias)
        self.geometry = [dilation * (weight.shape[-1] // 2)] * 2, [stride] * 2, [dilation] * 2, 1

    def forward(self, maps: Tensor, relu: bool = False) -> Tensor:
        return mkldnn._convolution_pointwise.default(*self._operands(maps), *ACTIVATIONS[relu])

    def added(self, inputs: Tensor, shortcut: Tensor) -> Tensor:
        return mkldnn._convolution_pointwise_.binary(shortcut, *self._operands(inputs), "add", None, *ACTIVATIONS[True])

    def _operands(self, maps: Tensor) -> tuple[Any, ...]:
        shape = maps.shape
        weight = self.packed(shape, lambda: mkldnn._reorder_convolution_weight(self.weight, *self.geometry, shape))
        return maps, weight, self.bias, *self.geometry


class WinogradConvolution(Convolution):
    """For 3×3 kernels at stride 1."""

    added = Layer.added

    def forward(self, maps: Tensor, relu: bool = False) -> Tensor:
        if maps.shape[-1] < WINOGRAD_SIDE:
            return super().forward(maps, relu)
        result = winograd.convolve(maps, self.geometry[2][0], self._grouped)
        return result.relu_() if relu else result

    def _grouped(self, tiles: Tensor) -> Tensor:
        geometry, shape = ([0, 0], [1, 1], [1, 1], winograd.SPAN**2), tiles.shape

        def pack() -> tuple[Tensor, Tensor | None]:
            weight = mkldnn._reorder_convolution_weight(winograd.transformed(self.weight), *geometry, shape)
            return weight, None if self.bias is None else winograd.transformed_bias(self.bias)

        return mkldnn._convolution_pointwise.default(tiles, *self.packed(shape, pack), *geometry, *ACTIVATIONS[False])
