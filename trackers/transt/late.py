"""One InT circuit after TransT. It sees only the scores, in which look-alikes are identical blobs, as in PathTracker.

It can only rank TransT's candidates. Circuits that also shape the boxes learn to copy them from frame to frame, which
drifts on long videos.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import softplus

from evaltrack.trackers.int_cell import Cell
from evaltrack.trackers.transt.architecture import Circuits
from evaltrack.trackers.transt.choice import as_scores
from evaltrack.trackers.transt.grid import as_maps, as_tokens, resampled, tokens_around

MOST_DOUBT = 4.0  # taken from a score's logarithm; taken from its logit, a sure twin would not feel it
MOST_ACTIVITY = 100.0  # videos are far longer than the samples, and nothing else bounds the state
FAVOUR_GAIN = 4.0
SHARPNESS = 3  # a candidate counts by this power of its score
SURPRISE = 0.01  # left to the background in every token, which bounds the gradient at a sure twin
TINY = 1e-6
FIRST_BLOB = 2.5  # tokens across


class Trail(NamedTuple):
    """What is carried from frame to frame."""

    excitation: Tensor  # (batch, channels, side, side)
    inhibition: Tensor
    travel: Tensor  # (batch, 3): fading sums of the window's moves in x and y, and of their count


class LateInT(nn.Module):
    def __init__(self, circuits: Circuits, grid: int) -> None:
        super().__init__()
        self.aligned, self.momentum, self.grid = circuits.aligned, circuits.momentum, grid
        self.drive = nn.Conv2d(2, circuits.channels, 1)
        self.track = Cell(circuits.channels, circuits.kernel)
        self.favour = nn.Linear(2 * circuits.channels, 1, bias=False)
        nn.init.zeros_(self.favour.weight)

    def start(self, boxes: Tensor) -> Trail:
        """From the target's box in the first search crop."""
        blob = tokens_around(boxes, FIRST_BLOB, self.grid).float()[..., None]
        state = softplus(self._drive(blob, blob)).float()
        travel = functional.pad(torch.zeros_like(boxes[:, :2]), (0, 1), value=-1)  # the first window has not moved
        return Trail(state, state, travel)

    def forward(self, memory: tuple[Tensor, ...], logits: Tensor, windows: Tensor) -> tuple[Tensor, Trail]:
        """`windows` are the search windows as crop boxes in the previous frame's window."""
        *states, travel = memory
        maps = torch.cat(states, dim=1).clamp(max=MOST_ACTIVITY)
        if self.aligned:
            travel = self.momentum * (travel + functional.pad(windows[:, :2] - 0.5, (0, 1), value=1))
            velocity = travel[:, :2] / travel[:, 2:].clamp(min=1e-6)
            maps = resampled(maps, windows - functional.pad(velocity, (0, 2)))
        found = as_scores(logits)
        chosen = found * (-_doubt(FAVOUR_GAIN * self.favour(as_tokens(maps)).float(), found)).exp()
        excitation, inhibition = self.track(self._drive(found, chosen), *maps.chunk(2, dim=1))
        logits = torch.cat([chosen + TINY, 1 + SURPRISE - chosen], dim=-1).log()
        return logits, Trail(excitation, inhibition, travel)

    def _drive(self, found: Tensor, chosen: Tensor) -> Tensor:
        return softplus(self.drive(as_maps(torch.cat([found, chosen], dim=-1))))


def _doubt(favour: Tensor, scores: Tensor) -> Tensor:
    """Measured from the likeliest candidate, so that one with no rival keeps its score however far it jumped."""
    evidence = SHARPNESS * (scores + TINY).log()
    # Unbounded, favour would outweigh any evidence, and make an empty place the likeliest candidate.
    favour = _bounded(favour - _mean(favour, evidence))
    return _bounded(_mean(favour, evidence + favour) - favour).clamp(min=0)


def _mean(values: Tensor, log_weights: Tensor) -> Tensor:
    return (log_weights.softmax(dim=1) * values).sum(dim=1, keepdim=True)


def _bounded(values: Tensor) -> Tensor:
    return MOST_DOUBT * (values / MOST_DOUBT).tanh()
