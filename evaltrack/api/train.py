"""`evaltrack.train`."""

import logging
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from evaltrack.core.errors import InputError, unknown
from evaltrack.trackers.selection import Parameters, as_settings
from evaltrack.trackers.weights import SHIPPED, read_description
from evaltrack.training import lstm
from evaltrack.training.fitting import adjusted
from evaltrack.training.journal import Position
from evaltrack.training.machine import Machine, open_machine
from evaltrack.training.outputs import reserved, working_folder
from evaltrack.training.recipes import PRESETS, Recipe
from evaltrack.training.sources import Sources, open_sources
from evaltrack.training.transt import Plan, is_done, train_network
from evaltrack.training.unpacking import unpack_into

log = logging.getLogger("evaltrack")

Training = Callable[[Sources, Machine, Path, Path], Position]  # also given the weights to write and its folder

TRACKERS = ("transt", "int_transt", "lstm")
TRACKING = "architecture.tracking."
MATCHING = "architecture.matching"
TRANST_SHARE = 0.6  # of --minutes and --steps, when one command trains both TransT and the circuits


@dataclass(frozen=True)
class Trained:
    weights: Path
    folder: Path  # holds log.csv and curves.png
    log: pd.DataFrame
    record: dict[str, Any]  # as stored in the weights


def train(
    tracker: str,
    dataset: str | list[str],
    out: str | Path,
    *,
    preset: str | None = None,
    init: str | Path | None = None,
    control: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    set: Parameters | None = None,
    root: str | Path | None = None,
    split: str = "train",
    sequences: list[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Trained:
    """Train `transt`, `int_transt` or `lstm`, and write the weights to `out`. Calling it again resumes a run."""
    if tracker not in TRACKERS:
        raise unknown("trainable tracker", tracker, TRACKERS)
    parent, changes = _parent(tracker, init), dict(as_settings(set))
    if changes.get("circuits.direct"):  # it names the published circuits, whichever the preset has
        changes.setdefault("circuits.late", False)
    presets = lstm.PRESETS if tracker == "lstm" else PRESETS
    preset = preset or ("compact" if tracker == "lstm" else _preset_for(parent))
    if preset not in presets:
        raise unknown("preset", preset, presets)
    if parent:
        _check_changes(parent, changes)
    if control and not (tracker == "transt" and init):
        raise InputError("--control goes with --tracker transt and the --init file that the circuits were trained on.")
    out = Path(out).expanduser()
    folder = working_folder(out, parent, overwrite)
    as_asked = partial(adjusted, minutes=minutes, steps=steps, batch=batch, changes=changes)
    training: Training
    if tracker == "lstm":
        training = partial(lstm.train_lstm, lstm.LstmPlan(preset, as_asked(lstm.PRESETS[preset]), parent, seed))
    else:
        pairs, sequential = map(as_asked, PRESETS[preset])
        tracking = {key.removeprefix(TRACKING): value for key, value in changes.items() if key.startswith(TRACKING)}
        circuits = tracker == "int_transt"
        if circuits and sequential.sampling.frames < 2:  # parameters without gradients would also stop torchrun
            raise InputError("The circuits act from the second frame on, so sampling.frames must be 2 or more.")
        recipe = sequential if circuits or control else pairs
        plan = Plan(preset, recipe, circuits, parent, seed, tracking, bool(changes.get(MATCHING)))
        if circuits and parent is None:
            training = partial(_train_both, plan, pairs, bool(minutes or steps))
        else:
            training = partial(train_network, plan)
    sources = open_sources([dataset] if isinstance(dataset, str) else dataset, root, split, sequences)

    with open_machine(device, precision, workers) as machine, reserved(folder, machine, overwrite):
        unpack_into(folder / "frames", sources)
        position = training(sources, machine, out, folder)
        if machine.leads:
            shutil.rmtree(folder / "frames", ignore_errors=True)
    return Trained(out, folder, pd.DataFrame(position.log), (read_description(out) or {})["training"])


def _train_both(
    plan: Plan, pairs: Recipe, share_length: bool, sources: Sources, machine: Machine, out: Path, folder: Path
) -> Position:
    """TransT, and then the circuits."""
    parent, sequential = folder / "transt.safetensors", plan.recipe
    if share_length:
        pairs, sequential = _shortened(pairs, TRANST_SHARE), _shortened(sequential, 1 - TRANST_SHARE)
    first = replace(plan, recipe=pairs, circuits=False)
    if not is_done(first, sources, parent):
        log.info("With no --init, a TransT is trained first, as %s.", parent)
        train_network(first, sources, machine, parent, folder / "transt")
    return train_network(replace(plan, recipe=sequential, parent=parent), sources, machine, out, folder)


def _parent(tracker: str, init: str | Path | None) -> Path | None:
    if init is None:
        return None
    path = SHIPPED / f"{tracker.removeprefix('int_')}.safetensors" if init == "shipped" else Path(init).expanduser()
    if not path.is_file():
        raise InputError(f"The --init file {path} does not exist.")
    return path


def _check_changes(parent: Path, changes: Mapping[str, Any]) -> None:
    has_circuits = (read_description(parent) or {}).get("architecture", {}).get("circuits")
    fixed = ("architecture", "circuits") if has_circuits else ("architecture",)
    for key, value in changes.items():
        if key.startswith(fixed) and not (key.startswith(TRACKING) or (key == MATCHING and value)):
            raise InputError(f"The network comes from --init, so --set cannot change {key}, only TransT's {TRACKING}*.")


def _preset_for(parent: Path | None) -> str:
    """Another preset's rates could ruin the parent."""
    if parent is None:
        return "compact"
    return (read_description(parent) or {}).get("training", {}).get("preset", "paper")


def _shortened(recipe: Recipe, share: float) -> Recipe:
    old = recipe.optimisation
    return replace(
        recipe, optimisation=replace(old, steps=max(round(old.steps * share), 1), minutes=old.minutes * share)
    )
