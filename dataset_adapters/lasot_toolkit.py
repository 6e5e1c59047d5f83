"""Downloads the annotations of LaSOT's test set, which are all that scoring needs."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import read_boxes, read_bytes, read_integers
from evaltrack.dataset_adapters import lasot_attributes
from evaltrack.dataset_adapters.archives import Place
from evaltrack.dataset_adapters.lasot import official_names

# Of the numbers, as `labels_digest` takes them.
LABELS_SHA256 = "72b8a59e51a17e654c44fed4b0a4353563edf07c7d834c0d40bf9d46ea80d56e"
STATEMENT = (
    "To download: LaSOT's evaluation toolkit, of which the test set's annotations (about 12 MB) are kept in {root}\n"
    f"Terms: those at {lasot_attributes.REPOSITORY}. The dataset is for personal, academic and educational use."
)


def download_annotations(root: Path) -> None:
    """Names come from the official list, not from the archive, and the folder appears only when it is whole."""
    names = official_names("test")
    with lasot_attributes.downloaded_annotations() as annos:
        lasot_attributes.remember(annos, names)
        if labels_digest(annos, names) != LABELS_SHA256:
            raise InputError(f"{lasot_attributes.ARCHIVE_URL} gave other annotations than LaSOT's. Try again later.")
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root, prefix=".download") as scratch:
            copy = Path(scratch, "annos")
            for folder in ("", "absent/", "att/"):
                (copy / folder).mkdir()
                for file in (f"{folder}{name}.txt" for name in names):
                    (copy / file).write_bytes(read_bytes(annos / file))
            copy.rename(root / "annos")


def labels_digest(annos: Place, names: list[str]) -> str:
    digest = hashlib.sha256()
    for name in sorted(names):
        for numbers in (read_boxes(annos / f"{name}.txt"), read_integers(annos / "absent" / f"{name}.txt")):
            digest.update(np.asarray(numbers, "<f8").tobytes())
    return digest.hexdigest()
