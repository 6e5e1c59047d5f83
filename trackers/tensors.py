"""Writes any network's weights file, and checks what was read from one."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path
from evaltrack.trackers.weights import as_metadata


def save_weights(network: nn.Module, path: Path, architecture: dict[str, Any], training: dict[str, Any]) -> None:
    tensors = {name: _smallest_exact(tensor.cpu().contiguous()) for name, tensor in network.state_dict().items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, as_metadata(architecture, training)))


def check_finite(network: nn.Module, path: Path) -> None:
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(f"{path} holds weights that are not finite numbers. Use an earlier checkpoint.")


def round_to_half(module: nn.Module) -> None:
    """Halves the size of the saved file. Norm statistics, which can be very small or large, are left as they are."""
    for parameter in module.parameters():
        parameter.data.copy_(parameter.data.half())


def _smallest_exact(tensor: Tensor) -> Tensor:
    """Half precision only where that loses nothing, so that saving never changes a score."""
    return tensor.half() if tensor.is_floating_point() and torch.equal(tensor.half().float(), tensor) else tensor
