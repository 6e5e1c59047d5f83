"""LaSOT's attribute flags, which are published with its evaluation toolkit and not with its videos."""

import hashlib
import logging
import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.files import cache_folder, write_text
from evaltrack.core.textfiles import parse_integers, read_integers
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.attributes import LASOT_ATTRIBUTES
from evaltrack.dataset_adapters.frames import open_zip
from evaltrack.dataset_adapters.layout import files_by_stem, find_folders, wrong_layout

log = logging.getLogger("evaltrack")

REPOSITORY = "https://github.com/HengLan/LaSOT_Evaluation_Toolkit"
COMMIT = "95bf38ae4f75965739546ae1fd7d5556dfc6e5c6"
ARCHIVE_URL = f"{REPOSITORY}/archive/{COMMIT}.zip"
# Of the test sequences' flags as `_table` writes them. GitHub does not keep an archive's own bytes stable.
TABLE_SHA256 = "25a6048166ce7ea4f86c652e8cce800c23b40326fa017593365a3890f20a3ef0"
MAX_ARCHIVE_BYTES = 2**30
TIMEOUT_SECONDS = 5

Attributes = dict[str, frozenset[str]]


def from_toolkit(toolkit: Path, names: list[str]) -> Attributes:
    """Flags from a copy of the toolkit, or from its `annos` or `annos/att` folder."""
    found = find_folders(toolkit, lambda folder: folder.name == "att", depth=3)
    if len(found) != 1:
        raise wrong_layout(toolkit, "one copy of the LaSOT toolkit", "  annos/att/<sequence>.txt", "--annotations")
    files = files_by_stem(found[0], ".txt")
    if missing := [name for name in names if name not in files]:
        log.warning(f"{found[0]} has no flags for {some_of(missing)}, so attribute scores leave them out.")
    return {name: _named(read_integers(files[name]), files[name]) for name in names if name in files}


def from_cache_or_download(test_names: list[str]) -> Attributes:
    """Flags for the official test sequences; none, with a notice, where they cannot be had."""
    cached = cache_folder() / f"lasot-attributes-{TABLE_SHA256[:12]}.txt"
    table = cached.read_bytes() if cached.is_file() else b""
    if not _is_official(table):
        table = _download(test_names)
        if not _is_official(table):
            log.warning(
                "No attribute scores: LaSOT's flags could not be downloaded. "
                f"Get a copy of {REPOSITORY} and give it with --annotations DIR."
            )
            return {}
        with suppress(OSError):  # a read-only home costs only another download
            write_text(cached, table.decode())
    rows = map(str.split, table.decode().splitlines())
    return {name: _named(np.array(list(flags), dtype=np.int64), cached) for name, flags in rows}


def _is_official(table: bytes) -> bool:
    return hashlib.sha256(table).hexdigest() == TABLE_SHA256


def _download(names: list[str]) -> bytes:
    if os.environ.get("EVALTRACK_OFFLINE"):
        return b""
    import http.client
    import urllib.request

    try:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "toolkit.zip"
            with urllib.request.urlopen(ARCHIVE_URL, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
                log.info("Downloading the LaSOT toolkit, once, for its attribute flags.")
                while file.tell() < MAX_ARCHIVE_BYTES and (chunk := response.read(2**20)):
                    file.write(chunk)
            with open_zip(path) as archive:
                return _table(archive, names)
    except (OSError, http.client.HTTPException, InputError, KeyError) as error:
        log.debug(f"{ARCHIVE_URL}: {error!r}")
        return b""


def _table(archive: zipfile.ZipFile, names: list[str]) -> bytes:
    """A line for each sequence: its name and its flags as digits. Nothing is unpacked to disk."""
    members = {member.partition("/annos/att/")[2]: member for member in archive.namelist()}
    lines = []
    for name in sorted(names):
        with archive.open(members[f"{name}.txt"]) as file:
            lines.append(f"{name} {''.join(map(str, parse_integers(file.read(1000), name)))}\n")
    return "".join(lines).encode()


def _named(flags: NDArray[np.int64], source: Path) -> frozenset[str]:
    if len(flags) != len(LASOT_ATTRIBUTES) or not set(flags.tolist()) <= {0, 1}:
        raise InputError(f"{source} should hold {len(LASOT_ATTRIBUTES)} flags, each 0 or 1. Restore it.")
    return frozenset(name for name, flag in zip(LASOT_ATTRIBUTES, flags, strict=True) if flag)
