import copy

import pytest
import torch

from evaltrack.training.muon import Muon


def stepped(optimiser, matrix, seeds):
    for seed in seeds:
        matrix.grad = torch.randn(matrix.shape, generator=torch.Generator().manual_seed(seed))
        optimiser.step()
    return matrix


@pytest.mark.parametrize("shape", [(32, 48), (48, 32)])
def test_it_steps_as_pytorchs_does_and_resumes_from_its_state(shape):
    theirs, ours = torch.full(shape, 0.1), torch.full(shape, 0.1)
    reference = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    muon = Muon([{"params": [ours], "lr": 0.1}], weight_decay=0.5)
    assert torch.allclose(stepped(muon, ours, range(3)), stepped(reference, theirs, range(3)), atol=0.005)

    muon = Muon([{"params": [ours]}], weight_decay=0)
    muon.load_state_dict(copy.deepcopy(reference.state_dict()))
    assert torch.allclose(stepped(muon, ours, [3]), stepped(reference, theirs, [3]), atol=0.005)
