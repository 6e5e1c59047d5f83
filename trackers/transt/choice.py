"""Chooses the next box from the tokens' candidates: (batch, tokens, 5), each a score and a crop box."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from evaltrack.core.boxes import Boxes
from evaltrack.trackers.transt.architecture import Tracking
from evaltrack.trackers.transt.grid import overlaps

VOTE_OVERLAP = 0.5
TOKENS_AT_ONCE = 64


def as_scores(logits: Tensor) -> Tensor:
    return (logits[..., :1] - logits[..., 1:]).sigmoid()  # the softmax of two classes


def as_candidates(logits: Tensor, boxes: Tensor) -> Tensor:
    return torch.cat([as_scores(logits), boxes], dim=-1)


class Chooser:
    def __init__(self, tracking: Tracking, grid: int) -> None:
        self.vote, self.influence = tracking.vote, tracking.window_influence
        self.hann = torch.from_numpy(np.outer(np.hanning(grid), np.hanning(grid)).ravel())
        self.centre_first = self.hann.argsort(descending=True, stable=True)

    def _penalised(self, scores: Tensor | float) -> Tensor:
        return scores * (1 - self.influence) + self.hann * self.influence

    def choose(self, candidates: Tensor) -> tuple[list[float], Boxes]:
        """The score and crop box of each sequence's best token, after the penalty for moving far."""
        candidates = candidates.cpu().double()
        if not candidates.isfinite().all():
            raise FloatingPointError("The network's output is not finite. Try --precision fp32.")
        scores, boxes = candidates[..., 0], candidates[..., 1:]
        winners = torch.arange(len(scores)), self._penalised(scores).argmax(dim=1)
        chosen = boxes[winners]
        if self.vote:
            agreement = overlaps(boxes, chosen[:, None])[0]
            votes = ((scores + 1e-9) * agreement * (agreement > VOTE_OVERLAP))[..., None]
            chosen = (votes * boxes).sum(dim=1) / votes.sum(dim=1)
        return scores[winners].tolist(), chosen.numpy()

    def contenders(self, predict: Callable[[Tensor], tuple[Tensor, Tensor]], batch: int) -> Tensor:
        """Candidates, left at zero for tokens so far out that even a score of 1 would lose to a central token."""
        candidates = torch.zeros(batch, len(self.hann), 5)
        central = self.centre_first[:TOKENS_AT_ONCE]
        candidates[:, central] = as_candidates(*predict(central))
        to_beat = self._penalised(candidates[..., 0].double()).amax(dim=1).min()
        count = int((self._penalised(1.0) >= to_beat).sum())
        others = self.centre_first[TOKENS_AT_ONCE : count + -count % TOKENS_AT_ONCE]  # each new size costs a set-up
        if len(others):
            candidates[:, others] = as_candidates(*predict(others))
        return candidates
