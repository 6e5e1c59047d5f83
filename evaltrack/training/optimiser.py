"""AdamW and Muon behind one step, with rates that follow the share of the run that is done."""

from typing import Any

import torch
from torch import Tensor, nn

from evaltrack.core.errors import InputError
from evaltrack.training.muon import Muon
from evaltrack.training.recipes import Optimisation

SMALLEST_HIDDEN = 32  # a thinner matrix is an input or output layer, which Muon does not suit


class Optimiser:
    def __init__(
        self, parameters: dict[str, nn.Parameter], settings: Optimisation, smallest_hidden: int = SMALLEST_HIDDEN
    ) -> None:
        self.settings = settings
        self.trained: list[Tensor] = []
        self.matrices: list[tuple[Tensor, Tensor]] = []  # Muon takes only matrices, so kernels go as flat views
        plain: dict[float, list[Tensor]] = {}
        hidden: dict[float, list[Tensor]] = {}
        for start in settings.rates:
            if not any(name.startswith(start) for name in parameters) and start != "circuits":  # the control has none
                raise InputError(f"There is a rate for {start!r}, but no parameter's name starts so.")
        for name, parameter in parameters.items():
            rate = settings.rate(name)
            if not parameter.requires_grad_(rate > 0).requires_grad:
                continue
            self.trained.append(parameter)
            matrix = parameter.data.view(len(parameter), -1)
            if settings.muon and min(matrix.shape) >= smallest_hidden:
                self.matrices.append((parameter, matrix))
                hidden.setdefault(rate, []).append(matrix)
            else:
                plain.setdefault(rate, []).append(parameter)
        if not self.trained:
            raise InputError("These rates freeze the whole network. Some rate of its parameters must be above 0.")

        decay = settings.weight_decay
        self.parts: list[torch.optim.Optimizer] = []
        if plain:
            self.parts.append(torch.optim.AdamW(_groups(plain), weight_decay=decay * (not settings.muon), foreach=True))
        if hidden:
            self.parts.append(Muon(_groups(hidden), decay))

    def rate_factor(self, step: int, progress: float) -> float:
        settings = self.settings
        warm_up = min((step + 1) / (settings.warm_up + 1), 1)
        if progress < settings.decay_from:
            return warm_up
        return warm_up * (max((1 - progress) / (1 - settings.decay_from), 0.01) if settings.linear_decay else 0.1)

    def step(self, factor: float) -> bool:
        """Returns False, and leaves the weights alone, if a gradient is not finite."""
        if not nn.utils.clip_grad_norm_(self.trained, self.settings.max_gradient_norm).isfinite():
            return False
        for parameter, matrix in self.matrices:
            matrix.grad = None if parameter.grad is None else parameter.grad.reshape(matrix.shape)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = group["peak"] * factor
            part.step()
        for parameter in self.trained:
            parameter.grad = None
        return True

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)


def _groups(by_rate: dict[float, list[Tensor]]) -> list[dict[str, Any]]:
    return [{"params": parameters, "peak": rate} for rate, parameters in by_rate.items()]
