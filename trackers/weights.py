"""Finds a tracker's weights and says what they are, without loading PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.core.run_record import WeightsInfo

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
TRANST_NOTICE = (
    "The shipped TransT weights are small, CPU-trained models, not the paper's. For those, run "
    "--tracker transt=transt.pth; `evaltrack train --tracker int_transt --init transt.pth` adds the circuits."
)


@dataclass(frozen=True)
class Weights:
    path: Path
    info: WeightsInfo
    notice: str | None = None


def resolve(tracker_name: str, weights: str | Path | None) -> Weights:
    path = SHIPPED / f"{tracker_name}.safetensors" if weights is None else Path(weights).expanduser()
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    description = read_description(path)
    training = description["training"] if description else {}
    label = f"{training['preset']} (shipped)" if weights is None else path.name
    if tracker_name == "int_transt" and not (description and description["architecture"].get("circuits")):
        label += ", circuits untrained"
    info = WeightsInfo(label, sha256(path), training.get("trained_on"))
    stands_in = weights is None and tracker_name in ("transt", "int_transt")
    return Weights(path, info, TRANST_NOTICE if stands_in else None)


def as_metadata(architecture: dict[str, Any], training: dict[str, Any]) -> dict[str, str]:
    return {"evaltrack": json.dumps({"format": FORMAT_VERSION, "architecture": architecture, "training": training})}


def read_description(path: Path) -> dict[str, Any] | None:
    """The `architecture` and `training` that a file of ours records; None for a file of another kind."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("evaltrack")
    except SafetensorError as error:
        if path.suffix.lower() == ".safetensors":
            raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from error
        return None
    if text is None:
        return None
    try:
        description = json.loads(text)
        if description["format"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer evaltrack. Upgrade evaltrack to read it.")
        parts = {part: dict(description[part]) for part in ("architecture", "training")}
        preset, data = parts["training"].get("preset", ""), parts["training"].get("trained_on") or []
        if not (isinstance(data, list) and all(isinstance(name, str) for name in [preset, *data])):
            raise TypeError("preset and trained_on must hold names")
        return parts
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} has a damaged description ({error!r}). Copy it again.") from error
