import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evaltrack.core.errors import InputError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block succeeds, so a reader never sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "evaltrack"
    return Path(os.environ.get("EVALTRACK_CACHE") or default).expanduser()


def is_clutter(name: str) -> bool:
    """Whether a file name or archive member is hidden or a file manager's by-product, such as `._0001.jpg`."""
    return any(part in ("__MACOSX", "@eaDir") or (part[:1] == "." and part != ".") for part in name.split("/"))


def natural_key(name: str) -> list[str | int]:
    """Sorts `2.jpg` before `10.jpg`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def check_file_name(name: str, what: str) -> None:
    """Names become file names, so none may lead out of its folder."""
    if not name or name[0] == "." or len(name.encode(errors="replace")) > 200 or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(
            f"{what} {name[:200]!r} cannot serve as a file name. Use up to 200 bytes, with no slash or leading dot."
        )
