"""Makes a network fast on one device at one precision, by replacing its layers. It can no longer be trained."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from evaltrack.core.errors import InputError, unknown
from evaltrack.trackers.devices import PRECISIONS, autocast, has_fast_bf16
from evaltrack.trackers.transt import kernels
from evaltrack.trackers.transt.architecture import STRIDE, Architecture
from evaltrack.trackers.transt.attention import bf16_attention, packed_attention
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
    if not (x86 and precision in ("fp32", "int8")):
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(PRECISIONS[precision])  # or autocast would convert the weights at every step
    elif _compiles(int8):
        _use_compiled(network, int8)
    else:
        _use_libraries(network, int8, bf16_attention if int8 and has_fast_bf16(device) else packed_attention)
    _keep_freed_memory()
    return autocast(device, "fp32" if int8 else precision)


def best_batch(architecture: Architecture, device: torch.device, precision: str) -> int:
    if precision == "int8" and not _compiles(int8=True):
        return 1  # a must: oneDNN's activations are scaled by their range over the whole batch
    sequences, tokens = CPU_BATCH if device.type == "cpu" else GPU_BATCH
    return max(1, min(sequences, tokens // architecture.grid**2))


def is_x86() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() != "AVX2"


def _compiles(int8: bool) -> bool:
    if int8 and has_avx512():  # there, oneDNN has instructions made for int8
        return False
    # Halide's threads would fight PyTorch's for the cores. A long run has a worker, of one thread, on each anyway.
    return torch.get_num_threads() == 1 and find_spec("halide") is not None


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system, to be faulted in again at every step, until it has freed a larger."""
    torch.empty(LARGEST_KEPT_BLOCK, dtype=torch.uint8)


def _use_compiled(network: Network, int8: bool) -> None:
    from evaltrack.trackers.transt import compiled

    _replace_layers(network, int8, compiled.stand_in)
    _use_libraries(network, False, partial(compiled.attend, int8=int8))  # the other layers, in float32
    # A call to each kind of layer: compiling belongs to the start-up, and not to the first frame's time.
    network.backbone(torch.zeros(1, STRIDE, STRIDE, 3))
    network.class_head(network.fusion.begin(network.fusion.at_z[None]))


def _use_libraries(network: Network, int8: bool, attend: Callable[..., Tensor]) -> None:
    _replace_layers(network, int8, _library_stand_in)
    for part in list(network.modules()):
        if isinstance(part, Attention):
            part.attend = attend
        elif isinstance(part, FeedForward):
            expand, reduce = part.get_submodule("expand"), part.get_submodule("reduce")
            if isinstance(expand, Int8Linear) and isinstance(reduce, Int8Linear):
                part.pair = Int8Pair(expand, reduce)


def _replace_layers(network: Network, int8: bool, stand_in: Callable[..., nn.Module | None]) -> None:
    for name, part in list(network.named_modules()):
        if isinstance(part, nn.Linear | nn.Conv2d):
            network.set_submodule(name, stand_in(*_weights(part), int8 and not name.startswith(FLOAT_PARTS)) or part)


def _weights(layer: nn.Linear | nn.Conv2d) -> tuple[Tensor, Tensor | None, int, int]:
    """The weight, bias, stride and dilation."""
    if isinstance(layer, nn.Conv2d):
        return layer.weight, layer.bias, layer.stride[0], layer.dilation[0]
    if isinstance(layer, MatrixConvolution):
        return nn.Parameter(layer.kernel, requires_grad=False), layer.bias, 1, layer.dilation
    return layer.weight, layer.bias, 1, 1


def _library_stand_in(weight: Tensor, bias: Tensor | None, stride: int, dilation: int, int8: bool) -> nn.Module | None:
    channels, kind = min(weight.shape[:2]), kernels.Convolution
    int8 = int8 and channels >= INT8_CHANNELS
    if weight.dim() == 2:
        if int8:
            return Int8Linear(weight, bias)
        return kernels.Linear(weight, bias) if has_avx512() else None  # without, PyTorch's own products are faster
    if int8:
        if weight.shape[-1] == stride == 1:
            return Int8Pointwise(weight, bias)
        kind = Int8Convolution
    elif weight.shape[-1] == 3 and stride == 1 and channels >= WINOGRAD_CHANNELS:
        kind = kernels.WinogradConvolution
    return kind(weight, bias, stride, dilation)
