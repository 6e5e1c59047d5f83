import numpy as np
import pytest
import torch
from got10k.utils.metrics import rect_iou
from synthetic_transt import DATA

from evaltrack.trackers.transt.grid import overlaps, tokens_inside
from evaltrack.training.objective import transt_loss

TARGETS = torch.tensor([[0.5, 0.48, 0.26, 0.2], [0.13, 0.8, 0.21, 0.33], [0.515, 0.515, 0.01, 0.01]])


def test_positives_are_the_official_ones():
    found = [row.nonzero().flatten().tolist() for row in tokens_inside(TARGETS, 32)]
    assert [(len(row), row[0], row[-1]) for row in found] == [(54, 428, 596), (70, 673, 967), (1, 561, 561)]


def test_a_target_over_the_left_edge_keeps_its_positives():
    assert tokens_inside(torch.tensor([0.0, 0.5, 0.25, 0.25]), 32).sum() == 4 * 8


def test_the_loss_is_the_official_one():
    stored, cases = np.load(DATA / "outputs.npz"), ["n4_za_xa", "n4_zb_xa", "n4_za_xb"]
    logits, boxes = (
        torch.tensor(np.stack([stored[f"{case}_{part}"] for case in cases])) for part in ("logits", "boxes")
    )
    expected = {"classification": 0.785244, "l1": 0.493008, "giou": 1.133229, "loss": 11.27572, "iou": 0.249296}
    assert {name: value.item() for name, value in transt_loss(logits, boxes, TARGETS).items()} == pytest.approx(
        expected, abs=2e-5
    )


def test_a_core_gives_small_and_large_targets_equal_weight():
    targets = torch.tensor([[0.5, 0.5, 0.1, 0.1], [0.5, 0.5, 0.5, 0.5]])

    def cost(size, core):
        guess = torch.tensor([0.5, 0.5, size, size]).expand(2, 256, 4)
        return transt_loss(torch.zeros(2, 256, 2), guess, targets, core)["l1"].item()

    assert cost(0.5, core=0) < cost(0.1, core=0) / 10
    assert cost(0.5, core=2.5) == pytest.approx(cost(0.1, core=2.5))


def test_overlap_agrees_with_got10k():
    a, b = np.random.default_rng(0).uniform(0.1, 0.6, (2, 200, 4))
    iou, giou = overlaps(torch.tensor(a), torch.tensor(b))
    np.testing.assert_allclose(
        iou, rect_iou(*(np.hstack([c[:, :2] - c[:, 2:] / 2, c[:, 2:]]) for c in (a, b))), atol=1e-12
    )
    assert ((giou > -1) & (giou <= iou + 1e-12)).all()
