"""InT's attention, and its belief of where the target is, painted over a video."""

import numpy as np
import torch
from torch import Tensor

from evaltrack.dataset_adapters.pathtracker_videos import Bytes, Videos
from evaltrack.pathtracker.cells import PathCell
from evaltrack.pathtracker.export import answer_title
from evaltrack.pathtracker.networks import Recurrent

TINT = (255, 255, 255)


@torch.no_grad()
def attention_maps(network: Recurrent, pixels: Tensor) -> Tensor:
    """(videos, frames, rows, columns): the share of a pixel's attention units that stand out.

    As in the paper, a unit stands out if it is more than one deviation above its frame's mean before the sigmoid.
    """
    assert isinstance(network.cell, PathCell)
    shares = []
    for drive, excitation, _ in network.steps(pixels):
        salience = network.cell.salience(drive, excitation)
        deviation, mean = torch.std_mean(salience, dim=(1, 2, 3), keepdim=True)
        shares.append((salience > mean + deviation).float().mean(1))
    return torch.stack(shares, dim=1)


@torch.no_grad()
def attention_panels(network: Recurrent, videos: Videos) -> tuple[list[Bytes], list[str]]:
    """For each video: itself, then each map over it."""
    pixels = videos.render()
    given = torch.from_numpy(pixels).to(network.decide.weight.device)
    shares, (logits, places) = attention_maps(network, given), network(given)
    low, high = shares.amin((1, 2, 3), keepdim=True), shares.amax((1, 2, 3), keepdim=True)
    maps = {"Attention": (shares - low) / (high - low).clamp(min=1e-6)}
    if places is not None:
        maps["Readout: where the target is"] = places.exp().view_as(shares)
    panels, titles = [], []
    for index, video in enumerate(pixels):
        panels += [video, *(_painted(video, each[index]) for each in maps.values())]
        titles += [f"{answer_title(videos.labels[index])}; InT says {'yes' if logits[index] > 0 else 'no'}", *maps]
    return panels, titles


def _painted(video: Bytes, strength: Tensor) -> Bytes:
    cover = strength.cpu().numpy()[..., None]
    return (0.45 * video * (1 - cover) + cover * TINT).astype(np.uint8)
