"""Reads LMDB stores as STARK and OSTrack lay them out: keys are relative paths, and values the files' bytes."""

import ctypes
import json
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.archives import Archive

if TYPE_CHECKING:
    import lmdb

DATA_FILE = "data.mdb"
FORMAT_VERSION = 1
RECORD_KEY = b".evaltrack/store.json"  # in stores that `evaltrack convert` wrote

# LMDB allows a process one handle on a store. Handles are read-only and take no locks, so they outlive a fork.
_handles: dict[tuple[int, int], tuple[tuple[int, int], "lmdb.Environment"]] = {}
_opening: dict[int, threading.Lock] = {}  # by process, as a lock can be forked while it is held


class Lmdb(Archive):
    form = "LMDB"

    def folders(self, folder: str) -> list[str]:
        return [name[:-1] for name in self._entries(folder) if name.endswith("/")]

    def files(self, folder: str) -> list[str]:
        return [name for name in self._entries(folder) if not name.endswith("/")]

    def is_folder(self, key: str) -> bool:
        prefix = _prefix(key)
        with self._cursor() as cursor:
            return cursor.set_range(prefix) and bytes(cursor.key()).startswith(prefix)

    def is_file(self, key: str) -> bool:
        with self._cursor() as cursor:
            return cursor.set_key(key.encode())

    def sizes(self, keys: list[str]) -> list[int]:
        with self._cursor() as cursor:
            return [self._find(cursor, key)[0] for key in keys]

    def read(self, key: str, limit: int) -> bytes:
        with self._cursor() as cursor:
            size, page = self._find(cursor, key)
            self._check_size(key, size, limit)
            if page:  # one request to the disk; through the map, each page of the value would be another
                page_size = _handle(self.path).stat()["psize"]
                with open(f"{self.path}/{DATA_FILE}", "rb", buffering=0) as file:  # noqa: PTH123
                    file.seek(page * page_size)
                    file.read(size + page_size)
            return bytes(cursor.value())

    def _find(self, cursor: Any, key: str) -> tuple[int, int]:
        """A value's size and, if it has pages of its own, the first one.

        They are read from the bytes around the key, because asking the library for a value fetches it from disk.
        """
        wanted = key.encode()
        if not cursor.set_range(wanted) or cursor.key() != wanted:
            raise self._missing(key)
        address = np.frombuffer(cursor.key(), np.uint8).ctypes.data
        size, flags = struct.unpack("=IH", ctypes.string_at(address - 8, 6))
        return size, struct.unpack("=I", ctypes.string_at(address + len(wanted), 4))[0] if flags & 1 else 0

    def _entries(self, folder: str) -> list[str]:
        """The names in a folder; those of subfolders end in a slash."""
        prefix, names = _prefix(folder), []
        with self._cursor() as cursor:
            found = cursor.set_range(prefix)
            while found and (key := bytes(cursor.key())).startswith(prefix):
                name, slash, _ = key[len(prefix) :].partition(b"/")
                if name:
                    names.append((name + slash).decode(errors="replace"))
                found = cursor.set_range(prefix + name + b"0") if slash else cursor.next()  # "0" sorts after "/"
        return names

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        import lmdb

        try:
            with _handle(self.path).begin(buffers=True) as transaction:
                yield transaction.cursor()
        except (lmdb.Error, OSError) as error:
            raise InputError(f"Cannot read {self.path} as an LMDB store ({error}). Copy or build it again.") from error


def read_record(environment: "lmdb.Environment", path: Path) -> dict[str, Any] | None:
    with environment.begin() as transaction:
        data = transaction.get(RECORD_KEY)
    try:
        record = None if data is None else json.loads(bytes(data))
        if record is not None and record["format"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer evaltrack. Upgrade evaltrack to read it.")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} has a damaged record ({error!r}). Build the store again.") from error
    return record


def check_whole(environment: "lmdb.Environment", path: Path) -> None:
    """Reading beyond the end of a store that was copied in part would kill the process."""
    if (path / DATA_FILE).stat().st_size < used_bytes(environment):
        raise InputError(f"{path / DATA_FILE} is cut short. Copy or build the store again.")


def used_bytes(environment: "lmdb.Environment") -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


def release(path: Path) -> None:
    """Close this process's handle, so that the store can be opened for writing."""
    if (path / DATA_FILE).exists():
        status = (path / DATA_FILE).stat()
        if held := _handles.pop((status.st_dev, status.st_ino), None):
            held[1].close()


def _handle(path: Path) -> "lmdb.Environment":
    status = os.stat(f"{path}/{DATA_FILE}")  # noqa: PTH116 (this runs for every frame)
    identity, version = (status.st_dev, status.st_ino), (status.st_size, status.st_mtime_ns)
    with _opening.setdefault(os.getpid(), threading.Lock()):
        if identity not in _handles or _handles[identity][0] != version:
            release(path)
            _handles[identity] = version, _open(path)
        return _handles[identity][1]


def _open(path: Path) -> "lmdb.Environment":
    import lmdb

    environment = lmdb.open(str(path), readonly=True, lock=False, readahead=False, create=False)
    try:
        check_whole(environment, path)
        if (read_record(environment, path) or {}).get("unfinished"):
            raise InputError(f"{path} is unfinished. Run the same `evaltrack convert` again to complete it.")
    except BaseException:
        environment.close()
        raise
    return environment


def _prefix(folder: str) -> bytes:
    return f"{folder}/".encode() if folder else b""
