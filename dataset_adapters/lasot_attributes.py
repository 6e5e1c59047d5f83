"""LaSOT's attribute flags, which are published with its evaluation toolkit and not with its videos."""

import hashlib
import io
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.files import cache_folder, write_text
from evaltrack.core.textfiles import read_integers
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.archives import Member, Place
from evaltrack.dataset_adapters.attributes import LASOT_ATTRIBUTES
from evaltrack.dataset_adapters.hub import refuse_if_offline
from evaltrack.dataset_adapters.layout import files_by_stem, find_folders, wrong_layout
from evaltrack.dataset_adapters.zips import Zip

log = logging.getLogger("evaltrack")

REPOSITORY = "https://github.com/HengLan/LaSOT_Evaluation_Toolkit"
COMMIT = "95bf38ae4f75965739546ae1fd7d5556dfc6e5c6"
ARCHIVE_URL = f"{REPOSITORY}/archive/{COMMIT}.zip"
# Of the test sequences' flags as `remember` writes them. GitHub does not keep an archive's own bytes stable.
TABLE_SHA256 = "25a6048166ce7ea4f86c652e8cce800c23b40326fa017593365a3890f20a3ef0"
MAX_ARCHIVE_BYTES = 2**30
TIMEOUT_SECONDS = 5

Attributes = dict[str, frozenset[str]]


def from_toolkit(toolkit: Place, names: list[str]) -> Attributes:
    """Flags from a copy of the toolkit, or from its `annos` or `annos/att` folder."""
    found = find_folders(toolkit, lambda folder: folder.name == "att", depth=3)
    if len(found) != 1:
        raise wrong_layout(
            Path(str(toolkit)), "one copy of the LaSOT toolkit", "  annos/att/<sequence>.txt", "--annotations"
        )
    files = files_by_stem(found[0], ".txt")
    if missing := [name for name in names if name not in files]:
        log.warning(f"{found[0]} has no flags for {some_of(missing)}, so attribute scores leave them out.")
    return {name: _named(read_integers(files[name]), files[name]) for name in names if name in files}


def from_cache_or_download(test_names: list[str]) -> Attributes:
    """Flags for the official test sequences; none, with a notice, where they cannot be had."""
    cached = _cache_file()
    table = cached.read_bytes() if cached.is_file() else b""
    if not _is_official(table):
        try:
            with downloaded_annotations() as annos:
                table = remember(annos, test_names)
        except InputError as error:
            log.debug(error)
            log.warning(
                "No attribute scores: LaSOT's flags could not be downloaded. "
                f"Get a copy of {REPOSITORY} and give it with --annotations DIR."
            )
            return {}
    rows = map(str.split, table.decode().splitlines())
    return {name: _named(np.array(list(flags), dtype=np.int64), cached) for name, flags in rows}


def remember(annos: Member, names: list[str]) -> bytes:
    """Check the flags and cache them as a table: a line for each sequence, with its name and its flags as digits."""
    flags = {name: read_integers(annos / "att" / f"{name}.txt")[:100] for name in sorted(names)}
    table = "".join(f"{name} {''.join(map(str, own))}\n" for name, own in flags.items())
    if not _is_official(table.encode()):
        raise InputError(f"{ARCHIVE_URL} gave other attribute flags than LaSOT's. Try again later.")
    with suppress(OSError):  # a read-only home costs only another download
        write_text(_cache_file(), table)
    return table.encode()


@contextmanager
def downloaded_annotations() -> Iterator[Member]:
    """The `annos` folder in a scratch copy of the toolkit's zip."""
    refuse_if_offline()
    import pooch

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "toolkit.zip"
        log.info("Downloading the LaSOT toolkit, once, for its annotations.")
        try:
            with _LimitedFile(path, "w") as file:
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(ARCHIVE_URL, file, None)
        except OSError as error:  # which the errors of requests are too
            raise InputError(f"Cannot download {ARCHIVE_URL}: {error}. Try again.") from error
        found = find_folders(Member(Zip(path)), lambda folder: folder.name == "annos", depth=2)
        if len(found) != 1:
            raise InputError(f"{ARCHIVE_URL} did not give the LaSOT toolkit. Try again later.")
        yield found[0]


class _LimitedFile(io.FileIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MAX_ARCHIVE_BYTES:
            raise OSError(f"it is over the limit of {MAX_ARCHIVE_BYTES >> 20} MB")
        return super().write(data)


def _cache_file() -> Path:
    return cache_folder() / f"lasot-attributes-{TABLE_SHA256[:12]}.txt"


def _is_official(table: bytes) -> bool:
    return hashlib.sha256(table).hexdigest() == TABLE_SHA256


def _named(flags: NDArray[np.int64], source: Place) -> frozenset[str]:
    if len(flags) != len(LASOT_ATTRIBUTES) or not set(flags.tolist()) <= {0, 1}:
        raise InputError(f"{source} should hold {len(LASOT_ATTRIBUTES)} flags, each 0 or 1. Restore it.")
    return frozenset(name for name, flag in zip(LASOT_ATTRIBUTES, flags, strict=True) if flag)
