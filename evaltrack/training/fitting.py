"""What every tracker's run of training shares: its stream of batches, its validation, its record and its files."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import nn

from evaltrack.core.files import sha256
from evaltrack.trackers.transt.storage import round_to_half, save_network
from evaltrack.trackers.weights import read_description
from evaltrack.training.batches import Batches
from evaltrack.training.journal import Journal, Position
from evaltrack.training.loop import Loop, Task
from evaltrack.training.machine import Machine
from evaltrack.training.recipes import Optimisation
from evaltrack.training.samples import Sample, Samples
from evaltrack.training.sources import Sources
from evaltrack.training.validation import AnyNetwork, validate


class AnyRecipe(Protocol):
    @property
    def optimisation(self) -> Optimisation: ...
    @property
    def replay(self) -> int: ...
    @property
    def half_precision(self) -> bool: ...
    @property
    def validation_frames(self) -> int: ...
    def check(self) -> None: ...


class Learner(NamedTuple):
    network: AnyNetwork
    objective: nn.Module  # holds the network; batch -> figures to log, "loss" among them
    parameters: dict[str, nn.Parameter]  # by the names that the rates refer to
    samples: Samples


def fit(
    learner: Learner, recipe: AnyRecipe, setup: dict[str, Any], machine: Machine, out: Path, folder: Path
) -> Position:
    network, objective, parameters, samples = learner
    batches, latest = Batches(samples, recipe.optimisation.batch, machine), folder / "latest.safetensors"

    def stream(step: int) -> Iterator[list[Sample]]:
        if any(parameter.requires_grad for parameter in network.backbone.parameters()):
            whole = batches.crops(step)
        elif recipe.replay:
            whole = batches.with_replay(step, network.backbone, recipe.replay)
        else:
            whole = batches.features(step, network.backbone)
        return (batches.split(batch, recipe.optimisation.passes) for batch in whole)

    def finish() -> None:
        if recipe.half_precision:
            round_to_half(network)

    def save(path: Path, position: Position, **notes: bool) -> None:
        save_network(network, path, setup | _outcome(position, machine) | notes)  # type: ignore[arg-type]

    score = partial(validate, network, samples.sources.validation, recipe.validation_frames, machine)
    task = Task(objective, parameters, stream, score, partial(save, latest, unfinished=True), finish)
    journal = Journal(folder, setup)
    position = Loop(task, recipe.optimisation, machine, journal, samples.seed).run()
    if machine.leads:
        save(out, position)
        journal.checkpoint.unlink()
        latest.unlink(missing_ok=True)
    machine.wait_for_all()
    return position


def describe(preset: str, recipe: dict[str, Any], sources: Sources, seed: int, init: Path | None) -> dict[str, Any]:
    """What the weights record of their making. It names no folder, as the file may be published."""
    trained_on, parent = [str(source["dataset"]) for source in sources.summary], None
    if init:
        history = (read_description(init) or {}).get("training")
        parent = {"file": init.name, "sha256": sha256(init), "training": history}
        trained_on += (history or {}).get("trained_on") or [f"the data of {init.name}"]
    return {
        "preset": preset,
        "recipe": recipe,
        "data": sources.summary,
        "trained_on": sorted(set(trained_on)),
        "seed": seed,
        "parent": parent,
    }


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
