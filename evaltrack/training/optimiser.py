"""AdamW and Muon behind one step, with rates that follow the share of the run that is done."""

from typing import Any

import torch
from torch import Tensor, nn

from evaltrack.training.recipes import Optimisation

SMALLEST_HIDDEN = 32  # a thinner matrix is an input or output layer, which Muon does not suit


class Optimiser:
    def __init__(self, parameters: dict[str, nn.Parameter], settings: Optimisation) -> None:
        self.settings = settings
        groups: dict[bool, dict[float, list[Tensor]]] = {False: {}, True: {}}
        for name, parameter in parameters.items():
            rate = settings.rate(name)
            parameter.requires_grad_(rate > 0)
            if rate > 0:
                hidden = settings.muon and parameter.ndim == 2 and min(parameter.shape) >= SMALLEST_HIDDEN
                groups[hidden].setdefault(rate, []).append(parameter)
        self.parameters = [parameter for parameter in parameters.values() if parameter.requires_grad]
        plain, hidden_groups = ([{"params": each, "peak": rate} for rate, each in by.items()] for by in groups.values())
        decay = settings.weight_decay
        self.parts: list[torch.optim.Optimizer] = []
        if plain:
            self.parts.append(torch.optim.AdamW(plain, weight_decay=0 if settings.muon else decay, foreach=True))
        if hidden_groups:
            self.parts.append(torch.optim.Muon(hidden_groups, weight_decay=decay, adjust_lr_fn="match_rms_adamw"))

    def rate_factor(self, step: int, progress: float) -> float:
        settings = self.settings
        warm_up = min((step + 1) / (settings.warm_up + 1), 1)
        if progress < settings.decay_from:
            return warm_up
        return warm_up * (max((1 - progress) / (1 - settings.decay_from), 0.01) if settings.linear_decay else 0.1)

    def step(self, factor: float) -> bool:
        """Returns False, and leaves the weights alone, if a gradient is not finite."""
        if not nn.utils.clip_grad_norm_(self.parameters, self.settings.max_gradient_norm).isfinite():
            return False
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = group["peak"] * factor
            part.step()
            part.zero_grad()
        return True

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
