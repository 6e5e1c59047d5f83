import numpy as np
import pytest
import torch
from torch.nn.functional import batch_norm, conv2d, softplus

from evaltrack.dataset_adapters.pathtracker_videos import Condition, Videos, generate
from evaltrack.pathtracker import sort
from evaltrack.pathtracker.cells import new_cell
from evaltrack.pathtracker.networks import _goal, new_network
from evaltrack.pathtracker.recipes import CIRCUITS, NETWORKS, Architecture, preset_recipe
from evaltrack.pathtracker.storage import SHIPPED, load_network


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("int", 107_158 - 3 * 32),  # the authors give each gate two biases, which add up to one
        ("convgru", 3 * (128 * 64 * 49 + 64) + 4 * 64 + 65 + 51 + 2),
        ("r3d", 33_371_472 - 399 * 513),  # torchvision's r3d_18 with one output in place of 400
        ("r3d_no_stride", 3 * 32 * 147 + 16 * 32 * 32 * 27 + 17 * 64 + 33 * 25 + 1 + 1025),
    ],
)
def test_the_paper_preset_has_the_published_size(model, count):
    with torch.device("meta"):
        network = new_network(preset_recipe("paper", model).architecture)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("model", CIRCUITS)
def test_each_circuit_follows_its_equations(model):
    cell, (z, e, i) = new_cell(Architecture(model, channels=4, kernel=5)), torch.rand(3, 2, 4, 6, 6)
    names = "divisive", "subtractive", "multiplicative", "additive"
    kept = [name for name in names if name in model.split("_")] or names
    for name in kept:
        if hasattr(cell, name):
            torch.nn.init.uniform_(getattr(cell, name))
    gamma, beta, nu, mu = (getattr(cell, name, 0) if name in kept else 0 for name in names)
    rectify = torch.tanh if model == "int_tanh" else softplus

    def both(conv, first, second):
        return conv2d(first, conv.weight[:, :4]) + conv2d(second, conv.weight[:, 4:], conv.bias)

    def horizontal(conv, x):
        return 0.1 * batch_norm(conv2d(x, conv.weight, padding=2), None, None, training=True, eps=1e-3)

    a = cell.attention(e) if model == "int_supplement" else both(cell.attention, z, e)
    a = a.flatten(2).softmax(2).view_as(a) if model == "int_softmax" else a.sigmoid()
    if model == "int_no_inhibition":
        new_i, h = i, both(cell.excitation_gate, a * e, e).sigmoid()
        support = (nu * a * e + mu) * horizontal(cell.excite, a * e)
    elif model == "int_supplement":
        g, h = both(cell.inhibition_gate, z, i).sigmoid(), both(cell.excitation_gate, e, i).sigmoid()
        new_i = (1 - g) * i + g * softplus(z - (gamma * i * a + beta) * horizontal(cell.inhibit, a * e))
        support = new_i + (nu * new_i + mu) * horizontal(cell.excite, new_i)
    else:
        g, h = both(cell.inhibition_gate, z, i).sigmoid(), both(cell.excitation_gate, a * e, i).sigmoid()
        new_i = (1 - g) * i + g * rectify(z - rectify((gamma * i + beta) * horizontal(cell.inhibit, a * e)))
        support = (nu * new_i + mu) * horizontal(cell.excite, new_i)
    torch.testing.assert_close(cell(z, e, i), ((1 - h) * e + h * rectify(support), new_i))


@pytest.mark.parametrize("model", NETWORKS)
def test_every_parameter_of_every_model_is_reached_by_the_answer(model):
    network = new_network(Architecture(model, channels=4, kernel=3))
    network(torch.from_numpy(next(generate(Condition(3), 2)).render())).logits.sum().backward()
    assert [name for name, each in network.named_parameters() if each.grad is None or not each.grad.any()] == []


def test_the_goal_is_found_from_the_pixels():
    videos = Videos.join(generate(Condition(distractors=25), 200))
    assert np.array_equal(_goal(torch.from_numpy(videos.render()))[:, 0], videos.goals @ (32, 1))


@torch.no_grad()
def test_the_shipped_model_ignores_the_other_videos_of_its_batch():
    network, _ = load_network(SHIPPED)
    pixels = torch.from_numpy(next(generate(Condition(8), 3)).render())
    torch.testing.assert_close(network(pixels).logits[:1], network(pixels[:1]).logits, atol=1e-2, rtol=1e-3)


def test_sort_keeps_identities_through_a_crossing():
    detections = [np.unique([(5, 2 + step), (step, 7)], axis=0) for step in range(11)]  # they merge at step 5
    identities, places = sort.follow(detections)
    assert identities.tolist() == [0, 1]
    assert places == pytest.approx(np.array([(10, 7), (5, 12)]), abs=0.05)


def test_sort_solves_one_distractor_as_published():
    videos = Videos.join(generate(Condition(distractors=1), 200))
    assert (sort.predict(videos.render()) == videos.labels).mean() == pytest.approx(0.97, abs=0.03)
