"""Box, flag and name files, as toolkits and people save them."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes
from evaltrack.core.errors import InputError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _lines(data: bytes) -> list[str]:
    return data.decode("utf-8-sig", errors="replace").splitlines()


def parse_boxes(data: bytes, source: str) -> Boxes:
    rows = []
    for number, line in enumerate(_lines(data), 1):
        if line.strip():
            try:
                x, y, w, h = map(float, re.split(r"[,;\s]+", line.strip()))
            except ValueError:
                raise InputError(f"{source}, line {number}: {line[:60]!r} is not a box. Write x,y,w,h.") from None
            rows.append((x, y, w, h))
    return np.array(rows, dtype=np.float64).reshape(-1, 4)


def read_boxes(path: Path) -> Boxes:
    return parse_boxes(read_bytes(path), str(path))


def parse_integers(data: bytes, source: str) -> NDArray[np.int64]:
    try:
        return np.array(" ".join(_lines(data)).replace(",", " ").split(), dtype=np.int64)
    except ValueError as error:
        raise InputError(f"{source}: {error}. Write one whole number per frame.") from None


def read_integers(path: Path) -> NDArray[np.int64]:
    return parse_integers(read_bytes(path), str(path))


def parse_names(data: bytes, source: str) -> list[str]:
    return [line.strip() for line in _lines(data) if line.strip()]


def read_names(path: Path) -> list[str]:
    return parse_names(read_bytes(path), str(path))
