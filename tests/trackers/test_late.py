"""The late circuit on made-up score maps, and the recent target that `matching` keeps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from layouts import moving_square
from tiny_training import ARCHITECTURE

from evaltrack.trackers.transt.choice import as_scores
from evaltrack.trackers.transt.grid import token_centres
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.transt.tracker import TransT
from evaltrack.trackers.weights import resolve

GRID, STEP = 16, 0.07  # a move in fractions of the window: about a token
MIDDLE = torch.tensor([[0.5, 0.5, 0.25, 0.25]])


@pytest.fixture(scope="module")
def circuit():
    return load_network(resolve("int_transt", None).path).circuits.requires_grad_(False)


def blobs(*centres):
    distances = torch.cdist(token_centres(GRID), torch.tensor(centres)).amin(dim=1)
    logits = (8 - 6 * GRID * distances).clamp(-8, 4)
    return torch.stack([logits, torch.zeros_like(logits)], dim=-1)[None]


def best_near(logits, centre):
    near = (token_centres(GRID) - torch.tensor(centre)).norm(dim=1) < 1 / GRID
    return float(as_scores(logits)[0, near].max())


def followed(circuit, x, y, frames=10):
    """The memory after a target that moved steadily, and the next window."""
    memory, window = circuit.start(MIDDLE), torch.tensor([[0.5, 0.5, 1, 1]])
    for _ in range(frames):
        _, memory = circuit(memory, blobs((0.5 + x, 0.5 + y)), window)
        window = torch.tensor([[0.5 + x, 0.5 + y, 1, 1]])
    return memory, window


@pytest.mark.parametrize(("x", "y"), [(STEP, 0), (-STEP, 0), (0, STEP), (0, -STEP)])
def test_of_two_twins_the_one_that_keeps_the_course_wins(circuit, x, y):
    memory, window = followed(circuit, x, y)
    ahead, behind = (0.5 + x, 0.5 + y), (0.5 - x, 0.5 - y)
    logits, _ = circuit(memory, blobs(ahead, behind), window)
    assert best_near(logits, ahead) > 2 * best_near(logits, behind)


@pytest.mark.parametrize("place", [(0.15, 0.5), (0.8, 0.8), (0.5, 0.25)])
def test_a_lone_candidate_keeps_its_score_however_far_it_jumped(circuit, place):
    memory, window = followed(circuit, STEP, 0)
    logits, _ = circuit(memory, blobs(place), window)
    assert best_near(logits, place) > 0.9 * best_near(blobs(place), place)


def test_the_memory_stays_sound_far_beyond_the_length_of_the_samples(circuit):
    memory, window = followed(circuit, STEP, 0, frames=1000)
    target, twin = (0.5 + STEP, 0.5), (0.2, 0.6)
    logits, _ = circuit(memory, blobs(target, twin), window)
    assert best_near(logits, target) > 2 * best_near(logits, twin)


@pytest.mark.parametrize("rate", [0, 1])
def test_the_recent_target_is_renewed_at_its_rate_and_the_first_is_kept(rate):
    torch.manual_seed(0)
    tracker, clip = TransT(Network(replace(ARCHITECTURE, matching=True)), "cpu", recent_rate=rate), moving_square(2)
    state = tracker.start(clip.frames[0], clip.boxes[0])
    first = state.patches[0].clone()
    tracker.step([state], [255 - clip.frames[1]])
    assert torch.equal(state.patches[0], first)
    assert np.allclose(state.patches[-1], first, atol=1e-5) == (rate == 0)
