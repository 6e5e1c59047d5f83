"""Which of a benchmark's public files a request needs, and where they go."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from evaltrack.core.errors import InputError, unknown
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters import hub, lasot
from evaltrack.dataset_adapters.hub import RemoteFile, Repository, size_of
from evaltrack.dataset_adapters.layout import find_folders

REPOSITORIES = {"lasot": "l-lt/LaSOT", "trackingnet": "SilvioGiancola/TrackingNet"}
LASOT_PAGE = "http://vision.cs.stonybrook.edu/~lasot/download.html"
STAGING = ".download"

GOT10K_STEPS = """\
GOT-10k needs registration, so evaltrack cannot download it.
  1. Ask for the links at http://got-10k.aitestunion.com/downloads, where its terms are. They come by e-mail.
  2. Download the splits that you need: val is 1.2 GB, test 1.3 GB and train 72 GB.
  3. Put the zips in {root}. They need no unpacking.
  4. Run `evaltrack check` with --dataset got10k and each --split."""


@dataclass(frozen=True)
class Item:
    file: RemoteFile
    target: Path
    unpacked: bool = False  # then the target is a folder

    def is_there(self) -> bool:
        if self.target.exists() and not self.unpacked and self.target.stat().st_size != self.file.size:
            raise InputError(f"{self.target} differs in size from the repository's. Remove it to download it again.")
        return self.target.exists()


@dataclass(frozen=True)
class Plan:
    repository: Repository
    root: Path
    items: list[Item]  # those still to fetch
    remarks: list[str]

    @property
    def size(self) -> int:
        return sum(item.file.size for item in self.items)

    def __str__(self) -> str:
        page, licence = f"https://huggingface.co/datasets/{self.repository.name}", self.repository.licence
        stated = f"The repository names the licence {licence}" if licence else "The repository names no licence"
        lines = [
            f"To download: {count_of(len(self.items), 'file')}, {size_of(self.size)}, into {self.root}",
            f"Terms: those of the dataset's authors, at {page}. {stated}.",
        ]
        return "\n".join(lines + self.remarks)

    def carry_out(self) -> None:
        """Files appear under their names only when whole, so a rerun needs only those that are not there."""
        staging = self.root / STAGING
        staged = sum(item.file.size for item in self.items if (staging / item.file.name).is_file())
        hub.require_space(self.root, self.size - staged + max(item.file.size * item.unpacked for item in self.items))
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.root / f"{STAGING}.lock", timeout=0):
                for item in self.items:
                    if not item.is_there():
                        _place(self.repository.fetch(item.file, staging), item, staging / ".unpacked")
                shutil.rmtree(staging, ignore_errors=True)
        except Timeout:
            raise InputError(f"Another download into {self.root} is running. Wait for it to end.") from None


def plan(name: str, root: Path, split: str, parts: list[str]) -> Plan:
    """`parts` are LaSOT's categories or TrackingNet's chunks."""
    repository = Repository.listed(REPOSITORIES[name])
    items, remarks = (_lasot if name == "lasot" else _trackingnet)(repository, root, split, parts)
    wanted = [item for item in items if not item.is_there()]
    if len(wanted) < len(items):
        remarks.append(f"Already there, and left as they are: {len(items) - len(wanted):,} of {len(items):,}.")
    return Plan(repository, root, wanted, remarks)


def _place(path: Path, item: Item, scratch: Path) -> None:
    item.target.parent.mkdir(parents=True, exist_ok=True)
    if not item.unpacked:
        path.rename(item.target)
        return
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        hub.unpack(path, scratch)
        chunks = find_folders(scratch, lambda folder: (folder / "anno").is_dir(), depth=2)
        if len(chunks) != 1:
            raise InputError(f"{path} does not hold one chunk with an anno folder. Unpack it yourself.")
        chunks[0].rename(item.target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    path.unlink()


def _lasot(repository: Repository, root: Path, split: str, parts: list[str]) -> tuple[list[Item], list[str]]:
    """Its zips are read as they are. Its lists are not fetched: they would name categories that were not asked for."""
    known = dict.fromkeys(lasot.category_of(name).lower() for name in lasot.official_names(split))
    categories = _chosen("category", parts, list(known))
    zips = {PurePosixPath(file.name).stem.lower(): file for file in repository.files if _is_zip(file)}
    if split == "test" and not parts and "lasottesting" in zips:
        files, remarks = [zips["lasottesting"]], []
    elif missing := [category for category in categories if category not in zips]:
        raise InputError(f"{repository.name} has no zip for {some_of(missing)}. Download from {LASOT_PAGE}.")
    else:
        files = [zips[category] for category in categories]
        shared = f"A category's zip has its training and test videos. The test set alone (48 GB) is at {LASOT_PAGE}."
        remarks = [shared] * (split == "test")
    return [Item(file, hub.inside(root, PurePosixPath(file.name).name, repository.name)) for file in files], remarks


def _trackingnet(repository: Repository, root: Path, split: str, parts: list[str]) -> tuple[list[Item], list[str]]:
    """A chunk is one zip of its sequences' zips, or a folder of them."""
    chunks: dict[str, list[tuple[RemoteFile, str]]] = {}
    pattern = rf"(?:^|/)({'TEST' if split == 'test' else r'TRAIN_[0-9]+'})([./].*)"
    for file in repository.files:
        if match := re.search(pattern, file.name, re.IGNORECASE):
            chunks.setdefault(match[1].lower(), []).append((file, match[2]))
    if not chunks:
        raise InputError(f"{repository.name} has no files of the {split} split. See its page for where they are.")
    items = []
    for chunk in _chosen("chunk", parts, sorted(chunks, key=lambda name: (len(name), name))):
        home = root / chunk.upper()
        whole = [Item(file, home, unpacked=True) for file, rest in chunks[chunk] if rest.lower() == ".zip"]
        loose = [
            Item(file, hub.inside(home, rest[1:], repository.name)) for file, rest in chunks[chunk] if rest[0] == "/"
        ]
        if any(re.fullmatch(r"\.z\d+", rest, re.IGNORECASE) for _, rest in chunks[chunk]):
            whole = []  # the last part of a split zip
        if not whole and not loose:
            found = some_of([file.name for file, _ in chunks[chunk]])
            raise InputError(f"{repository.name} has {home.name} as {found}. Download and unpack that yourself.")
        items += whole[:1] or loose
    return items, []


def _is_zip(file: RemoteFile) -> bool:
    return file.name.lower().endswith(".zip")


def _chosen(what: str, asked: list[str], known: list[str]) -> list[str]:
    for name in asked:
        if name.lower() not in known:
            raise unknown(what, name, known)
    return list(dict.fromkeys(name.lower() for name in asked)) or known
