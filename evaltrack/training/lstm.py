"""The recipe, samples and loss of the recurrent regressor. Any field of the recipe can be changed with `--set`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from evaltrack.core.boxes import Boxes
from evaltrack.trackers.lstm.architecture import CROPS, Architecture
from evaltrack.trackers.lstm.network import Network, load_network
from evaltrack.trackers.transt.correlation import Anchor
from evaltrack.trackers.transt.crops import Window
from evaltrack.trackers.transt.grid import overlaps
from evaltrack.training.fitting import Learner, describe, fit
from evaltrack.training.initialisation import start_backbone
from evaltrack.training.journal import Position
from evaltrack.training.machine import Machine
from evaltrack.training.objective import encode, transt_loss
from evaltrack.training.recipes import Optimisation, Recipe, Sampling
from evaltrack.training.samples import Sample, Samples
from evaltrack.training.sources import Sources

LOST_SHARE = 0.12  # of frames, those whose window is far off, by up to half of `sampling.shift`
POSITIVE_CORE = 2.0


@dataclass(frozen=True)
class LstmRecipe:
    optimisation: Optimisation
    sampling: Sampling
    architecture: Architecture = field(default_factory=Architecture)  # unless --init brings its own
    replay: int = 200  # batches of frozen-backbone features to keep; every other step then reuses some
    extra_replays: int = 0  # steps that do so, beyond one for each fresh batch
    half_precision: bool = True
    validation_frames: int = 200

    def check(self) -> None:
        self.architecture.check()
        Recipe(self.optimisation, self.sampling).check()


PRESETS = {
    "compact": LstmRecipe(
        Optimisation(
            steps=5000,
            batch=8,
            rates={"backbone": 0, "": 2e-3},
            muon=True,
            weight_decay=0.05,
            max_gradient_norm=1,
            warm_up=50,
            decay_from=0.4,
            linear_decay=True,
        ),
        Sampling(frames=5, gap=60, shift=1.8, scale_jitter=0.17, window_noise=0.07, staged=True, still_share=0.68),
    )
}


class TrackedSamples(Samples):
    def _search_windows(self, random: Generator, boxes: Boxes) -> list[Window]:
        """Around the frame before's box, with a tracker's errors: some last, some pass, and a few are large."""
        sampling, count = self.sampling, len(boxes)
        before = np.vstack([boxes[:1], boxes[:-1]])
        lasting, passing = random.normal(0, 1, 2), random.normal(0, 0.7, (count, 2))
        shift = sampling.window_noise * random.lognormal(0, 0.5) * (lasting + passing)
        lost = random.random(count) < LOST_SHARE
        lost[0] = True  # no frame comes before the first, so the target could be anywhere
        shift += lost[:, None] * random.uniform(-0.5, 0.5, (count, 2)) * sampling.shift
        growth = sampling.scale_jitter * (random.normal() + random.normal(0, 0.3, (count, 1)))
        sizes = before[:, 2:] * np.exp(growth)
        centres = before[:, :2] + before[:, 2:] / 2 + shift * np.sqrt(sizes.prod(axis=1, keepdims=True))
        return [Window.around(*pair, CROPS.search_context) for pair in zip(centres, sizes, strict=True)]


class LstmObjective(nn.Module):
    """The LSTM's box in every frame, and TransT's loss on each cell, which teaches the convolutions far sooner."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Sample) -> dict[str, Tensor]:
        network = self.network
        if batch.search.dtype == torch.uint8:  # a frozen backbone has been applied already
            batch = encode(network.backbone, batch)
        count, frames = batch.boxes.shape[:2]
        anchor = network.anchor(network.embed(batch.template), batch.template_box)
        tokens = network.embed(batch.search.flatten(0, 1))
        patches = network.previous(tokens, batch.windows.roll(-1, dims=1).flatten(0, 1)).unflatten(0, (count, frames))
        previous = torch.cat([anchor.patch[:, None], patches[:, :-1]], dim=1).flatten(0, 1)
        anchors = Anchor(*(part.repeat_interleave(frames, dim=0) for part in anchor))
        cells = network.compare(anchors, previous, tokens).unflatten(0, (count, frames))

        memory, outputs = network.blank_memory(count), []
        for frame, windows in zip(cells.unbind(1), batch.windows.unbind(1), strict=True):
            outputs.append(network(frame, anchor.size, windows, memory))
            memory = outputs[-1].memory
        boxes, _, _, logits, proposals = map(torch.cat, zip(*outputs, strict=True))
        targets = batch.boxes.transpose(0, 1).flatten(0, 1)
        classes = torch.stack([logits, torch.zeros_like(logits)], dim=-1)
        auxiliary = transt_loss(classes, proposals, targets, POSITIVE_CORE)["loss"]
        iou, giou = overlaps(boxes, targets)
        l1 = (boxes - targets).abs().sum(dim=1).mean()
        return {"loss": 3 * l1 + (1 - giou).mean() + auxiliary, "l1": l1, "iou": iou.mean(), "auxiliary": auxiliary}


@dataclass(frozen=True)
class LstmPlan:
    preset: str
    recipe: LstmRecipe
    parent: Path | None
    seed: int


def train_lstm(plan: LstmPlan, sources: Sources, machine: Machine, out: Path, folder: Path) -> Position:
    recipe = plan.recipe
    samples = TrackedSamples(sources, recipe.sampling, CROPS, plan.seed)
    torch.manual_seed(plan.seed)
    if plan.parent:
        network = load_network(plan.parent)
    else:
        network = Network(recipe.architecture).eval()
        start_backbone(network.backbone, "resnet18", recipe.half_precision, samples)
    learner = Learner(network, LstmObjective(network).to(machine.device), dict(network.named_parameters()), samples)
    settings = asdict(recipe) | {"architecture": asdict(network.architecture)}
    return fit(learner, recipe, describe(plan.preset, settings, sources, plan.seed, plan.parent), machine, out, folder)
