"""TransT, with or without the InT circuits, at any size."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evaltrack.trackers.transt.architecture import Architecture, Circuits
from evaltrack.trackers.transt.backbone import Backbone
from evaltrack.trackers.transt.circuits import InT
from evaltrack.trackers.transt.fusion import Fusion
from evaltrack.trackers.transt.grid import as_tokens, corners, token_centres
from evaltrack.trackers.transt.late import LateInT
from evaltrack.trackers.transt.matching import Matching

Carried = tuple[Tensor, ...]  # the circuits' memory

GEOMETRY_GAIN = 4.0  # brings fractions of a crop to the size of the standardised features


class Output(NamedTuple):
    logits: Tensor  # (batch, tokens, 2): target, background
    boxes: Tensor  # (batch, tokens, 4) crop boxes
    memory: Carried | None
    expectation: Tensor | None  # the first circuit's excitatory state, before TransT had its say


def _head(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


class Network(nn.Module):
    centres: Tensor
    box_prior: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.backbone = Backbone(architecture.backbone, architecture.stacked_features)
        self.project = nn.Linear(self.backbone.channels, width)
        self.embed_template = nn.Linear(5, width) if architecture.box_embedding else None
        self.embed_search = nn.Linear(2, width) if architecture.box_embedding else None
        self.matching = Matching(architecture, self.backbone.channels) if architecture.matching else None
        self.fusion = Fusion(architecture)
        self.class_head, self.box_head = _head(width, 2), _head(width, 4)
        self.circuits: InT | LateInT | None = None
        if architecture.circuits:
            self.add_circuits(architecture.circuits)

        centres = token_centres(architecture.grid)
        prior = torch.cat([centres, torch.full_like(centres, 1 / architecture.search_context)], dim=1).logit()
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("box_prior", prior * architecture.relative_boxes, persistent=False)

    def add_circuits(self, circuits: Circuits) -> InT | LateInT:
        self.architecture = replace(self.architecture, circuits=circuits)
        width, grid = self.architecture.width, self.architecture.grid
        self.circuits = LateInT(circuits, grid) if circuits.late else InT(circuits, self.backbone.channels, width, grid)
        return self.circuits

    def add_matching(self) -> None:
        """It adds nothing to the tokens until it is trained."""
        self.architecture = replace(self.architecture, matching=True)
        self.matching = Matching(self.architecture, self.backbone.channels)
        for parameter in self.matching.merge.parameters():
            nn.init.zeros_(parameter)

    def remove_circuits(self) -> None:
        self.architecture = replace(self.architecture, circuits=None)
        self.circuits = None

    def template_tokens(self, features: Tensor, boxes: Tensor) -> Tensor:
        """From the backbone's features of the template crops, and the targets' boxes in those crops."""
        tokens = self.project(as_tokens(features)).float()
        if self.embed_template is None:
            return self.fusion.begin(tokens)
        low, high = corners(boxes[:, None])
        centres = token_centres(features.shape[-1], features.device)
        to_edges = GEOMETRY_GAIN * torch.cat([centres - low, high - centres], dim=-1)
        inside = (GEOMETRY_GAIN * to_edges.amin(dim=-1, keepdim=True)).tanh()
        return self.fusion.begin(tokens + self.embed_template(torch.cat([to_edges, inside], dim=-1)))

    def forward(
        self,
        template: Tensor,
        features: Tensor,
        memory: Carried | None = None,
        windows: Tensor | None = None,
        matches: Tensor | None = None,
    ) -> Output:
        """One frame, from template tokens and the search crops' features.

        The circuits need `memory` and `windows`, and a network with `matching` what that gives.
        """
        if not isinstance(self.circuits, InT):
            logits, boxes = self.heads(self.fuse(template, features, matches))
            if self.circuits is not None:
                logits, memory = self.circuits(memory, logits, windows)
            return Output(logits, boxes, memory, None)
        assert memory is not None and windows is not None
        memory, modulation = self.circuits.follow(memory, features, windows)
        search, direct = self._search_tokens(features, matches), self.circuits.direct
        fused, query = self.fusion(template, search + modulation if direct else search, modulation)
        fed_back = self.circuits.feed_back(memory, fused if direct else query)
        return Output(*self.heads(fused), fed_back, memory.excitation)

    def fuse(self, template: Tensor, features: Tensor, matches: Tensor | None) -> Tensor:
        """The fused search tokens, where no circuits steer them."""
        return self.fusion(template, self._search_tokens(features, matches))[0]

    @property
    def can_defer(self) -> bool:
        """Whether search tokens no longer affect each other, or the memory, after the last self-attention."""
        circuits = self.architecture.circuits or Circuits()
        return not (self.architecture.local_mixing or circuits.direct or circuits.late)

    def deferred(
        self,
        template: Tensor,
        features: Tensor,
        memory: Carried | None = None,
        windows: Tensor | None = None,
        matches: Tensor | None = None,
    ) -> tuple[Callable[[Tensor], tuple[Tensor, Tensor]], Carried | None]:
        """As `forward`, but logits and boxes come as a function of the indices of the tokens wanted."""
        search = self._search_tokens(features, matches)
        if isinstance(self.circuits, InT):
            assert memory is not None and windows is not None
            memory, modulation = self.circuits.follow(memory, features, windows)
            fuse, query = self.fusion.deferred(template, search, modulation)
            memory = self.circuits.feed_back(memory, query)
        else:
            fuse, _ = self.fusion.deferred(template, search, None)
        return lambda wanted: self.heads(fuse(wanted), wanted), memory

    def _search_tokens(self, features: Tensor, matches: Tensor | None) -> Tensor:
        search = self.project(as_tokens(features)).float()
        if self.embed_search is not None:
            search = search + self.embed_search(GEOMETRY_GAIN * (self.centres - 0.5))
        return search if matches is None else search + matches

    def heads(self, fused: Tensor, tokens: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The logits and boxes of these tokens."""
        boxes = (self.box_head(fused).float() + self.box_prior[tokens]).sigmoid()
        return self.class_head(fused).float(), boxes
