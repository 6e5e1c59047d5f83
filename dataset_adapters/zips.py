"""Reads zips in place.

`zipfile` makes an object of every member before it reads one, in each process. A benchmark's zips have millions. Here
the directory is indexed by runs of like entries, such as one sequence's frames, and no file stays open.
"""

import bz2
import lzma
import mmap
import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.archives import Archive

MAX_NAME_BYTES = 1024
MAX_DEPTH = 32

_ENTRY = struct.Struct("<8xHH4xIIIHHH8xI")  # flags, method, CRC, packed size, size, three lengths, offset
_IN_ZIP64_FIELD = 0xFFFFFFFF
_DAMAGE = (OSError, ValueError, OverflowError, EOFError, struct.error, zlib.error, lzma.LZMAError)

Version = tuple[Path, int, int]  # a file with its size and time, so that a changed zip is indexed again


class Zip(Archive):
    form = "zip"

    def names(self) -> list[str]:
        """Every file as the zip spells it, repeats included."""
        with self._opened() as (file, version):
            runs = sorted(run for runs in _index(version).runs.values() for run in runs)
            return [run.prefix + name for run in runs for name, _ in run.entries(file)]

    def all_folders(self) -> list[str]:
        with self._opened() as (_, version):
            return list(_index(version).runs)

    def folders(self, folder: str) -> list[str]:
        with self._opened() as (_, version):
            return list(_index(version).folders.get(folder, ()))

    def files(self, folder: str) -> list[str]:
        with self._opened() as (_, version):
            return list(_positions(version, folder))

    def is_folder(self, key: str) -> bool:
        with self._opened() as (_, version):
            return key in _index(version).folders

    def is_file(self, key: str) -> bool:
        folder, name = _split(key)
        with self._opened() as (_, version):
            return name in _positions(version, folder)

    def sizes(self, keys: list[str]) -> list[int]:
        with self._opened() as (file, version):
            return [self._entry(file, version, key).size for key in keys]

    def read(self, key: str, limit: int) -> bytes:
        with self._opened(key) as (file, version):
            entry = self._entry(file, version, key)
            self._check_size(key, max(entry.size, entry.packed_size // 2), limit)
            if entry.flags & 1:
                raise ValueError("it has a password")
            file.seek(_index(version).start + entry.offset)
            file.seek(sum(struct.unpack("<26xHH", file.read(30))), os.SEEK_CUR)
            data = _unpack(file.read(entry.packed_size), entry.method, entry.size + 1)
            if (len(data), zlib.crc32(data)) != (entry.size, entry.crc):
                raise ValueError("its checksum is wrong")
            return data

    def _entry(self, file: BinaryIO, version: Version, key: str) -> "_Entry":
        folder, name = _split(key)
        if (position := _positions(version, folder).get(name)) is None:
            raise self._missing(key)
        file.seek(position)
        flags, method, crc, packed, size, name_length, extra_length, _, offset = _ENTRY.unpack(file.read(_ENTRY.size))
        numbers = [size, packed, offset]
        if _IN_ZIP64_FIELD in numbers:
            numbers = _widened(numbers, file.read(name_length + extra_length)[name_length:])
        return _Entry(flags, method, crc, *numbers)

    @contextmanager
    def _opened(self, key: str | None = None) -> Iterator[tuple[BinaryIO, Version]]:
        try:
            with self.path.open("rb") as file:
                status = os.fstat(file.fileno())
                yield file, (self.path, status.st_size, status.st_mtime_ns)
        except _DAMAGE as error:
            what = f"{self.path}/{key} cannot be unpacked" if key else f"Cannot read {self.path} as a zip"
            raise InputError(f"{what} ({error}). Download or make the zip again.") from error


class _Entry(NamedTuple):
    flags: int
    method: int
    crc: int
    size: int
    packed_size: int
    offset: int


class _Run(NamedTuple):
    """Neighbouring entries of one length, for files of one folder."""

    start: int
    end: int
    step: int
    name: slice  # of an entry, without the folder
    prefix: str

    def entries(self, file: BinaryIO) -> list[tuple[str, int]]:
        file.seek(self.start)
        data, low, high = file.read(self.end - self.start), self.name.start, self.name.stop
        steps = range(0, len(data), self.step)
        return [(data[at + low : at + high].decode(errors="replace"), self.start + at) for at in steps]


class _Index(NamedTuple):
    start: int  # of the zip within its file
    runs: dict[str, list[_Run]]
    folders: dict[str, set[str]]


@lru_cache(maxsize=1024)
def _index(version: Version) -> _Index:
    runs: dict[str, list[_Run]] = defaultdict(list)
    folders: dict[str, set[str]] = defaultdict(set)
    with version[0].open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start, position, end = _find_directory(data)
        while position < end:
            lengths = _ENTRY.unpack_from(data, position)[5:8]
            name = data[position + _ENTRY.size : position + _ENTRY.size + lengths[0]]
            cut = max(name.rfind(b"/"), name.rfind(b"\\")) + 1
            match = _like_entries(cut, len(name) - cut, sum(lengths[1:])).match(data, position, end)
            if not match:
                raise ValueError("its directory is damaged")
            if len(name) > MAX_NAME_BYTES or name.count(b"/") + name.count(b"\\") > MAX_DEPTH:
                raise ValueError(f"a name is over the limit of {MAX_NAME_BYTES} bytes or {MAX_DEPTH} levels")
            if cut < len(name):
                prefix, own = name[:cut].decode(errors="replace"), slice(_ENTRY.size + cut, _ENTRY.size + len(name))
                runs[_split(prefix)[0]].append(_Run(position, match.end(), _ENTRY.size + sum(lengths), own, prefix))
            position = match.end()
    for folder in runs:
        folders.setdefault(folder, set())
        while folder:
            folder, _, child = folder.rpartition("/")
            folders[folder].add(child)
    return _Index(start, dict(runs), dict(folders))


@lru_cache(maxsize=512)
def _positions(version: Version, folder: str) -> dict[str, int]:
    with version[0].open("rb") as file:
        return dict(entry for run in _index(version).runs.get(folder, ()) for entry in run.entries(file))


@lru_cache(maxsize=1024)
def _like_entries(folder: int, name: int, rest: int) -> re.Pattern[bytes]:
    """Matches an entry whose parts have these lengths, and all after it with the same lengths and folder."""
    entry = rb"PK\x01\x02.{24}%b.{12}%b[^/\\]{%d}.{%d}"
    first, later = entry % (b"(.{6})", b"(.{%d})" % folder, name, rest), entry % (rb"\1", rb"\2", name, rest)
    return re.compile(b"%b(?:%b)*" % (first, later), re.DOTALL)


def _find_directory(data: mmap.mmap) -> tuple[int, int, int]:
    """Where the zip starts, and where its directory starts and ends."""
    end = data.rfind(b"PK\x05\x06", max(len(data) - 2**16 - 22, 0), len(data) - 18)
    if end < 0:
        raise ValueError("it is cut short, or not a zip")
    size, offset = struct.unpack_from("<II", data, end + 12)
    if end >= 76 and data[end - 20 : end - 16] == b"PK\x06\x07":  # Zip64
        end -= 76
        size, offset = struct.unpack_from("<QQ", data, end + 40)
    if size + offset > end:
        raise ValueError("it is damaged, or one part of a split zip")
    return end - size - offset, end - size, end


def _widened(numbers: list[int], extra: bytes) -> list[int]:
    """Numbers too large for an entry's own fields follow, in order, in its extra field of kind 1."""
    kind, length = struct.unpack_from("<HH", extra)
    while kind != 1:
        extra = extra[4 + length :]
        kind, length = struct.unpack_from("<HH", extra)
    wide = iter(struct.unpack_from(f"<{numbers.count(_IN_ZIP64_FIELD)}Q", extra, 4))
    return [next(wide) if number == _IN_ZIP64_FIELD else number for number in numbers]


def _unpack(packed: bytes, method: int, most: int) -> bytes:
    """Stops at `most` bytes, whatever the entry claims."""
    if method == 0:
        return packed
    if method == 8:
        return zlib.decompressobj(-15).decompress(packed, most)
    if method == 12:
        return bz2.BZ2Decompressor().decompress(packed, most)
    if method == 14:
        stream = packed[4:9] + b"\xff" * 8 + packed[9:]  # its settings, an unknown size, the data
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=2**28).decompress(stream, most)
    raise ValueError(f"compression method {method} is not the usual Deflate")


def _split(key: str) -> tuple[str, str]:
    *folders, name = key.replace("\\", "/").split("/")
    return "/".join(part for part in folders if part not in ("", ".")), name
