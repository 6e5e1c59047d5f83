"""Tracks through a sample as the tracker would, so that a late circuit learns from what its own choices lead to.

The crops lie around the true boxes. TransT's answers in them are resampled into windows around the chosen boxes.
"""

import torch
from torch import Tensor
from torch.nn import functional

from evaltrack.trackers.transt.choice import Chooser, as_candidates
from evaltrack.trackers.transt.grid import as_maps, as_tokens, overlaps, resampled, tokens_around
from evaltrack.trackers.transt.network import Network, Output
from evaltrack.training.samples import Sample

LOST_OVERLAP = 0.05  # from here on, nothing could tell the target from a twin
CORE = 2.5  # tokens across the target's centre
FLOOR = 1e-4


def pursuit_loss(network: Network, outputs: list[Output], batch: Sample, start: Tensor) -> Tensor:
    """The target must hold all of a frame's score. TransT's loss is content with a twin that scores as well."""
    grid = network.architecture.grid
    chooser, chosen, last = Chooser(network.architecture.tracking, grid), start, _around(start)
    memory = None if network.circuits is None else network.circuits.start(_within(start, last))
    held, losses = torch.ones_like(start[:, 0]), []
    for output, move, target in zip(outputs, batch.windows.unbind(1), batch.boxes.unbind(1), strict=True):
        window = _around(_within(chosen, move))
        logits, boxes = (as_tokens(resampled(as_maps(part), window)) for part in output[:2])
        if network.circuits is not None:
            logits, memory = network.circuits(memory, logits, _within(window, _within(last, move)))
        candidates = as_candidates(logits, boxes)
        scores, positive = candidates[..., 0], tokens_around(_within(target, window), CORE, grid)
        losses.append(held * ((scores.sum(dim=1) + FLOOR) / ((scores * positive).sum(dim=1) + FLOOR)).log())
        # What is not finite must reach the loss, which stops the run in good order.
        chosen, last = start.new_tensor(chooser.choose(candidates.detach().nan_to_num(0.5))[1]), window
        held = held * (overlaps(chosen, target)[0] > LOST_OVERLAP)
    return torch.stack(losses).mean()


def _around(boxes: Tensor) -> Tensor:
    return functional.pad(boxes[:, :2], (0, 2), value=1)


def _within(boxes: Tensor, windows: Tensor) -> Tensor:
    """Both are crop boxes in one crop."""
    return torch.cat([(boxes[:, :2] - windows[:, :2]) / windows[:, 2:] + 0.5, boxes[:, 2:] / windows[:, 2:]], dim=1)
