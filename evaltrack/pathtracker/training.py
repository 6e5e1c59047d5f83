"""One run of training, on the loop that the trackers use."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, nll_loss

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.pathtracker_videos import Condition, generate
from evaltrack.pathtracker.lessons import UNKNOWN, Lesson, Lessons
from evaltrack.pathtracker.networks import Network, predict
from evaltrack.pathtracker.recipes import Recipe
from evaltrack.training.journal import Journal, Position
from evaltrack.training.loop import Loop, Task
from evaltrack.training.machine import Machine
from evaltrack.training.outputs import Saver

SMALLEST_HIDDEN = 8  # these networks are thin throughout


class Objective(nn.Module):
    """The loss. It also holds the best network so far, which thereby goes into every checkpoint."""

    best_accuracy: Tensor
    stale_epochs: Tensor

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.best = deepcopy(network).requires_grad_(False) if recipe.patience else None
        self.register_buffer("best_accuracy", torch.tensor(-1.0))
        self.register_buffer("stale_epochs", torch.tensor(0))

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:
        logits, places = self.network(lesson.videos)
        losses = binary_cross_entropy_with_logits(logits.float(), lesson.labels.clamp(min=0), reduction="none")
        label_loss = (losses * (lesson.labels != UNKNOWN)).mean()
        if not self.recipe.position_weight:
            return {"loss": label_loss}
        misses = nll_loss(places.flatten(0, 1), lesson.places.flatten(), ignore_index=UNKNOWN, reduction="none")
        return {"loss": label_loss + self.recipe.position_weight * misses.mean(), "position_loss": misses.mean()}

    def validate(self, conditions: list[Condition], seed: int) -> dict[str, float]:
        self.network.eval()
        right = [
            predict(self.network, torch.from_numpy(videos.render())) == torch.from_numpy(videos.labels)
            for condition in conditions
            for videos in generate(condition, self.recipe.validation_videos, "val", seed)
        ]
        self.network.train()
        accuracy = torch.cat(right).float().mean().item()
        self.stale_epochs += 1
        if self.best is not None and accuracy > self.best_accuracy:
            self.best.load_state_dict(self.network.state_dict())
            self.best_accuracy.fill_(accuracy)
            self.stale_epochs.zero_()
        return {"validation_accuracy": accuracy}


def train_network(
    network: Network,
    recipe: Recipe,
    conditions: list[Condition],
    setup: dict[str, Any],
    machine: Machine,
    out: Path,
    folder: Path,
) -> Position:
    """`setup` is what the weights record of their making, and holds the seed."""
    plan, seed = recipe.optimisation, setup["seed"]
    if plan.batch % machine.processes:
        raise InputError(f"A batch of {plan.batch} cannot be shared equally by {machine.processes} processes.")
    setup = setup | {"recipe": asdict(recipe), "conditions": [asdict(condition) for condition in conditions]}
    objective, lessons = Objective(network, recipe).to(machine.device), Lessons(recipe, conditions, seed)
    validate = partial(objective.validate, conditions, seed)

    def batches(first: int) -> Iterator[list[Lesson]]:
        for step in count(first):
            own = [each[machine.rank :: machine.processes] for each in lessons.at(step, loop.progress())]
            parts = [each.to(machine.device).chunk(plan.passes or 1) for each in own]
            yield [Lesson(*part) for part in zip(*parts, strict=True)]

    def finish() -> None:
        if objective.best is not None and machine.leads:
            validate()  # the last weights may be the best
            network.load_state_dict(objective.best.state_dict())

    journal = Journal(folder, setup)
    saver = Saver(network, {"pathtracker": asdict(network.architecture)}, journal, machine)
    task = Task(
        objective,
        dict(network.named_parameters()),
        batches,
        validate,
        saver.save_latest,
        finish,
        validation_steps=recipe.epoch_steps * len(conditions) if recipe.patience else 0,
        has_stalled=lambda: bool(objective.stale_epochs >= recipe.patience),
        smallest_hidden=SMALLEST_HIDDEN,
    )
    loop = Loop(task, plan, machine, journal, seed)
    position = loop.run()
    saver.save_final(position, out)
    return position
