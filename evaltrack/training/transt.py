"""One run of training for TransT or its circuits, from the starting weights to the saved file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import default_collate

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.storage import load_network, round_to_half, save_network
from evaltrack.trackers.weights import read_description
from evaltrack.training.batches import Batches
from evaltrack.training.initialisation import new_network, open_gates
from evaltrack.training.journal import Journal, Position, differences
from evaltrack.training.loop import Loop, Task
from evaltrack.training.machine import Machine
from evaltrack.training.objective import Objective
from evaltrack.training.recipes import Recipe
from evaltrack.training.samples import Sample, Samples
from evaltrack.training.sources import Sources
from evaltrack.training.validation import validate

EXAMPLES = 64  # from which a new network learns the mean and spread of its features


@dataclass(frozen=True)
class Plan:
    preset: str
    recipe: Recipe
    circuits: bool
    parent: Path | None
    seed: int
    tracking: dict[str, Any]  # changes to the parent's tracking parameters


def train_network(plan: Plan, sources: Sources, machine: Machine, out: Path, folder: Path) -> Position:
    recipe = plan.recipe
    network = _starting_network(plan, sources)
    objective = Objective(network, recipe).to(machine.device)
    parameters = dict(network.named_parameters())
    if objective.readout is not None:
        parameters |= dict(objective.readout.named_parameters("circuits.readout"))
    batches = Batches(
        Samples(sources, recipe.sampling, network.architecture, plan.seed), recipe.optimisation.batch, machine
    )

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

    def export(position: Position) -> None:
        save_network(network, latest, setup | _outcome(position, machine) | {"unfinished": True})

    setup, latest = _setup(plan, sources, network.architecture), folder / "latest.safetensors"
    score = partial(validate, network, sources.validation, recipe.validation_frames, machine)
    task = Task(objective, parameters, stream, score, export, finish)
    journal = Journal(folder, setup)
    position = Loop(task, recipe.optimisation, machine, journal, plan.seed).run()
    if machine.leads:
        save_network(network, out, setup | _outcome(position, machine))
        journal.checkpoint.unlink()
        latest.unlink(missing_ok=True)
    machine.wait_for_all()
    return position


def is_done(plan: Plan, sources: Sources, out: Path) -> bool:
    """Whether `out` holds the outcome of a plan that has no parent. That of another plan must not pass for it."""
    if not out.exists():
        return False
    setup, record = _setup(plan, sources, plan.recipe.architecture), (read_description(out) or {}).get("training", {})
    if changes := differences({key: record.get(key) for key in setup}, setup):
        raise InputError(
            f"{out} was trained with other settings: {'; '.join(changes)}. Choose another --out, or add --overwrite."
        )
    return True


def _starting_network(plan: Plan, sources: Sources) -> Network:
    torch.manual_seed(plan.seed)
    if plan.parent:
        network = load_network(plan.parent)
        network.architecture = replace(
            network.architecture, tracking=replace(network.architecture.tracking, **plan.tracking)
        )
    else:
        samples = Samples(sources, plan.recipe.sampling, plan.recipe.architecture, plan.seed)
        count = EXAMPLES if plan.recipe.architecture.stacked_features else 1
        network = new_network(plan.recipe, default_collate([samples[index] for index in range(count)]))
    if not plan.circuits:
        network.remove_circuits()
    elif network.circuits is None:
        circuits = network.add_circuits(plan.recipe.circuits)
        if plan.recipe.open_gates:
            open_gates(circuits)
    return network


def _setup(plan: Plan, sources: Sources, architecture: Architecture) -> dict[str, Any]:
    """What the weights record of their making. It names no folder, as the file may be published."""
    trained_on, parent = [str(source["dataset"]) for source in sources.summary], None
    if plan.parent:
        history = (read_description(plan.parent) or {}).get("training")
        parent = {"file": plan.parent.name, "sha256": sha256(plan.parent), "training": history}
        trained_on += (history or {}).get("trained_on") or [f"the data of {plan.parent.name}"]
    recipe = asdict(plan.recipe) | {"architecture": asdict(architecture)}
    del recipe["circuits"]
    return {
        "preset": plan.preset,
        "recipe": recipe,
        "data": sources.summary,
        "trained_on": sorted(set(trained_on)),
        "seed": plan.seed,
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
