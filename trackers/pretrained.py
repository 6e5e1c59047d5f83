"""Other people's models in the transformers layout: a local folder, or a name on the Hugging Face Hub."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter, sha256
from evaltrack.core.run_record import WeightsInfo

_CONFIG = "config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass
class Pretrained:
    path: Path | str  # a folder, or a name on the hub
    notice: str | None = None

    @property
    def label(self) -> str:
        return self.path.name if isinstance(self.path, Path) else self.path

    @cached_property
    def info(self) -> WeightsInfo:
        """Hashes the contents, since a name on the hub can come to mean other weights. This may download them."""
        folder = self.path if isinstance(self.path, Path) else _download(self.path)
        digests = " ".join(map(sha256, [folder / _CONFIG, *_tensor_files(folder)]))
        return WeightsInfo(self.label, hashlib.sha256(digests.encode()).hexdigest())


def find(given: str | Path) -> Pretrained:
    """A folder wins over a model of the same name on the hub, as it does in transformers."""
    folder = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100 (a link keeps its own name)
    if not folder.exists() and _HUB_NAME.fullmatch(name := Path(given).as_posix()):
        return Pretrained(name)
    _check(folder, str(given))
    return Pretrained(folder)


def _check(folder: Path, shown: str) -> None:
    if not ((folder / _CONFIG).is_file() and _tensor_files(folder)):
        raise InputError(
            f"The weights {shown} are not a folder with {_CONFIG} and model.safetensors. "
            "Give a folder that transformers saved, or OWNER/NAME of such a model on the Hugging Face Hub."
        )


def _tensor_files(folder: Path) -> list[Path]:
    found = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    return [path for path in found if not is_clutter(path.name)]


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    offline = bool(os.environ.get("EVALTRACK_OFFLINE"))
    try:
        folder = Path(snapshot_download(name, allow_patterns=[_CONFIG, "*.safetensors"], local_files_only=offline))
    except Exception as error:  # the client's errors share no base class
        reason = "EVALTRACK_OFFLINE is set" if offline else type(error).__name__
        raise InputError(
            f"There is no folder {name}, and it could not be fetched from the Hugging Face Hub ({reason}). "
            "Check the name, or give a local copy with --weights FOLDER."
        ) from error
    _check(folder, name)
    return folder
