"""Fetches files from a Hugging Face dataset repository, and puts them in place only once they are checked."""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evaltrack.core.errors import InputError
from evaltrack.core.files import check_file_name, is_clutter, sha256

MAX_EXPANSION = 3  # of a download of JPEGs, which hardly compress
SPARE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class RemoteFile:
    name: str
    size: int
    digest: str  # SHA-256 for a large file; otherwise Git's own


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str
    licence: str | None
    files: list[RemoteFile]

    @classmethod
    def listed(cls, name: str) -> "Repository":
        refuse_if_offline()
        from huggingface_hub import HfApi
        from huggingface_hub.hf_api import RepoFile

        with _explained(f"Cannot list {name} on Hugging Face"):
            info = HfApi().dataset_info(name, timeout=30)
            tree = HfApi().list_repo_tree(name, repo_type="dataset", revision=info.sha, recursive=True)
            files = [
                RemoteFile(each.path, each.size, each.lfs.sha256 if each.lfs else each.blob_id)
                for each in tree
                if isinstance(each, RepoFile) and not is_clutter(each.path)
            ]
        licence = info.card_data and info.card_data.get("license")
        return cls(name, str(info.sha), str(licence) if licence else None, files)

    def fetch(self, file: RemoteFile, staging: Path) -> Path:
        """The library checks the size alone, so the content is checked here."""
        from huggingface_hub import hf_hub_download

        path = inside(staging, file.name, self.name)
        with _explained(f"Cannot download {file.name} from {self.name}"):
            hf_hub_download(self.name, file.name, repo_type="dataset", revision=self.revision, local_dir=staging)
        if path.stat().st_size != file.size or _digest(path, file) != file.digest:
            path.unlink()
            raise InputError(f"{file.name} arrived with the wrong content, and was removed. Run the command again.")
        return path


def refuse_if_offline() -> None:
    if os.environ.get("EVALTRACK_OFFLINE"):
        raise InputError("EVALTRACK_OFFLINE is set, so nothing is downloaded. Unset it.")


def inside(folder: Path, name: str, source: object) -> Path:
    """Where a name from a listing or an archive goes. None may lead out of `folder`."""
    parts = [part for part in name.replace("\\", "/").split("/") if part != "."]
    for part in parts:
        check_file_name(part.replace(":", "/"), f"In {source}, {name[:200]!r} is refused: its part")  # "C:" is a drive
    return folder.joinpath(*parts)


def unpack(path: Path, folder: Path) -> None:
    """Plain files only: a link in the zip becomes a file that holds its text."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = [each for each in archive.infolist() if not each.is_dir()]
            members = {
                inside(folder, each.filename, path.name): each
                for each in files
                if ".." in re.split(r"[/\\]", each.filename) or not is_clutter(each.filename)
            }
            size = sum(member.file_size for member in members.values())
            if size > MAX_EXPANSION * path.stat().st_size + SPARE_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_EXPANSION} times its size, which is the limit.")
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in files):
                raise InputError(f"{path} is compressed in an unusual way. Unpack it yourself.")
            require_space(path.parent, size)
            for target, member in members.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot unpack {path} ({error}). It is kept, and the same command carries on.") from error


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free
    if size + SPARE_BYTES > free:
        raise InputError(
            f"This needs {size_of(size + SPARE_BYTES)} in {folder}, and {size_of(free)} is free. "
            "Make room, or use another --root."
        )


def size_of(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _digest(path: Path, file: RemoteFile) -> str:
    if len(file.digest) == 64:
        return sha256(path)
    with path.open("rb") as content:
        return hashlib.file_digest(content, lambda: hashlib.sha1(b"blob %d\0" % file.size)).hexdigest()


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # of the disk, the hub, or whichever HTTP library its client is built on
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(f"{what}: {cause}. The same command carries on with the files that are left.") from error
