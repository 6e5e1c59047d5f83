"""Still images with COCO-format annotations, in folders or zips. Each object is one training example."""

import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image, has_area
from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.frames import is_image
from evaltrack.dataset_adapters.images import MAX_BYTES, decode
from evaltrack.dataset_adapters.layout import subfolders, wrong_layout
from evaltrack.dataset_adapters.zips import Zip

log = logging.getLogger("evaltrack")

LAYOUT = """\
  instances*.json or .json.gz   here, in annotations/, or in a zip (with several, the one with 'train' in its name)
  the images that it names      in folders or zips, up to two levels down"""

MAX_ANNOTATION_BYTES = 2 * 2**30  # unpacked; four times those of COCO 2017
MOST_FAULTS = 20  # images in a row, after which it is the dataset that is at fault

_ANNOTATIONS = re.compile(r"(.*instances.*|.*annotations.*)\.json(\.gz)?", re.IGNORECASE)


@dataclass(frozen=True)
class StoredFile:
    name: str  # a path, or a member of `archive`
    archive: Zip | None = None

    def read(self, limit: int) -> bytes:
        if self.archive:
            return self.archive.read(self.name, limit)
        try:
            if Path(self.name).stat().st_size > limit:
                raise InputError(f"{self} is over the limit of {limit >> 20} MB for such a file.")
            return Path(self.name).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {self}: {error.strerror}. Restore it.") from error

    def __str__(self) -> str:
        return f"{self.archive.path}/{self.name}" if self.archive else self.name


@dataclass(eq=False)
class Still:
    """Take `image()` before `box` and `polygons`: a still whose image is damaged turns into another one.

    Otherwise one bad file would stop a run of days, and every resumption at the same step.
    """

    file: StoredFile
    box: Boxes
    polygons: tuple[NDArray[np.float32], ...]  # each (points, 2); none where only the box is known
    spares: list["Still"] = field(default_factory=list, repr=False)  # of other images; with polygons if this has them

    def image(self) -> Image:
        for still in (self, *self.spares):
            try:
                image = decode(still.file.read(MAX_BYTES), still.file)
            except InputError as error:
                fault = str(error)
                _warn_once(fault)
            else:
                self.file, self.box, self.polygons = still.file, still.box, still.polygons
                return image
        raise InputError(fault)


@cache
def _warn_once(fault: str) -> None:
    log.warning(f"Training passes over damaged data: {fault}")


def load_stills(root: Path) -> list[Still]:
    files = list(_walk(root, depth=2))
    source = _annotation_file(root, files)
    images: dict[str, list[StoredFile]] = {}
    for file in files:
        if is_image(file.name):
            images.setdefault(PurePosixPath(file.name).name, []).append(file)
    try:
        content = json.loads(_unpacked(source))
        names = {image["id"]: image["file_name"].replace("\\", "/") for image in content["images"]}
        objects = [(names[entry["image_id"]], entry) for entry in content["annotations"] if not entry.get("iscrowd")]
        found = {name: _match(name, images) for name, _ in objects}
        if missing := [name for name, file in found.items() if file is None]:
            raise InputError(f"{source} names {len(missing)} image(s) that are not in {root}: {some_of(missing)}.")
        stills = [_still(image, entry) for name, entry in objects if (image := found[name])]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{source} is not a whole COCO annotation file ({error!r}).") from error
    stills = [still for still in stills if has_area(still.box)]
    for outlined in (True, False):
        _give_spares([still for still in stills if bool(still.polygons) == outlined])
    return stills


def _unpacked(source: StoredFile) -> bytes:
    data = source.read(MAX_ANNOTATION_BYTES)
    if not source.name.lower().endswith(".gz"):
        return data
    with gzip.open(io.BytesIO(data)) as file:
        if file.seek(MAX_ANNOTATION_BYTES + 1) > MAX_ANNOTATION_BYTES:
            raise InputError(f"{source} unpacks to over the limit of {MAX_ANNOTATION_BYTES >> 30} GB for annotations.")
    return gzip.decompress(data)


def _give_spares(stills: list[Still]) -> None:
    """A copy of one object from each of some images, the same for all."""
    by_image = list({still.file: still for still in stills}.values())
    spares = [replace(still) for still in by_image[:: max(len(by_image) // MOST_FAULTS, 1)][:MOST_FAULTS]]
    for still in stills:
        still.spares = spares


def _still(file: StoredFile, entry: dict[str, Any]) -> Still:
    outline = entry.get("segmentation")
    polygons = outline if isinstance(outline, list) else []  # a dictionary is a run-length mask
    points = tuple(np.array(polygon, np.float32).reshape(-1, 2) for polygon in polygons if len(polygon) >= 6)
    return Still(file, np.array(entry["bbox"], np.float64).reshape(4), points)


def _match(name: str, images: dict[str, list[StoredFile]]) -> StoredFile | None:
    candidates = images.get(PurePosixPath(name).name, [])
    if len(candidates) > 1:
        candidates = [file for file in candidates if f"/{file.name}".endswith(f"/{name}")]
    unpacked = [file for file in candidates if file.archive is None]
    if len(candidates := unpacked or candidates) > 1:
        raise InputError(f"The image {name} could be any of {some_of(list(map(str, candidates)))}. Keep one.")
    return candidates[0] if candidates else None


def _annotation_file(root: Path, files: list[StoredFile]) -> StoredFile:
    found = [file for file in files if _ANNOTATIONS.fullmatch(PurePosixPath(file.name).name)]
    found = [file for file in found if "train" in PurePosixPath(file.name).name.lower()] or found
    found = [file for file in found if file.archive is None] or found
    if not found:
        raise wrong_layout(root, "COCO annotations", LAYOUT)
    if len(found) > 1:
        raise InputError(f"{root} has several annotation files: {some_of(list(map(str, found)))}. Keep one there.")
    return found[0]


def _walk(folder: Path, depth: int) -> Iterator[StoredFile]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        if is_clutter(path.name):
            continue
        if path.suffix.lower() == ".zip":
            archive = Zip(path)
            yield from (StoredFile(name, archive) for name in archive.names() if not is_clutter(name))
        else:
            yield StoredFile(path.as_posix())
    for child in subfolders(folder) if depth else []:
        yield from _walk(child, depth - 1)
