"""Muon (Jordan et al., 2024), with its updates scaled to AdamW's size (Liu et al., 2025).

PyTorch's own always computes in bfloat16. On a processor without it, that takes longer than the rest of a step.
"""

from typing import Any

import torch
from torch import Tensor

from evaltrack.trackers.devices import has_fast_bf16

MOMENTUM = 0.95
QUINTIC = 3.4445, -4.775, 2.0315
ITERATIONS = 5
ADAMW_SIZE = 0.2  # the root mean square of its usual update


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                if not (state := self.state[matrix]):
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                momentum = state["momentum_buffer"]
                update = _orthogonalised(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * ADAMW_SIZE * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton–Schulz steps, which bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    if has_fast_bf16(matrix.device):
        matrix = matrix.bfloat16()
    linear, cubic, quintic = QUINTIC
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
