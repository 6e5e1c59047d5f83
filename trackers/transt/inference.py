"""Makes a network fast on one device at one precision, by replacing its layers. It can no longer be trained."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import nn

from evaltrack.core.errors import InputError, unknown
from evaltrack.trackers.devices import PRECISIONS, autocast, has_fast_bf16
from evaltrack.trackers.transt import attention, kernels
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.fusion import Attention, FeedForward, MatrixConvolution
from evaltrack.trackers.transt.int8 import Int8Convolution, Int8Linear, Int8Pair, Int8Pointwise
from evaltrack.trackers.transt.network import Network

WINOGRAD_CHANNELS = 64  # with fewer, the transforms cost what they save
INT8_CHANNELS = 64  # narrower layers gain little, and read or write what needs precision: pixels, boxes, InT's state
FLOAT_PARTS = ("class_head", "box_head")
CPU_BATCH, GPU_BATCH = (4, 1024), (64, 65536)  # the most sequences, and the most search tokens
LARGEST_KEPT_BLOCK = 31 * 2**20


def prepare(network: Network, device: torch.device, precision: str) -> Callable[[], AbstractContextManager[None]]:
    """Changes `network` in place, and gives the maker of the contexts in which to call it."""
    if precision not in (known := [*PRECISIONS, "int8"]):
        raise unknown("precision", precision, known)
    x86, int8 = device.type == "cpu" and is_x86(), precision == "int8"
    if int8 and not x86:
        raise InputError("--precision int8 needs --device cpu, and an x86 processor with AVX2. Try bf16 or fp32.")
    network.backbone = network.backbone.folded()
    network.eval().requires_grad_(False).to(device)
    if x86 and precision in ("fp32", "int8"):
        _use_kernels(network, int8)
    else:
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(PRECISIONS[precision])  # or autocast would convert the weights at every step
    _keep_freed_memory()
    return autocast(device, "fp32" if int8 else precision)


def best_batch(architecture: Architecture, device: torch.device, precision: str) -> int:
    if precision == "int8":
        return 1  # a must: activations are scaled by their range over the whole batch
    sequences, tokens = CPU_BATCH if device.type == "cpu" else GPU_BATCH
    return max(1, min(sequences, tokens // architecture.grid**2))


def is_x86() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system, to be faulted in again at every step, until it has freed a larger."""
    torch.empty(LARGEST_KEPT_BLOCK, dtype=torch.uint8)


def _use_kernels(network: Network, int8: bool) -> None:
    for name, part in list(network.named_modules()):
        if isinstance(part, nn.Linear | nn.Conv2d):
            network.set_submodule(name, _stand_in(part, int8 and not name.startswith(FLOAT_PARTS)))
        elif isinstance(part, Attention):
            bf16 = int8 and has_fast_bf16(torch.device("cpu"))
            part.attend = attention.bf16_attention if bf16 else attention.packed_attention
    for feed in (part for part in network.modules() if isinstance(part, FeedForward)):
        expand, reduce = feed.get_submodule("expand"), feed.get_submodule("reduce")
        if isinstance(expand, Int8Linear) and isinstance(reduce, Int8Linear):
            feed.pair = Int8Pair(expand, reduce)


def _stand_in(layer: nn.Linear | nn.Conv2d, int8: bool) -> nn.Module:
    if isinstance(layer, nn.Conv2d):
        weight, stride, dilation = layer.weight, layer.stride[0], layer.dilation[0]
    elif isinstance(layer, MatrixConvolution):
        weight, stride, dilation = nn.Parameter(layer.kernel, requires_grad=False), 1, layer.dilation
    elif int8 and min(layer.weight.shape) >= INT8_CHANNELS:
        return Int8Linear(layer.weight, layer.bias)
    elif torch.backends.cpu.get_cpu_capability() == "AVX2":  # without AVX-512, PyTorch's own products are faster
        return layer
    else:
        return kernels.Linear(layer.weight, layer.bias)
    channels, kind = min(weight.shape[:2]), kernels.Convolution
    if int8 and channels >= INT8_CHANNELS:
        if weight.shape[-1] == stride == 1:
            return Int8Pointwise(weight, layer.bias)
        kind = Int8Convolution
    elif weight.shape[-1] == 3 and stride == 1 and channels >= WINOGRAD_CHANNELS:
        kind = kernels.WinogradConvolution
    return kind(weight, layer.bias, stride, dilation)
