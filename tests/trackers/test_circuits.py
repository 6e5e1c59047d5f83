"""The InT circuits against their equations, and their memory while tracking."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from layouts import moving_square
from tiny_training import ARCHITECTURE
from torch.nn.functional import conv2d, softplus

from evaltrack.trackers.int_cell import Cell
from evaltrack.trackers.transt.architecture import Circuits
from evaltrack.trackers.transt.circuits import InT, Memory, _moved
from evaltrack.trackers.transt.grid import as_tokens
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.tracker import InTTransT, TransT
from evaltrack.training.initialisation import open_gates


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_cell_follows_the_published_code():
    cell, (z, e, i) = Cell(6, 5), torch.rand(3, 2, 6, 7, 7)

    def norm(x):
        return (
            0.1 * (x - x.mean((1, 2, 3), keepdim=True)) / (x.var((1, 2, 3), correction=0, keepdim=True) + 1e-3).sqrt()
        )

    def gate(conv, first, second):
        return (conv2d(first, conv.weight[:, :6]) + conv2d(second, conv.weight[:, 6:], conv.bias)).sigmoid()

    a, g = gate(cell.attention, z, e), gate(cell.inhibition_gate, z, i)
    m = softplus(conv2d(norm(a * e), cell.inhibit.weight, padding=2))
    new_i = (1 - g) * i + g * softplus(z - (cell.divisive * i + cell.subtractive) * m)
    n = softplus(conv2d(norm(new_i), cell.excite.weight, padding=2))
    h = gate(cell.excitation_gate, a * e, a * new_i)
    new_e = (1 - h) * e + h * softplus((cell.multiplicative * new_i + cell.additive) * n)
    torch.testing.assert_close(cell(z, e, i), (new_e, new_i))


def test_the_mix_gate_reads_the_outer_product_and_is_shut_on_the_first_step():
    circuits = InT(Circuits(channels=4), feature_channels=5, width=8, grid=3)
    torch.nn.init.normal_(circuits.decode[-1].weight)
    before = Memory(*torch.rand(4, 2, 4, 3, 3), torch.tensor([True, False]).view(2, 1, 1, 1))
    after, modulation = circuits.follow(before, torch.rand(2, 5, 3, 3), None)

    outer = (before.query[:, :, None] * after.excitation[:, None]).flatten(1, 2)
    kernel = torch.cat([circuits.agreement.weight.view(1, 16, 1, 1), circuits.confidence.weight], dim=1)
    gate = conv2d(torch.cat([outer, before.query.norm(dim=1, keepdim=True)], 1), kernel, circuits.confidence.bias)
    torch.testing.assert_close(
        modulation[0], (as_tokens(gate.sigmoid()) * circuits.decode(as_tokens(after.excitation)))[0]
    )
    assert not modulation[1].any()


def test_alignment_keeps_the_state_on_the_same_part_of_the_frame():
    maps = torch.zeros(4, 1, 1, 8, 8)
    maps[..., 2, 5] = 1
    two_right_one_up = torch.tensor([[0.5 + 2 / 8, 0.5 - 1 / 8, 1, 1]])
    for moved in _moved(Memory(*maps, None), two_right_one_up)[:4]:
        assert moved[0, 0].nonzero().tolist() == [[3, 3]]


@pytest.fixture(params=[False, True], ids=["unaligned", "aligned"])
def network(request):
    network = Network(replace(ARCHITECTURE, circuits=Circuits(aligned=request.param)))
    open_gates(network.circuits)
    torch.nn.init.normal_(network.circuits.decode[-1].weight)
    return network


def follow(tracker, clip):
    tracker.init(clip.frames[0], clip.boxes[0])
    return np.array([tracker.update(frame).box for frame in clip.frames[1:]])


def test_circuits_act_from_the_second_step_through_their_memory(network):
    plain, recurrent = (follow(kind(copy.deepcopy(network), "cpu"), moving_square(4)) for kind in (TransT, InTTransT))
    np.testing.assert_array_equal(plain[0], recurrent[0])
    assert np.abs(plain[1] - recurrent[1]).max() > 1e-3


def test_a_sequence_can_join_a_running_batch(network):
    tracker, early, late = InTTransT(network, "cpu"), moving_square(5), moving_square(4, shade=150)
    states = [tracker.start(early.frames[0], early.boxes[0])]
    tracker.step(states, [early.frames[1]])
    states.append(tracker.start(late.frames[0], late.boxes[0]))
    together = [[each.box for each in tracker.step(states, [early.frames[n + 1], late.frames[n]])] for n in (1, 2, 3)]
    alone = [follow(tracker, early)[1:], follow(tracker, late)]
    np.testing.assert_allclose(np.swapaxes(together, 0, 1), alone, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_boxes_of_the_cpu(network):
    cpu, cuda = (follow(InTTransT(copy.deepcopy(network), device), moving_square(4)) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, atol=0.02)
