"""Still images with COCO-format annotations, in folders or zips. Each object is one training example."""

import gzip
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Image, has_area
from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.frames import is_image, open_zip
from evaltrack.dataset_adapters.images import decode
from evaltrack.dataset_adapters.layout import subfolders, wrong_layout

LAYOUT = """\
  instances*.json or .json.gz   here, in annotations/, or in a zip (with several, the one with 'train' in its name)
  the images that it names      in folders or zips, up to two levels down"""

_ANNOTATIONS = re.compile(r"(.*instances.*|.*annotations.*)\.json(\.gz)?", re.IGNORECASE)


@dataclass(frozen=True)
class StoredFile:
    name: str  # a path, or a member of `archive`
    archive: Path | None = None

    def read(self) -> bytes:
        if self.archive is None:
            return Path(self.name).read_bytes()
        try:
            return _archive(self.archive, os.getpid()).read(self.name)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{self} cannot be unpacked ({error}). Download the zip again.") from error

    def __str__(self) -> str:
        return f"{self.archive}/{self.name}" if self.archive else self.name


@dataclass(frozen=True, eq=False)
class Still:
    file: StoredFile
    box: Boxes
    polygons: tuple[NDArray[np.float32], ...]  # each (points, 2); none where only the box is known

    def image(self) -> Image:
        return decode(self.file.read(), self.file)


def load_stills(root: Path) -> list[Still]:
    files = list(_walk(root, depth=2))
    source = _annotation_file(root, files)
    images: dict[str, list[StoredFile]] = {}
    for file in files:
        if is_image(file.name):
            images.setdefault(PurePosixPath(file.name).name, []).append(file)
    try:
        data = source.read()
        content = json.loads(gzip.decompress(data) if source.name.lower().endswith(".gz") else data)
        names = {image["id"]: image["file_name"].replace("\\", "/") for image in content["images"]}
        objects = [(names[entry["image_id"]], entry) for entry in content["annotations"] if not entry.get("iscrowd")]
        found = {name: _match(name, images) for name, _ in objects}
        if missing := [name for name, file in found.items() if file is None]:
            raise InputError(f"{source} names {len(missing)} image(s) that are not in {root}: {some_of(missing)}.")
        stills = [_still(image, entry) for name, entry in objects if (image := found[name])]
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{source} is not a whole COCO annotation file ({error!r}).") from error
    return [still for still in stills if has_area(still.box)]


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
            with open_zip(path) as archive:
                yield from (StoredFile(name, path) for name in archive.namelist() if not is_clutter(name))
        else:
            yield StoredFile(path.as_posix())
    for child in subfolders(folder) if depth else []:
        yield from _walk(child, depth - 1)


@cache
def _archive(path: Path, process: int) -> zipfile.ZipFile:
    """Kept open, as reading a large zip's index costs more than an image. Processes must not share a file position."""
    return zipfile.ZipFile(path)
