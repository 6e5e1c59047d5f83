"""What a run of training writes: its working folder, the weights so far, and the final weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import nn

from evaltrack.core.errors import InputError
from evaltrack.trackers.tensors import save_weights
from evaltrack.training.journal import Journal, Position
from evaltrack.training.machine import Machine

CHECKPOINTS = ("checkpoint.pt", "transt/checkpoint.pt")
LATEST = "latest.safetensors"


def working_folder(out: Path, parent: Path | None, overwrite: bool) -> Path:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    folder = out.with_name(f"{out.stem}-training")
    resuming = any((folder / name).exists() for name in CHECKPOINTS)  # perhaps a run that began with --overwrite
    if out.exists() and not (overwrite or resuming):
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    if parent and parent.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"This run would replace {parent}. Choose another --out, or move the --init file elsewhere.")
    return folder


@contextmanager
def reserved(folder: Path, machine: Machine, overwrite: bool) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    if machine.leads:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another run is training into {folder}. Wait for it, or choose another --out.") from error
        for name in (*CHECKPOINTS, "transt.safetensors") if overwrite else ():
            (folder / name).unlink(missing_ok=True)
        for scratch in *folder.glob(".*.part"), *folder.glob("transt/.*.part"):  # left by a killed run
            scratch.unlink()
    try:
        machine.wait_for_all()
        yield
    finally:
        lock.release()


@dataclass
class Saver:
    network: nn.Module
    architecture: dict[str, Any]
    journal: Journal
    machine: Machine

    def save_latest(self, position: Position) -> None:
        self._save(self.journal.folder / LATEST, position, unfinished=True)

    def save_final(self, position: Position, out: Path) -> None:
        """Every process calls this."""
        if self.machine.leads:
            self._save(out, position)
            self.journal.checkpoint.unlink()
            (self.journal.folder / LATEST).unlink(missing_ok=True)
        self.machine.wait_for_all()

    def _save(self, path: Path, position: Position, **notes: bool) -> None:
        record = self.journal.setup | _outcome(position, self.machine) | notes
        save_weights(self.network, path, self.architecture, record)


def _outcome(position: Position, machine: Machine) -> dict[str, Any]:
    return {
        "steps": position.step,
        "minutes": round(position.seconds / 60, 1),
        "last": position.log[-1],
        "device": machine.device.type,
        "precision": machine.precision,
        "processes": machine.processes,
        "versions": {name: version(name) for name in ("evaltrack", "torch")},
    }
