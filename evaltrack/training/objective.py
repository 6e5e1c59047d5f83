"""The losses of TransT and of the InT circuits."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from evaltrack.trackers.transt.circuits import InT
from evaltrack.trackers.transt.grid import as_tokens, overlaps, tokens_around, tokens_inside
from evaltrack.trackers.transt.matching import Matching
from evaltrack.trackers.transt.network import Carried, Network, Output
from evaltrack.training.pursuit import pursuit_loss
from evaltrack.training.recipes import Recipe
from evaltrack.training.samples import Sample, recall_lag

BACKGROUND_WEIGHT = 1 / 16


def transt_loss(logits: Tensor, boxes: Tensor, targets: Tensor, core: float = 0) -> dict[str, Tensor]:
    """Positive tokens must predict the target's box. They are those inside it, or the `core`×`core` at its centre.

    A large box holds more tokens than a small one, so the first rule teaches an unsure network to guess large, and
    tracking feeds that guess back until the box has swollen.
    """
    grid = math.isqrt(logits.shape[1])
    positive = tokens_around(targets, core, grid) if core else tokens_inside(targets, grid)
    share = positive / positive.sum().clamp(min=1)
    iou, giou = overlaps(boxes, targets[:, None])
    terms = {
        "classification": _classification(logits, positive),
        "l1": (share * (boxes - targets[:, None]).abs().sum(dim=-1)).sum(),
        "giou": (share * (1 - giou)).sum(),
        "iou": (share * iou).sum(),
    }
    return {"loss": 8.334 * terms["classification"] + 5 * terms["l1"] + 2 * terms["giou"], **terms}


def _classification(logits: Tensor, positive: Tensor) -> Tensor:
    weights = logits.new_tensor([1, BACKGROUND_WEIGHT])
    return functional.cross_entropy(logits.flatten(0, 1), (~positive).flatten().long(), weights)


class BoxReadout(nn.Module):
    """The published auxiliary loss: the excitatory state, after feedback, must give the box by itself."""

    def __init__(self, channels: int, grid: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Conv2d(channels, 1, 1), nn.Softplus(), nn.Flatten(), nn.Linear(grid**2, 4))

    def forward(self, outputs: list[Output], targets: Tensor) -> Tensor:
        states = torch.cat([output.memory[0] for output in outputs if output.memory])
        return 1 - overlaps(self.read(states).float().sigmoid(), targets)[1].mean()


class DenseReadout(nn.Module):
    """Each position of the first circuit must foresee TransT's answer, which teaches it motion far sooner."""

    prior: Tensor

    def __init__(self, channels: int, box_prior: Tensor, core: float) -> None:
        super().__init__()
        self.read, self.core = nn.Linear(channels, 6), core
        nn.init.zeros_(self.read.weight)
        self.register_buffer("prior", box_prior, persistent=False)

    def forward(self, outputs: list[Output], targets: Tensor) -> Tensor:
        states = torch.cat([output.expectation for output in outputs if output.expectation is not None])
        logits, boxes = self.read(as_tokens(states)).float().split([2, 4], dim=-1)
        return transt_loss(logits, (0.25 * boxes + self.prior).sigmoid(), targets, self.core)["loss"]


def encode(backbone: nn.Module, batch: Sample) -> Sample:
    """Recolour the crops, on their device, and replace them by the backbone's features."""

    def features(crops: Tensor, colours: Tensor) -> Tensor:
        with torch.autocast(crops.device.type, enabled=False):
            pixels = torch.baddbmm(colours[:, None, :, 3], crops.flatten(1, 2).float(), colours[..., :3].mT)
        return backbone(pixels.clamp_(0, 255).view(crops.shape))

    search = features(batch.search.flatten(0, 1), batch.colours[:, 1:].flatten(0, 1))
    template = features(batch.template, batch.colours[:, 0])
    return batch._replace(template=template, search=search.unflatten(0, batch.search.shape[:2]))


def fuse(network: Network, batch: Sample) -> Sample:
    """Replace the backbone's features by the fused tokens."""
    template = network.template_tokens(batch.template, batch.template_box)
    frames = zip(batch.search.unbind(1), _matches(network.matching, batch), strict=True)
    fused = torch.stack([network.fuse(template, *frame) for frame in frames], dim=1)
    return batch._replace(template=template, search=fused)


def _matches(matching: Matching | None, batch: Sample) -> Sequence[Tensor | None]:
    """For each frame, with an earlier sighting as its recent target."""
    if matching is None:
        return [None] * batch.boxes.shape[1]
    anchor = matching.anchor(batch.template, batch.template_box)
    descriptors = [matching.describe(features) for features in batch.search.unbind(1)]
    seen = [anchor.patch]  # a lone frame's own sighting would give the answer away
    if len(descriptors) > 1:
        seen = [matching.patch(*pair) for pair in zip(descriptors, batch.sightings.unbind(1), strict=True)]
    lag = recall_lag(len(seen))
    return [matching(anchor, seen[frame - lag], each) for frame, each in enumerate(descriptors)]


class Objective(nn.Module):
    """A network with the parts that only training needs. Its output is the loss and the figures to log."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        self.readout: nn.Module | None = None
        if (circuits := network.architecture.circuits) and not circuits.late:
            if recipe.dense_auxiliary:
                self.readout = DenseReadout(circuits.channels, network.box_prior, recipe.positive_core)
            else:
                self.readout = BoxReadout(circuits.channels, network.architecture.grid)

    def forward(self, batch: Sample) -> dict[str, Tensor]:
        network, recipe = self.network, self.recipe
        if batch.search.dtype == torch.uint8:  # what is frozen has been applied already
            batch = encode(network.backbone, batch)
        start = batch.boxes[:, 0]
        start = start + recipe.start_noise * start[:, 2:].repeat(1, 2) * torch.randn_like(start)
        if isinstance(network.circuits, InT):
            outputs = _steered(network, batch, network.circuits.start(start))
        else:
            fused = batch.search if batch.is_fused else fuse(network, batch).search
            outputs = [Output(*network.heads(frame), None, None) for frame in fused.unbind(1)]

        first = 0 if recipe.every_frame else -1
        targets = batch.boxes.transpose(0, 1)
        logits, boxes, *_ = zip(*outputs[first:], strict=True)
        terms = transt_loss(torch.cat(logits), torch.cat(boxes), targets[first:].flatten(0, 1), recipe.positive_core)
        if recipe.pursuit_weight and not isinstance(network.circuits, InT):
            terms["pursuit"] = pursuit_loss(network, outputs, batch, start)
            terms["loss"] = terms["loss"] + recipe.pursuit_weight * terms["pursuit"]
        if self.readout is not None:
            terms["auxiliary"] = self.readout(outputs, targets.flatten(0, 1))
            terms["loss"] = terms["loss"] + recipe.auxiliary_weight * terms["auxiliary"]
        return terms


def _steered(network: Network, batch: Sample, memory: Carried | None) -> list[Output]:
    template, outputs = network.template_tokens(batch.template, batch.template_box), []
    frames = zip(batch.search.unbind(1), batch.windows.unbind(1), _matches(network.matching, batch), strict=True)
    for features, windows, matches in frames:
        outputs.append(network(template, features, memory, windows, matches))
        memory = outputs[-1].memory
    return outputs
