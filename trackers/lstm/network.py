"""Two crops through a shared CNN, a linear layer and an LSTM, which gives the box. Boxes are crop boxes."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from evaltrack.core.errors import InputError
from evaltrack.trackers.lstm.architecture import CROPS, Architecture
from evaltrack.trackers.tensors import check_finite
from evaltrack.trackers.transt.backbone import Backbone
from evaltrack.trackers.transt.correlation import Anchor, Correlation
from evaltrack.trackers.transt.grid import as_maps, as_tokens, token_centres
from evaltrack.trackers.weights import read_description

FIRST_SCALE = CROPS.template_size / CROPS.search_size  # the first crop's side, as a share of a later one's


class Output(NamedTuple):
    box: Tensor  # (batch, 4)
    confidence: Tensor
    memory: Tensor  # (batch, 2, units): the LSTM's output and its cell
    logits: Tensor  # (batch, cells): that the target is centred on a cell
    proposals: Tensor  # (batch, cells, 4): the box as seen from each cell


class Network(nn.Module):
    centres: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width, units = architecture.width, architecture.memory
        self.backbone = Backbone("resnet18", stacked=True)  # the stages, side by side, are the skip connections
        del self.backbone.layer3[1]  # a third of the cost
        self.project = nn.Linear(self.backbone.channels, architecture.features, bias=False)
        self.correlation = Correlation(CROPS.grid)
        self.merge = nn.Linear(architecture.features + 2 * Correlation.channels + 2, width)
        self.blocks = nn.ModuleList(_block(width, dilation=1 + layer % 2) for layer in range(architecture.layers))
        self.norm = nn.LayerNorm(width)
        self.propose = nn.Linear(width, 5)
        self.linear = nn.Sequential(nn.Linear(width + CROPS.grid**2 + 8, units), nn.GELU())
        self.lstm = nn.LSTMCell(units, units)
        self.expect = nn.Linear(units, 3)
        self.regress = nn.Linear(units, 4)
        self.register_buffer("centres", token_centres(CROPS.grid), persistent=False)
        nn.init.orthogonal_(self.project.weight)
        for head in self.propose, self.expect, self.regress:
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    def embed(self, features: Tensor) -> Tensor:
        return self.project(as_tokens(features))

    def anchor(self, tokens: Tensor, box: Tensor) -> Anchor:
        return self.correlation.anchor(tokens, box, FIRST_SCALE)

    def previous(self, tokens: Tensor, windows: Tensor) -> Tensor:
        """The last frame's features in the middle of the next windows, which are given within the last ones."""
        return self.correlation.patch(tokens, windows[:, :2], windows[:, None, 2:])

    def blank_memory(self, batch: int) -> Tensor:
        return self.centres.new_zeros(batch, 2, self.architecture.memory)

    def compare(self, anchor: Anchor, previous: Tensor, tokens: Tensor) -> Tensor:
        """(batch, cells, width). It needs no memory, so training does all frames at once."""
        maps = as_maps(self.merge(torch.cat([tokens / 2, *self.correlation.both(anchor, previous, tokens)], dim=-1)))
        for block in self.blocks:
            maps = maps + block(maps)
        return self.norm(as_tokens(maps).float())

    def forward(self, cells: Tensor, size: Tensor, windows: Tensor, memory: Tensor, inertia: float = 0) -> Output:
        """One step of the LSTM, in full precision. `inertia` is a further penalty on cells far from the middle."""
        with torch.autocast(cells.device.type, enabled=False):
            logits, shifts, growth = self.propose(cells).split([1, 2, 2], dim=-1)
            proposals = torch.cat([self.centres + 0.1 * shifts, size[:, None] * (0.3 * growth).exp()], dim=-1)
            heading, certainty = self.expect(memory[:, :1]).split([2, 1], dim=-1)
            logits = logits[..., 0] - 10 * certainty[..., 0].exp() * self._distances(0.5 + 0.1 * heading)

            scores = logits.detach().sigmoid()
            best = (scores.log() - inertia * self._distances(0.5)).argmax(dim=1)
            near = self._distances(self.centres[best, None]) < (1.5 / CROPS.grid) ** 2
            weights = logits.detach().masked_fill(~near, -torch.inf).softmax(dim=1)[:, None]
            seen, look = (weights @ proposals)[:, 0], (weights @ cells)[:, 0]

            motion = [8 * (seen[:, :2] - 0.5), 3 * (seen[:, 2:] / size).log(), 8 * (windows[:, :2] - 0.5)]
            inputs = self.linear(torch.cat([look, scores, *motion, 5 * windows[:, 2:].log()], dim=1))
            state = self.lstm(inputs, memory.unbind(1))
            shift, growth = self.regress(state[0]).chunk(2, dim=1)
            box = torch.cat([seen[:, :2] + 0.05 * shift, seen[:, 2:] * (0.15 * growth).exp()], dim=1)
        return Output(box, scores.gather(1, best[:, None])[:, 0], torch.stack(state, dim=1), logits, proposals)

    def _distances(self, points: Tensor | float) -> Tensor:
        """Squared, from each cell."""
        return (self.centres - points).square().sum(dim=-1)


def _block(width: int, dilation: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(1, width), nn.GELU(), nn.Conv2d(width, width, 3, 1, dilation, dilation))


def load_network(path: Path) -> Network:
    try:
        architecture = Architecture(**(read_description(path) or {})["architecture"])
        architecture.check()
        network = Network(architecture)
        network.load_state_dict(load_file(path))
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} does not hold weights from `evaltrack train --tracker lstm`.") from error
    check_finite(network, path)
    return network.eval()
