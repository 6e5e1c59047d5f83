"""The token grid. Tokens run row by row; a crop box is (centre x, centre y, w, h) in fractions of a crop."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def as_tokens(maps: Tensor) -> Tensor:
    """(batch, channels, side, side) -> (batch, side², channels)."""
    return maps.flatten(2).transpose(1, 2)


def as_maps(tokens: Tensor) -> Tensor:
    side = math.isqrt(tokens.shape[1])
    return tokens.unflatten(1, (side, side)).permute(0, 3, 1, 2)


def token_indices(side: int, device: torch.device | None = None) -> Tensor:
    """(side², 2): each token's column and row."""
    steps = torch.arange(side, dtype=torch.float32, device=device)
    return torch.cartesian_prod(steps, steps).flip(1)


def token_centres(side: int, device: torch.device | None = None) -> Tensor:
    return (token_indices(side, device) + 0.5) / side


def position_encoding(side: int, width: int, centred: bool) -> Tensor:
    """(side², width): sines and cosines of the row, interleaved, then those of the column."""
    rows_and_columns = token_indices(side).flip(1)[..., None]
    octaves = torch.arange(width // 4) / (width // 4)
    if centred:
        angles = (rows_and_columns - (side - 1) / 2) * 1.5 / 40**octaves
    else:
        angles = 2 * math.pi * (rows_and_columns + 1) / (side + 1e-6) / 10000**octaves
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2


def tokens_inside(boxes: Tensor, side: int) -> Tensor:
    """(..., 4) -> (..., side²) flags. A box thinner than a token still takes one."""
    first, end = ((corner[..., None, :] * side).ceil() for corner in corners(boxes))
    indices = token_indices(side, boxes.device)
    return ((first <= indices) & (indices < torch.maximum(end, first + 1))).all(dim=-1)


def tokens_around(boxes: Tensor, across: float, side: int) -> Tensor:
    """As `tokens_inside`, for squares of so many tokens `across` at the boxes' centres."""
    return tokens_inside(torch.cat([boxes[:, :2], torch.full_like(boxes[:, 2:], across / side)], dim=1), side)


def resampled(maps: Tensor, windows: Tensor) -> Tensor:
    """The maps as seen through other windows, which are given as crop boxes."""
    with torch.autocast(maps.device.type, enabled=False):  # half precision would misplace the samples
        affine = torch.cat([torch.diag_embed(windows[:, 2:]), 2 * windows[:, :2, None] - 1], dim=2)
        samples = functional.affine_grid(affine, list(maps.shape), align_corners=False)
        return functional.grid_sample(maps, samples, padding_mode="border", align_corners=False)


def overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of crop boxes."""
    (a_low, a_high), (b_low, b_high) = corners(a), corners(b)
    shared = _area((torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).clamp(min=0))
    union = _area(a[..., 2:]) + _area(b[..., 2:]) - shared
    hull = _area(torch.maximum(a_high, b_high) - torch.minimum(a_low, b_low))
    iou = shared / union
    return iou, iou - (hull - union) / hull


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
