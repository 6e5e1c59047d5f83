"""Saves a network as one self-contained safetensors file, and loads that or an official checkpoint."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path
from evaltrack.trackers import weights
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.official import load_official


def save_network(network: Network, path: Path, training: dict[str, Any]) -> None:
    tensors = {name: _smallest_exact(tensor.cpu().contiguous()) for name, tensor in network.state_dict().items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, weights.as_metadata(asdict(network.architecture), training)))


def round_to_half(module: nn.Module) -> None:
    """Halves the size of the saved file. Norm statistics, which can be very small or large, are left as they are."""
    for parameter in module.parameters():
        parameter.data.copy_(parameter.data.half())


def _smallest_exact(tensor: Tensor) -> Tensor:
    """Half precision only where that loses nothing, so that saving never changes a score."""
    return tensor.half() if tensor.is_floating_point() and torch.equal(tensor.half().float(), tensor) else tensor


def load_network(path: Path) -> Network:
    description = weights.read_description(path)
    if description is None:
        network = load_official(path)
    else:
        try:
            network = Network(Architecture.from_dict(description["architecture"]))
            network.load_state_dict(load_file(path))
        except (InputError, KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} does not hold the TransT that it describes: {str(error)[:300]}") from error
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(f"{path} holds weights that are not finite numbers. Use an earlier checkpoint.")
    return network.eval()
