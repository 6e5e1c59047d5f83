"""TransT, with or without the InT circuits, at any size."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evaltrack.trackers.transt.architecture import Architecture, Circuits
from evaltrack.trackers.transt.backbone import Backbone
from evaltrack.trackers.transt.circuits import InT, Memory
from evaltrack.trackers.transt.fusion import Fusion
from evaltrack.trackers.transt.grid import as_tokens, corners, token_centres

GEOMETRY_GAIN = 4.0  # brings fractions of a crop to the size of the standardised features


class Output(NamedTuple):
    logits: Tensor  # (batch, tokens, 2): target, background
    boxes: Tensor  # (batch, tokens, 4) crop boxes
    memory: Memory | None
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
        self.fusion = Fusion(architecture)
        self.class_head, self.box_head = _head(width, 2), _head(width, 4)
        self.circuits: InT | None = None
        if architecture.circuits:
            self.add_circuits(architecture.circuits)

        centres = token_centres(architecture.grid)
        prior = torch.cat([centres, torch.full_like(centres, 1 / architecture.search_context)], dim=1).logit()
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("box_prior", prior * architecture.relative_boxes, persistent=False)

    def add_circuits(self, circuits: Circuits) -> InT:
        self.architecture = replace(self.architecture, circuits=circuits)
        self.circuits = InT(circuits, self.backbone.channels, self.architecture.width, self.architecture.grid)
        return self.circuits

    def remove_circuits(self) -> None:
        self.architecture = replace(self.architecture, circuits=None)
        self.circuits = None

    def template_tokens(self, features: Tensor, boxes: Tensor) -> Tensor:
        """From the backbone's features of the template crops, and the targets' boxes in those crops."""
        tokens = self.project(as_tokens(features)).float()
        if self.embed_template is None:
            return tokens
        low, high = corners(boxes[:, None])
        centres = token_centres(features.shape[-1], features.device)
        to_edges = GEOMETRY_GAIN * torch.cat([centres - low, high - centres], dim=-1)
        inside = (GEOMETRY_GAIN * to_edges.amin(dim=-1, keepdim=True)).tanh()
        return tokens + self.embed_template(torch.cat([to_edges, inside], dim=-1))

    def forward(
        self, template: Tensor, features: Tensor, memory: Memory | None = None, windows: Tensor | None = None
    ) -> Output:
        """One frame, from template tokens and the search crops' features. The circuits need the other two."""
        search, modulation, memory = self._search_tokens(features, memory, windows)
        fused, query = self.fusion(template, search, modulation)
        expectation = None
        if self.circuits is not None and memory is not None:
            expectation = memory.excitation
            memory = self.circuits.feed_back(memory, fused if self.circuits.direct else query)
        return Output(*self._heads(fused, self.box_prior), memory, expectation)

    @property
    def can_defer(self) -> bool:
        """Whether search tokens no longer affect each other, or the memory, after the last self-attention."""
        return not (self.architecture.local_mixing or (self.circuits is not None and self.circuits.direct))

    def deferred(
        self, template: Tensor, features: Tensor, memory: Memory | None = None, windows: Tensor | None = None
    ) -> tuple[Callable[[Tensor], tuple[Tensor, Tensor]], Memory | None]:
        """As `forward`, but logits and boxes come as a function of the indices of the tokens wanted."""
        search, modulation, memory = self._search_tokens(features, memory, windows)
        fuse, query = self.fusion.deferred(template, search, modulation)
        if self.circuits is not None and memory is not None:
            memory = self.circuits.feed_back(memory, query)
        return lambda wanted: self._heads(fuse(wanted), self.box_prior[wanted]), memory

    def _search_tokens(
        self, features: Tensor, memory: Memory | None, windows: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Memory | None]:
        """With them, the first circuit's modulation and memory."""
        search = self.project(as_tokens(features)).float()
        if self.embed_search is not None:
            search = search + self.embed_search(GEOMETRY_GAIN * (self.centres - 0.5))
        if self.circuits is None:
            return search, None, memory
        assert memory is not None and windows is not None
        memory, modulation = self.circuits.follow(memory, features, windows)
        return search + modulation if self.circuits.direct else search, modulation, memory

    def _heads(self, fused: Tensor, box_prior: Tensor) -> tuple[Tensor, Tensor]:
        boxes = (self.box_head(fused).float() + box_prior).sigmoid()
        return self.class_head(fused).float(), boxes
