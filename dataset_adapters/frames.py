"""Frames kept as one image file each, in a folder, a zip or an LMDB store."""

import hashlib
import os
import re
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter, natural_key
from evaltrack.dataset_adapters import images
from evaltrack.dataset_adapters.archives import Member, Place
from evaltrack.dataset_adapters.sequence import Frames
from evaltrack.dataset_adapters.zips import Zip

_NUMBERED = re.compile(r"(\d+)\.\w+")


def is_image(name: str) -> bool:
    return name.lower().endswith(images.SUFFIXES) and not is_clutter(name)


class ImageFiles(Frames):
    """Image files in numeric order. A new kind of store only has to list, measure and read them.

    With `first_number`, the files must be numbered from it without a gap, so that a lost frame cannot shift the rest.
    With `last_number` too, they are the annotated part of longer footage, and other numbers are left out.
    """

    def __init__(self, path: Place, first_number: int | None = None, last_number: int | None = None) -> None:
        self.path = path
        self.first_number = first_number
        self._last_number = last_number

    @abstractmethod
    def _list(self) -> Iterable[str]: ...

    @abstractmethod
    def sizes(self, names: list[str]) -> list[int]: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @cached_property
    def names(self) -> list[str]:
        names, faults = self.survey()
        if faults:
            raise InputError(faults[0])
        return names

    def survey(self) -> tuple[list[str], list[str]]:
        """The frames that are there, and every fault in their numbering."""
        # Interned, since the millions of frames in a training set share a few thousand names.
        names = sorted(map(sys.intern, filter(is_image, self._list())), key=natural_key)
        faults: list[str] = []
        if (first := self.first_number) is not None:
            numbered = [(int(match[1]), name) for name in names if (match := _NUMBERED.fullmatch(name))]
            if self._last_number is not None:
                numbered = [(number, name) for number, name in numbered if first <= number <= self._last_number]
            names, faults = [name for _, name in numbered], list(self.numbering_faults(numbered, first))
        return names, faults if names else [f"{self.path} holds no frames. Download or unpack them again."]

    def numbering_faults(self, numbered: list[tuple[int, str]], first: int) -> Iterator[str]:
        expected = first
        for number, name in numbered:
            if number > expected:
                lost = f"number {expected}" if number == expected + 1 else f"numbers {expected} to {number - 1}"
                yield f"{self.path} lacks frame {lost} (the next is {name}). Restore the sequence."
            if number < expected:
                yield (
                    f"{self.path / name} is one frame too many: this dataset has one file for each number "
                    f"from {first}. Remove the extra file, or renumber the frames."
                )
            expected = max(expected, number + 1)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Image:
        return self.decode(self.encoded(index), index)

    def encoded(self, index: int) -> bytes:
        """The file's bytes. Reading and decoding are apart, so that each can be timed."""
        return self.read(self.names[index])

    def decode(self, data: bytes, index: int) -> Image:
        return images.decode(data, f"{self.path}/{self.names[index]}")

    def __str__(self) -> str:
        return str(self.path)

    def fingerprint(self) -> str:
        """The same in every kind of store, so results made from one serve for the others."""
        digest = hashlib.sha256(str(self.sizes(self.names)).encode())
        for index in self._sample():
            digest.update(self.encoded(index))
        return digest.hexdigest()


class FolderFrames(ImageFiles):
    """Paths are plain strings here: a `Path` for each of a million frames is slow."""

    def _list(self) -> list[str]:
        try:
            return os.listdir(str(self.path))  # noqa: PTH208
        except OSError as error:
            raise self._explained(error) from error

    def sizes(self, names: list[str]) -> list[int]:
        try:
            return [os.stat(f"{self.path}/{name}").st_size for name in names]  # noqa: PTH116
        except OSError as error:
            raise self._explained(error) from error

    def read(self, name: str) -> bytes:
        try:
            with open(f"{self.path}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                if os.fstat(file.fileno()).st_size > images.MAX_BYTES:
                    raise InputError(f"{file.name} is over the limit of {images.MAX_BYTES >> 20} MB for a frame.")
                return file.readall()
        except OSError as error:
            raise self._explained(error) from error

    def _explained(self, error: OSError) -> InputError:
        return InputError(f"Cannot read {error.filename or self.path}: {error.strerror}. Restore it.")


class ArchiveFrames(ImageFiles):
    """A folder inside a zip or an LMDB store."""

    @cached_property
    def folder(self) -> Member:
        assert isinstance(self.path, Member)
        return self.path

    def _list(self) -> list[str]:
        return self.folder.archive.files(self.folder.key)

    def sizes(self, names: list[str]) -> list[int]:
        return self.folder.archive.sizes([f"{self._prefix}{name}" for name in names])

    def read(self, name: str) -> bytes:
        return self.folder.archive.read(self._prefix + name, images.MAX_BYTES)

    @cached_property
    def _prefix(self) -> str:
        return (self.folder / "").key


class ZipFrames(ArchiveFrames):
    """A zip of one sequence, wherever in it the frames lie."""

    @cached_property
    def folder(self) -> Member:
        archive = Zip(Path(str(self.path)))
        homes = [key for key in archive.all_folders() if not is_clutter(key) and any(map(is_image, archive.files(key)))]
        if len(homes) > 1:
            raise InputError(f"{self.path} has frames in several folders. It should hold one sequence.")
        return Member(archive, *homes)


def frames_in(folder: Place, first_number: int) -> ImageFiles:
    return (FolderFrames if isinstance(folder, Path) else ArchiveFrames)(folder, first_number)
