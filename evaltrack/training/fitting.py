"""What every tracker's run of training shares: its stream of batches, its validation, its record and its files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import nn

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.trackers.tensors import round_to_half
from evaltrack.trackers.weights import read_description
from evaltrack.training.batches import Batches
from evaltrack.training.journal import Journal, Position
from evaltrack.training.loop import Loop, Task
from evaltrack.training.machine import Machine
from evaltrack.training.outputs import Saver
from evaltrack.training.recipes import Optimisation, overridden
from evaltrack.training.samples import Sample, Samples
from evaltrack.training.sources import Sources
from evaltrack.training.validation import AnyNetwork, validate


class AnyRecipe(Protocol):
    @property
    def optimisation(self) -> Optimisation: ...
    @property
    def replay(self) -> int: ...
    @property
    def extra_replays(self) -> int: ...
    @property
    def half_precision(self) -> bool: ...
    @property
    def validation_frames(self) -> int: ...
    def check(self) -> None: ...


R = TypeVar("R", bound=AnyRecipe)


def adjusted(recipe: R, minutes: float | None, steps: int | None, batch: int | None, changes: Mapping[str, Any]) -> R:
    if minutes is not None and steps is not None:
        raise InputError("Give --minutes or --steps, not both.")
    options = {"minutes": 0.0 if steps is not None else minutes, "steps": steps, "batch": batch}
    given = {f"optimisation.{name}": value for name, value in options.items() if value is not None}
    for key, value in (given | dict(changes)).items():
        recipe = overridden(recipe, key, value)
    if minutes == 0:
        raise InputError("--minutes must be above 0.")
    recipe.check()
    return recipe


class Learner(NamedTuple):
    network: AnyNetwork
    objective: nn.Module  # holds the network; batch -> figures to log, "loss" among them
    parameters: dict[str, nn.Parameter]  # by the names that the rates refer to
    samples: Samples
    frozen: Callable[[Sample], Sample] = lambda batch: batch  # what follows a frozen backbone, and is frozen too


def fit(
    learner: Learner, recipe: AnyRecipe, setup: dict[str, Any], machine: Machine, out: Path, folder: Path
) -> Position:
    network, objective, parameters, samples, frozen = learner
    batches = Batches(samples, recipe.optimisation.batch, machine)
    features = partial(batches.features, backbone=network.backbone, then=frozen)

    def stream(step: int) -> Iterator[list[Sample]]:
        if any(parameter.requires_grad for parameter in network.backbone.parameters()):
            whole = batches.crops(step)
        elif recipe.replay:
            whole = batches.with_replay(
                step, features, network.backbone.channels, recipe.replay, 1 + recipe.extra_replays
            )
        else:
            whole = features(step)
        return (batches.split(batch, recipe.optimisation.passes) for batch in whole)

    def finish() -> None:
        if recipe.half_precision:
            round_to_half(network)

    score = partial(validate, network, samples.sources.validation, recipe.validation_frames, machine)
    journal = Journal(folder, setup)
    saver = Saver(network, asdict(network.architecture), journal, machine)
    task = Task(objective, parameters, stream, score, saver.save_latest, finish)
    position = Loop(task, recipe.optimisation, machine, journal, samples.seed).run()
    saver.save_final(position, out)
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
