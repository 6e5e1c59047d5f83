"""The two InT circuits: one follows the target and steers TransT's queries, the other feeds those queries back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import softplus

from evaltrack.trackers.transt.architecture import Circuits
from evaltrack.trackers.transt.grid import as_maps, as_tokens, tokens_inside


class Memory(NamedTuple):
    """What is carried from frame to frame: maps of (batch, channels, side, side), in crop coordinates."""

    excitation: Tensor
    inhibition: Tensor
    feedback_inhibition: Tensor
    query: Tensor
    started: Tensor  # (batch, 1, 1, 1) flags, so that new and running sequences can share a batch


class Cell(nn.Module):
    """One step of interacting excitatory and inhibitory populations, gated by an attention map."""

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.attention, self.inhibition_gate, self.excitation_gate = (
            nn.Conv2d(2 * channels, channels, 1) for _ in range(3)
        )
        self.inhibit, self.excite = (
            nn.Conv2d(channels, channels, kernel, 1, kernel // 2, bias=False) for _ in range(2)
        )
        self.inhibit_norm, self.excite_norm = (nn.GroupNorm(1, channels, eps=1e-3) for _ in range(2))
        self.divisive, self.subtractive, self.multiplicative, self.additive = (
            nn.Parameter(0.1 * torch.rand(channels, 1, 1)) for _ in range(4)
        )
        for conv in self.attention, self.inhibition_gate, self.excitation_gate, self.inhibit, self.excite:
            nn.init.orthogonal_(conv.weight)
        for norm in self.inhibit_norm, self.excite_norm:
            nn.init.constant_(norm.weight, 0.1)
        openness = 1 + 6 * torch.rand(channels)
        self.attention.bias = nn.Parameter(torch.ones(channels))
        self.inhibition_gate.bias, self.excitation_gate.bias = nn.Parameter(openness), nn.Parameter(-openness)

    def forward(self, drive: Tensor, excitation: Tensor, inhibition: Tensor) -> tuple[Tensor, Tensor]:
        attention = self.attention(torch.cat([drive, excitation], dim=1)).sigmoid()
        attended = attention * excitation

        suppression = softplus(self.inhibit(self.inhibit_norm(attended)))
        candidate = softplus(drive - (self.divisive * inhibition + self.subtractive) * suppression)
        gate = self.inhibition_gate(torch.cat([drive, inhibition], dim=1)).sigmoid()
        inhibition = inhibition + gate * (candidate - inhibition)

        support = softplus(self.excite(self.excite_norm(inhibition)))
        candidate = softplus((self.multiplicative * inhibition + self.additive) * support)
        gate = self.excitation_gate(torch.cat([attended, attention * inhibition], dim=1)).sigmoid()
        return excitation + gate * (candidate - excitation), inhibition


class InT(nn.Module):
    def __init__(self, circuits: Circuits, feature_channels: int, width: int, grid: int) -> None:
        super().__init__()
        channels, self.aligned, self.grid = circuits.channels, circuits.aligned, grid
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

    def follow(self, memory: Memory, features: Tensor, windows: Tensor) -> tuple[Memory, Tensor]:
        """Step the first circuit, and give its modulation of TransT's queries.

        `windows` are the search windows as crop boxes in the previous frame's window.
        """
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
    maps = torch.cat(memory[:4], dim=1)
    with torch.autocast(maps.device.type, enabled=False):  # half precision would misplace the samples
        affine = torch.cat([torch.diag_embed(windows[:, 2:]), 2 * windows[:, :2, None] - 1], dim=2)
        samples = functional.affine_grid(affine, list(maps.shape), align_corners=False)
        moved = functional.grid_sample(maps, samples, padding_mode="border", align_corners=False)
    excitation, inhibition, feedback_inhibition, query = moved.chunk(4, dim=1)
    return Memory(excitation, inhibition, feedback_inhibition, query, memory.started)
