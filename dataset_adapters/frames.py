"""Frames kept as one image file each, in a folder or a zip."""

import hashlib
import os
import re
import sys
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter, natural_key
from evaltrack.dataset_adapters import images
from evaltrack.dataset_adapters.sequence import Frames


def is_image(name: str) -> bool:
    return name.lower().endswith(images.SUFFIXES) and not is_clutter(name)


class ImageFiles(Frames):
    """Image files in numeric order. A new kind of store only has to list, measure and read them.

    With `first_number`, the files must be numbered from it without a gap, so that a lost frame cannot shift the rest.
    With `last_number` too, they are the annotated part of longer footage, and other numbers are left out.
    """

    def __init__(self, path: Path, first_number: int | None = None, last_number: int | None = None) -> None:
        self.path = path
        self._first_number = first_number
        self._last_number = last_number

    @abstractmethod
    def _list(self) -> Iterable[str]: ...

    @abstractmethod
    def _sizes(self, names: list[str]) -> list[int]: ...

    @abstractmethod
    def _read(self, names: list[str]) -> Iterator[bytes]: ...

    @cached_property
    def names(self) -> list[str]:
        # Interned, since the millions of frames in a training set share a few thousand names.
        names = sorted(map(sys.intern, filter(is_image, self._list())), key=natural_key)
        if self._first_number is not None:
            names = self._numbered(names, self._first_number)
        if not names:
            raise InputError(f"{self.path} holds no frames. Download or unpack them again.")
        return names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Image:
        return self.decode(self.encoded(index), index)

    def encoded(self, index: int) -> bytes:
        """The file's bytes. Reading and decoding are apart, so that each can be timed."""
        [data] = self._read([self.names[index]])
        return data

    def decode(self, data: bytes, index: int) -> Image:
        return images.decode(data, f"{self.path}/{self.names[index]}")

    def __iter__(self) -> Iterator[Image]:
        return self._decode(self.names)

    def __str__(self) -> str:
        return str(self.path)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self._sizes(self.names)).encode())
        for data in self._read([self.names[index] for index in self._sample()]):
            digest.update(data)
        return digest.hexdigest()

    def _decode(self, names: list[str]) -> Iterator[Image]:
        for name, data in zip(names, self._read(names), strict=True):
            yield images.decode(data, self.path / name)

    def _numbered(self, names: list[str], first: int) -> list[str]:
        numbered = [(int(match[1]), name) for name in names if (match := re.search(r"(?:^|/)(\d+)\.\w+$", name))]
        if self._last_number is not None:
            numbered = [(number, name) for number, name in numbered if first <= number <= self._last_number]
        for expected, (number, name) in enumerate(numbered, first):
            if number > expected:
                raise InputError(f"{self.path} lacks frame number {expected} (the next is {name}). Restore it.")
            if number < expected:
                raise InputError(
                    f"{self.path / name} is one frame too many: this dataset has one file for each number "
                    f"from {first}. Remove the extra file, or renumber the frames."
                )
        return [name for _, name in numbered]

    def _check_size(self, name: str, size: int) -> None:
        if size > images.MAX_BYTES:
            raise InputError(f"{self.path / name} is over the limit of {images.MAX_BYTES >> 20} MB for a frame.")


class FolderFrames(ImageFiles):
    def _list(self) -> list[str]:
        with self._explained():
            return os.listdir(self.path)  # noqa: PTH208 (a Path for each of a million frames is slow)

    def _sizes(self, names: list[str]) -> list[int]:
        with self._explained():
            return [os.stat(f"{self.path}/{name}").st_size for name in names]  # noqa: PTH116

    def _read(self, names: list[str]) -> Iterator[bytes]:
        with self._explained():
            for name in names:
                path = self.path / name
                self._check_size(name, path.stat().st_size)
                yield path.read_bytes()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or self.path}: {error.strerror}. Restore it.") from error


class ZipFrames(ImageFiles):
    def _list(self) -> list[str]:
        with open_zip(self.path) as archive:
            names = list(filter(is_image, archive.namelist()))
        if len({PurePosixPath(name).parent for name in names}) > 1:
            raise InputError(f"{self.path} has frames in several folders. It should hold one sequence.")
        return names

    def _sizes(self, names: list[str]) -> list[int]:
        with open_zip(self.path) as archive:
            return [archive.getinfo(name).file_size for name in names]

    def _read(self, names: list[str]) -> Iterator[bytes]:
        with open_zip(self.path) as archive:
            for name in names:
                self._check_size(name, archive.getinfo(name).file_size)
                yield archive.read(name)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(f"Cannot read {path} as a zip ({error}). Download it again.") from error
