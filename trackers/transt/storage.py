"""Loads a TransT from a weights file of ours, or from an official checkpoint."""

from pathlib import Path

from safetensors.torch import load_file

from evaltrack.core.errors import InputError
from evaltrack.trackers import weights
from evaltrack.trackers.tensors import check_finite
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.official import load_official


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
    check_finite(network, path)
    return network.eval()
