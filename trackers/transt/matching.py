"""Tells each search token how well it matches the target as it was in the first frame, and as it was lately."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.correlation import Anchor, Correlation
from evaltrack.trackers.transt.grid import as_tokens

DESCRIPTOR = 96  # channels


class Matching(nn.Module):
    def __init__(self, architecture: Architecture, feature_channels: int) -> None:
        super().__init__()
        self.template_scale = architecture.template_size / architecture.search_size
        self.project = nn.Linear(feature_channels, DESCRIPTOR, bias=False)
        self.correlation = Correlation(architecture.grid)
        self.merge = nn.Linear(2 * Correlation.channels + 2, architecture.width)
        nn.init.orthogonal_(self.project.weight)

    def describe(self, features: Tensor) -> Tensor:
        return self.project(as_tokens(features))

    def anchor(self, template_features: Tensor, boxes: Tensor) -> Anchor:
        return self.correlation.anchor(self.describe(template_features), boxes, self.template_scale)

    def patch(self, descriptors: Tensor, windows: Tensor) -> Tensor:
        """The middle of later search windows, which are given as crop boxes."""
        return self.correlation.patch(descriptors, windows[:, :2], windows[:, None, 2:])

    def renewed(self, recent: Tensor, descriptors: Tensor, windows: Tensor, rates: Tensor) -> Tensor:
        return functional.normalize(recent.lerp(self.patch(descriptors, windows), rates[:, None, None]), dim=-1)

    def forward(self, anchor: Anchor, recent: Tensor, descriptors: Tensor) -> Tensor:
        """What is added to the search tokens."""
        return self.merge(torch.cat(self.correlation.both(anchor, recent, descriptors), dim=-1)).float()
