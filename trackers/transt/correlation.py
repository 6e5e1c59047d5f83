"""Compares a crop's features with those around the target in an earlier crop."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from evaltrack.trackers.transt.grid import as_maps, token_indices

REACH = 3  # cells of a patch on each side of the target's centre
SIDE = 2 * REACH + 1
SHARPNESS = 12  # of the softmax over cosines


class Anchor(NamedTuple):
    """The target in the first frame."""

    patch: Tensor
    size: Tensor  # (batch, 2), as it would be in a later crop


class Correlation(nn.Module):
    """Has no parameters. A linear layer over two crops' features would take millions of samples to learn this."""

    channels = SIDE**2 + 5
    offsets: Tensor
    shifted: Tensor

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid
        cells = token_indices(SIDE)
        self.register_buffer("offsets", cells - REACH, persistent=False)
        columns, rows = (cells[:, None] + token_indices(grid)).long().unbind(-1)
        self.register_buffer("shifted", rows * (grid + 2 * REACH) + columns, persistent=False)

    def anchor(self, tokens: Tensor, boxes: Tensor, scale: float) -> Anchor:
        """From the first crop, whose side is `scale` of a later one's."""
        return Anchor(self.patch(tokens, boxes[:, :2], 1 / scale), boxes[:, 2:] * scale)

    def patch(self, tokens: Tensor, centres: Tensor, side: Tensor | float) -> Tensor:
        """(batch, SIDE², channels) from around `centres`, for a later crop of that `side`, in fractions of this one."""
        points = centres[:, None] + side / self.grid * self.offsets
        sampled = functional.grid_sample(as_maps(tokens).float(), 2 * points[:, None] - 1, align_corners=False)
        return functional.normalize(sampled[:, :, 0].mT, dim=-1, eps=1e-3)

    def both(self, anchor: Anchor, recent: Tensor, tokens: Tensor) -> list[Tensor]:
        """For each cell, its matches with the anchor and with a recent patch, and the anchor's shape."""
        shape = (4 * anchor.size).log()[:, None].expand(-1, tokens.shape[1], -1)
        return [self(anchor.patch, tokens, anchor.size), self(recent, tokens, anchor.size), shape]

    def forward(self, patch: Tensor, tokens: Tensor, sizes: Tensor) -> Tensor:
        """(batch, cells, channels), for a target whose width and height are `sizes` of the crop."""
        cosines = patch @ functional.normalize(tokens, dim=-1, eps=1e-3).mT
        inside = (sizes[:, None] * self.grid / 2 + 0.5 - self.offsets.abs()).clamp(0, 1).prod(dim=-1, keepdim=True)

        # How well each part of the patch would match, if the target were centred on this cell.
        padded = functional.pad(cosines.unflatten(2, (self.grid, self.grid)), [REACH] * 4).flatten(2)
        parts = padded.gather(2, self.shifted.expand(len(padded), -1, -1)).mT
        whole = parts @ (inside / inside.sum(dim=1, keepdim=True))

        # Where in the patch this cell finds its likeness, and whether that is on the target.
        places = torch.cat([inside, self.offsets.expand(len(inside), -1, -1) / REACH], dim=-1)
        likeness = (SHARPNESS * cosines.mT).softmax(dim=-1) @ places
        return torch.cat([2 * parts, 8 * whole, 4 * likeness, 4 * cosines.amax(dim=1)[..., None]], dim=-1)
