"""One run of training for TransT or its circuits, from the starting weights to the saved file."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from evaltrack.core.errors import InputError
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.circuits import InT
from evaltrack.trackers.transt.late import LateInT
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.weights import read_description
from evaltrack.training.fitting import Learner, describe, fit
from evaltrack.training.initialisation import new_network, open_gates
from evaltrack.training.journal import Position, differences
from evaltrack.training.machine import Machine
from evaltrack.training.objective import Objective, fuse
from evaltrack.training.recipes import Recipe
from evaltrack.training.samples import Samples
from evaltrack.training.sources import Sources


@dataclass(frozen=True)
class Plan:
    preset: str
    recipe: Recipe
    circuits: bool
    parent: Path | None
    seed: int
    tracking: dict[str, Any]  # changes to the parent's tracking parameters
    adds_matching: bool  # to a parent that lacks it


def train_network(plan: Plan, sources: Sources, machine: Machine, out: Path, folder: Path) -> Position:
    recipe = plan.recipe
    network = _starting_network(plan, sources)
    if isinstance(network.circuits, LateInT) and not recipe.pursuit_weight:
        raise InputError(
            "A late circuit learns only from the pursuit loss. Use --preset compact, or set pursuit_weight."
        )
    objective = Objective(network, recipe).to(machine.device)
    parameters = dict(network.named_parameters())
    if objective.readout is not None:
        parameters |= dict(objective.readout.named_parameters("circuits.readout"))
    learner = Learner(
        network, objective, parameters, Samples(sources, recipe.sampling, network.architecture, plan.seed)
    )
    trained = {name.partition(".")[0] for name in parameters if recipe.optimisation.rate(name)}
    if not isinstance(network.circuits, InT) and trained <= {"class_head", "box_head", "circuits"}:
        learner = learner._replace(frozen=partial(fuse, network))
    return fit(learner, recipe, _setup(plan, sources, network.architecture), machine, out, folder)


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
        if plan.adds_matching and network.matching is None:
            network.add_matching()
    else:
        samples = Samples(sources, plan.recipe.sampling, plan.recipe.architecture, plan.seed)
        network = new_network(plan.recipe, samples)
    if not plan.circuits:
        network.remove_circuits()
    elif network.circuits is None:
        circuits = network.add_circuits(plan.recipe.circuits)
        if plan.recipe.open_gates:
            open_gates(circuits)
    return network


def _setup(plan: Plan, sources: Sources, architecture: Architecture) -> dict[str, Any]:
    recipe = asdict(plan.recipe) | {"architecture": asdict(architecture)}
    del recipe["circuits"]
    return describe(plan.preset, recipe, sources, plan.seed, plan.parent)
