"""The two InT circuits: one follows the target and steers TransT's queries, the other feeds those queries back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from evaltrack.trackers.int_cell import Cell
from evaltrack.trackers.transt.architecture import Circuits
from evaltrack.trackers.transt.grid import as_maps, as_tokens, resampled, tokens_inside


class Memory(NamedTuple):
    """What is carried from frame to frame: maps of (batch, channels, side, side), in crop coordinates."""

    excitation: Tensor
    inhibition: Tensor
    feedback_inhibition: Tensor
    query: Tensor
    started: Tensor  # (batch, 1, 1, 1) flags, so that new and running sequences can share a batch


class InT(nn.Module):
    def __init__(self, circuits: Circuits, feature_channels: int, width: int, grid: int) -> None:
        super().__init__()
        channels, self.aligned, self.direct, self.grid = circuits.channels, circuits.aligned, circuits.direct, grid
        self.drive = nn.Conv2d(feature_channels, channels, 1)
        self.first_excitation, self.first_inhibition = nn.Conv2d(1, channels, 1), nn.Conv2d(1, channels, 1)
        self.first_feedback_inhibition = nn.Conv2d(channels, channels, 1)
        self.track, self.feedback = Cell(channels, circuits.kernel), Cell(channels, 1)
        last = nn.Linear(width, width)
        self.decode = nn.Sequential(
            nn.Linear(channels, width), nn.Softplus(), nn.Linear(width, width), nn.Softplus(), last
        )
        self.encode = nn.Conv2d(width, channels, 3, padding=1)
        # The mix gate reads the outer product of query and excitation. As a bilinear form, that is never stored.
        self.agreement = nn.Conv2d(channels, channels, 1, bias=False)
        self.confidence = nn.Conv2d(1, 1, 1)
        bound = (channels**2 + 1) ** -0.5
        for parameter in *self.agreement.parameters(), *self.confidence.parameters():
            nn.init.uniform_(parameter, -bound, bound)
        # Untrained circuits leave TransT's boxes exactly as they are.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def start(self, boxes: Tensor) -> Memory:
        """From the target's box in the first search crop."""
        mask = as_maps(tokens_inside(boxes, self.grid).float()[..., None])
        excitation = softplus(self.first_excitation(mask)).float()
        inhibition = softplus(self.first_inhibition(1 - mask)).float()
        unused = torch.zeros_like(excitation)
        return Memory(excitation, inhibition, unused, unused, torch.zeros_like(mask[..., :1, :1], dtype=torch.bool))

    def follow(self, carried: tuple[Tensor, ...], features: Tensor, windows: Tensor) -> tuple[Memory, Tensor]:
        """Step the first circuit, and give its modulation of TransT's queries.

        `windows` are the search windows as crop boxes in the previous frame's window.
        """
        memory = Memory(*carried)
        if self.aligned:
            memory = _moved(memory, windows)
        excitation, inhibition = self.track(softplus(self.drive(features)), memory.excitation, memory.inhibition)
        agreement = (memory.query * self.agreement(excitation)).sum(dim=1, keepdim=True)
        confidence = self.confidence(torch.linalg.vector_norm(memory.query, dim=1, keepdim=True))
        gate = (agreement + confidence).sigmoid() * memory.started
        modulation = as_tokens(gate) * self.decode(as_tokens(excitation))
        return memory._replace(excitation=excitation, inhibition=inhibition), modulation

    def feed_back(self, memory: Memory, query_tokens: Tensor) -> Memory:
        query = softplus(self.encode(as_maps(query_tokens))).float()
        first = softplus(self.first_feedback_inhibition(query))
        inhibition = torch.where(memory.started, memory.feedback_inhibition, first)
        excitation, inhibition = self.feedback(memory.excitation, query, inhibition)
        return Memory(excitation, memory.inhibition, inhibition, query, torch.ones_like(memory.started))


def _moved(memory: Memory, windows: Tensor) -> Memory:
    excitation, inhibition, feedback_inhibition, query = resampled(torch.cat(memory[:4], dim=1), windows).chunk(4, 1)
    return Memory(excitation, inhibition, feedback_inhibition, query, memory.started)
