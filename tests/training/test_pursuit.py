"""Tracking through a sample, with a TransT that answers by rote."""

from dataclasses import replace

import pytest
import torch
from tiny_training import ARCHITECTURE

from evaltrack.trackers.transt.grid import token_centres
from evaltrack.trackers.transt.network import Network, Output
from evaltrack.training.pursuit import pursuit_loss
from evaltrack.training.samples import Sample

GRID = 16


def loss(*frames, move=0.0):
    """Each frame is the places of its objects, of which the first is the target."""
    network, outputs = Network(replace(ARCHITECTURE, search_size=8 * GRID)), []
    for places in map(torch.tensor, frames):
        distances, nearest = torch.cdist(token_centres(GRID), places).min(dim=1)
        logits = torch.stack([torch.where(distances < 1 / GRID, 9.0, -30), 0 * distances], dim=-1)
        boxes = torch.nn.functional.pad(places[nearest], (0, 2), value=0.2)
        outputs.append(Output(logits[None], boxes[None], None, None))
    boxes = torch.tensor([[[*places[0], 0.2, 0.2] for places in frames]])
    windows = torch.tensor([[[0.5 + move * (number > 0), 0.5, 1, 1] for number in range(len(frames))]])
    return float(pursuit_loss(network, outputs, Sample(None, None, None, None, boxes, windows, None), boxes[:, 0]))


def test_a_lone_target_costs_nothing_and_an_equal_twin_half_of_the_score():
    assert loss([(0.25, 0.5)], [(0.375, 0.5)]) == pytest.approx(0, abs=1e-3)
    assert loss([(0.5, 0.5), (0.75, 0.5)]) == pytest.approx(0.693, abs=1e-3)


def test_the_choice_is_carried_through_the_crops_moves_and_nothing_counts_once_it_is_lost():
    alone, pair = [(0.5, 0.5)], [(0.25, 0.5), (0.5, 0.5)]
    # A crop that moved by a quarter shows the old place at 0.25, where the target is; one that stayed, at the twin.
    assert loss(alone, pair, pair, move=0.0) == pytest.approx(0.693 / 3, abs=1e-3)
    later = [(0.125, 0.5), (0.375, 0.5)]
    assert loss(alone, pair, later, move=0.25) == pytest.approx(2 * 0.693 / 3, abs=1e-3)
