"""The training loop. It knows nothing of trackers: a task gives it a model, batches and a validation score."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from evaltrack.core.errors import Diverged
from evaltrack.trackers.devices import autocast
from evaltrack.training.journal import Journal, Position
from evaltrack.training.machine import Machine
from evaltrack.training.optimiser import SMALLEST_HIDDEN, Optimiser
from evaltrack.training.recipes import Optimisation

log = logging.getLogger("evaltrack")

LOG_STEPS = 25  # every row of the log is a mean over this many steps, however soon it follows the last
CHECKPOINT_SECONDS = 60
VALIDATIONS = 5


@dataclass
class Task:
    model: nn.Module  # batch -> figures to log, "loss" among them
    parameters: dict[str, nn.Parameter]  # by the names that the rates refer to
    batches: Callable[[int], Iterator[list[Any]]]  # from a step onwards, each in parts that fit in memory
    validate: Callable[[], dict[str, float]]
    export: Callable[[Position], None]  # saves usable weights beside each checkpoint
    finish: Callable[[], None]  # after the last step, before the last validation
    validation_steps: int = 0  # between validations; 0 spreads a few over a long run
    has_stalled: Callable[[], bool] = lambda: False  # asked every `validation_steps`; True ends the run
    smallest_hidden: int = SMALLEST_HIDDEN


class Loop:
    def __init__(self, task: Task, settings: Optimisation, machine: Machine, journal: Journal, seed: int) -> None:
        self.task, self.settings, self.machine, self.journal, self.seed = task, settings, machine, journal, seed
        self.optimiser = Optimiser(task.parameters, settings, task.smallest_hidden)
        self.position = Position()
        self.recent: deque[list[dict[str, float]]] = deque(maxlen=LOG_STEPS)  # by step, then by part
        if saved := journal.load():
            with journal.reading():
                task.model.load_state_dict(saved["model"])
                self.optimiser.load_state_dict(saved["optimiser"])
                self.position = Position(**saved["position"])
                self.recent.extend(saved.get("recent", []))
            log.info("Resuming from step %d.", self.position.step)
        for module in task.model.train().modules():
            if (own := list(module.parameters())) and not any(parameter.requires_grad for parameter in own):
                module.eval()  # frozen parts keep their statistics and drop nothing out
        self.model = DistributedDataParallel(task.model) if machine.processes > 1 else task.model

    def run(self) -> Position:
        position, batches = self.position, self.task.batches(self.position.step)
        batch = next(batches)  # starting the loader, and refilling a replay store, is not charged to --minutes
        started = time.monotonic() - position.seconds
        saved_at, progress = position.seconds, self.progress()
        layout = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(
            total=1,
            initial=progress,
            bar_format=layout,
            disable=not self.machine.leads,
            mininterval=1 if sys.stderr.isatty() else 30,
        ) as bar:
            while progress < 1:
                self._step(batch, progress)
                position.step, position.seconds = position.step + 1, time.monotonic() - started
                before, progress = progress, self.progress()
                if progress == 1:
                    bar.set_postfix_str(self._log(), refresh=False)
                    bar.update(1 - bar.n)
                    break
                validate = self._validation_due(before, progress)
                save = validate or position.seconds - saved_at > CHECKPOINT_SECONDS
                if save or position.step % LOG_STEPS == 0:
                    bar.set_postfix_str(self._log(), refresh=False)
                if save:
                    self._save(validate)
                    saved_at = time.monotonic() - started
                if validate and self._has_stalled():
                    break
                bar.update(progress - bar.n)
                batch = next(batches)
        self.task.finish()  # also for a run that was stopped during its last validation
        self._save(validate=True)
        return position

    def progress(self) -> float:
        """The share of the run that is done. All processes must ask together."""
        if not self.settings.minutes:
            return min(self.position.step / self.settings.steps, 1)
        seconds = self.machine.mean(torch.tensor(self.position.seconds)).item()  # all must stop at the same step
        return min(seconds / 60 / self.settings.minutes, 1)

    def _validation_due(self, before: float, progress: float) -> bool:
        if self.task.validation_steps:
            return self.position.step % self.task.validation_steps == 0
        long_run = self.position.seconds > 2 * CHECKPOINT_SECONDS
        return long_run and int(progress * VALIDATIONS) > int(before * VALIDATIONS)

    def _has_stalled(self) -> bool:
        if not self.task.validation_steps:  # then processes may disagree on whether a validation was due
            return False
        return self.machine.mean(torch.tensor(float(self.machine.leads and self.task.has_stalled()))).item() > 0

    def _step(self, parts: list[Any], progress: float) -> None:
        step = self.position.step
        torch.manual_seed(hash((self.seed, step, self.machine.rank)))  # so a checkpoint needs no generator state
        outcomes = []
        for part in parts:
            with autocast(self.machine.device, self.machine.precision)():
                figures = self.model(part)
            # A loss that is not finite must spoil the gradients, which all processes share, so that all of them stop.
            weight = torch.where(figures["loss"].isfinite(), 1 / len(parts), torch.nan)
            (weight * figures["loss"]).backward()
            outcomes.append({name: value.detach() for name, value in figures.items()})
        if not self.optimiser.step(self.optimiser.rate_factor(step, progress)):
            kept = f"{self.journal.checkpoint} is intact" if self.journal.checkpoint.exists() else "nothing was saved"
            raise Diverged(f"The loss was not finite at step {step + 1}; {kept}. Try lower rates or --precision fp32.")
        self.recent.append([{name: value.item() for name, value in figures.items()} for figures in outcomes])

    def _log(self) -> str:
        parts = [figures for step in self.recent for figures in step]
        means = {name: fmean(figures[name] for figures in parts) for name in parts[0]}
        self.position.log.append({"step": self.position.step, "seconds": self.position.seconds, **means})
        return f"step {self.position.step}, loss {means['loss']:.3f}"

    def _save(self, validate: bool) -> None:
        if not self.machine.leads:
            return
        state = {"model": self.task.model.state_dict(), "optimiser": self.optimiser.state_dict()}
        self.journal.save(state | {"position": asdict(self.position), "recent": list(self.recent)})
        self.task.export(self.position)
        if validate:
            self.position.log[-1] |= self.task.validate()
        self.journal.write_log(self.position.log)
