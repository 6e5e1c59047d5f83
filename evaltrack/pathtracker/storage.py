"""Loads a PathTracker model from its weights file."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from evaltrack.core.errors import InputError
from evaltrack.pathtracker.networks import Network, new_network
from evaltrack.pathtracker.recipes import Architecture
from evaltrack.trackers.tensors import check_finite
from evaltrack.trackers.weights import read_description

SHIPPED = Path(__file__).parent / "shipped" / "int.safetensors"


def load_network(path: Path, model: str = "") -> tuple[Network, dict[str, Any]]:
    """The network, and the record of its training. A `model` says which one it has to be."""
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    description = read_description(path)
    if not description or "pathtracker" not in description["architecture"]:
        raise InputError(f"{path} holds no PathTracker model. `evaltrack pathtracker train` makes one.")
    try:
        network = new_network(Architecture(**description["architecture"]["pathtracker"]))
        network.load_state_dict(load_file(path))
    except (InputError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the model that it describes: {str(error)[:300]}") from error
    if model and network.architecture.model != model:
        raise InputError(f"{path} holds {network.architecture.model}, not {model}.")
    check_finite(network, path)
    return network.eval(), description["training"]
