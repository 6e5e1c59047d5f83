"""Zips and LMDB stores seen as folders, so that one adapter reads a dataset in all its forms."""

import io
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar, Literal

from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import MAX_BYTES


@dataclass(frozen=True)
class Archive(ABC):
    """Files under keys such as `a/b.txt`. An instance is only a path, so threads and processes can share it."""

    path: Path
    form: ClassVar[str]

    @abstractmethod
    def folders(self, folder: str) -> list[str]: ...

    @abstractmethod
    def files(self, folder: str) -> list[str]: ...

    @abstractmethod
    def is_folder(self, key: str) -> bool: ...

    @abstractmethod
    def is_file(self, key: str) -> bool: ...

    @abstractmethod
    def sizes(self, keys: list[str]) -> list[int]:
        """Without reading the files."""

    @abstractmethod
    def read(self, key: str, limit: int) -> bytes: ...

    def _missing(self, key: str) -> InputError:
        return InputError(f"{self.path} has no {key}. Restore it.")

    def _check_size(self, key: str, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(f"{self.path}/{key} is over the limit of {limit >> 20} MB for such a file.")


@dataclass(frozen=True)
class Member:
    """A file or folder in an archive, with the part of `Path`'s interface that adapters use."""

    archive: Archive
    key: str = ""

    def __truediv__(self, name: str) -> "Member":
        return Member(self.archive, f"{self.key}/{name}" if self.key else name)

    def __str__(self) -> str:
        return f"{self.archive.path}/{self.key}" if self.key else str(self.archive.path)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.archive.path.stem

    @property
    def parent(self) -> "Place":
        return Member(self.archive, self.key.rpartition("/")[0]) if self.key else self.archive.path.parent

    def is_dir(self) -> bool:
        return self.archive.is_folder(self.key)

    def is_file(self) -> bool:
        return self.archive.is_file(self.key)

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        """For text files, whose limit applies."""
        return io.BytesIO(self.archive.read(self.key, MAX_BYTES))


Place = Path | Member
