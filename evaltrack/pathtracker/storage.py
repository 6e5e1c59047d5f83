"""A network as one safetensors file that describes itself."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path
from evaltrack.pathtracker.networks import Network, new_network
from evaltrack.pathtracker.recipes import Architecture
from evaltrack.trackers.weights import as_metadata, read_description

SHIPPED = Path(__file__).parent / "shipped" / "int.safetensors"


def save_network(network: Network, path: Path, training: dict[str, Any]) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, as_metadata({"pathtracker": asdict(network.architecture)}, training)))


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
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(f"{path} holds weights that are not finite numbers. Train it again with a lower rate.")
    return network.eval(), description["training"]
