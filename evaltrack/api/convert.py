"""`evaltrack.convert`."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import lmdb
from filelock import FileLock, Timeout

from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters import conversion
from evaltrack.dataset_adapters.lmdb_writer import Writer
from evaltrack.dataset_adapters.registry import open_dataset
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.running.progress import progress_bar

log = logging.getLogger("evaltrack")


@dataclass(frozen=True)
class Conversion:
    path: Path  # serves as --root
    failures: dict[str, str]  # sequences that could not be copied, and why


def convert(
    dataset: str | Dataset,
    out: str | Path,
    *,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
) -> Conversion:
    """Copy a split into an LMDB store that STARK and OSTrack can read too. A rerun does only what is left."""
    out = Path(out).expanduser().absolute()
    if isinstance(dataset, str):
        dataset = open_dataset(dataset, root=root, split=split, sequences=sequences)
    _check(dataset, out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / ".lock", timeout=0):
            failures = _write(dataset, out)
            if dataset.name == "trackingnet":
                conversion.write_chunk_list(out)
    except Timeout:
        raise InputError(f"Another conversion is writing to {out}. Wait for it to end.") from None
    except lmdb.Error as error:
        raise InputError(
            f"Cannot write {out} ({error}). If the disk is full, make room; a rerun carries on."
        ) from error
    for name, fault in failures.items():
        log.error(f"{name} was not copied: {fault}")
    return Conversion(out, failures)


def _check(dataset: Dataset, out: Path) -> None:
    if dataset.name not in conversion.CONTENTS:
        raise InputError(f"There are LMDB layouts for {some_of(list(conversion.CONTENTS))}, not for {dataset.name}.")
    sources = [Path(str(each.frames)) for each in dataset.sequences if each.frames is not None]
    if not sources:
        raise InputError(f"This copy of {dataset.name} has no frames. Point --root at the dataset itself.")
    real = out.resolve()
    if any(source.resolve().is_relative_to(real) for source in {source.parent for source in sources}):
        raise InputError(f"These sequences are read from {out} itself. Use another --out.")
    present = sorted(path.name for path in out.iterdir() if not is_clutter(path.name)) if out.exists() else []
    if others := [name for name in present if not conversion.CONTENTS[dataset.name].fullmatch(name)]:
        raise InputError(f"{out} holds other files ({some_of(others)}). Give --out a folder of its own.")


def _write(dataset: Dataset, out: Path) -> dict[str, str]:
    stores = [conversion.store_of(dataset, sequence) for sequence in dataset.sequences]
    failures = {}
    with ExitStack() as stack:
        writers = {own: stack.enter_context(closing(Writer(out / own, dataset.name))) for own in dict.fromkeys(stores)}
        for writer in writers.values():
            writer.mark(unfinished=True)
        with progress_bar(f"Converting {dataset.key}", len(stores), "sequences", delay=2) as bar:
            for store, sequence in zip(stores, dataset.sequences, strict=True):
                try:
                    conversion.write_sequence(writers[store], dataset, sequence)
                except InputError as error:
                    failures[sequence.name] = str(error)
                bar.update()
        for writer in writers.values():
            conversion.write_list(writer, dataset)
            writer.mark(unfinished=False)
    return failures
