"""The recurrent cell of InT (Linsley et al., NeurIPS 2021)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Cell(nn.Module):
    """One step of interacting excitatory and inhibitory populations, gated by an attention map.

    This is the authors' form for real video. Their forms for PathTracker override the methods after `forward`.
    """

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.attention, self.inhibition_gate, self.excitation_gate = (
            nn.Conv2d(2 * channels, channels, 1) for _ in range(3)
        )
        self.inhibit, self.excite = (
            nn.Conv2d(channels, channels, kernel, 1, kernel // 2, bias=False) for _ in range(2)
        )
        self.inhibit_norm: nn.Module = nn.GroupNorm(1, channels, eps=1e-3)
        self.excite_norm: nn.Module = nn.GroupNorm(1, channels, eps=1e-3)
        self.divisive, self.subtractive, self.multiplicative, self.additive = (
            nn.Parameter(0.1 * torch.rand(channels, 1, 1)) for _ in range(4)
        )
        for conv in self.attention, self.inhibition_gate, self.excitation_gate, self.inhibit, self.excite:
            nn.init.orthogonal_(conv.weight)
        for norm in self.inhibit_norm, self.excite_norm:
            nn.init.constant_(norm.weight, 0.1)
        openness = 1 + 6 * torch.rand(channels)
        self.attention.bias = nn.Parameter(torch.ones(channels))
        self.inhibition_gate.bias, self.excitation_gate.bias = nn.Parameter(openness), nn.Parameter(-openness)

    def forward(self, drive: Tensor, excitation: Tensor, inhibition: Tensor) -> tuple[Tensor, Tensor]:
        attention = self.attend(drive, excitation)
        attended = attention * excitation

        candidate = self.rectify(drive - self.suppression(attention, attended, inhibition))
        updated = gated(inhibition, candidate, self.inhibition_gate, drive, inhibition)

        candidate = self.rectify(self.support(updated))
        gate_inputs = self.excitation_gate_inputs(attention, attended, excitation, inhibition, updated)
        return gated(excitation, candidate, self.excitation_gate, *gate_inputs), updated

    def rectify(self, values: Tensor) -> Tensor:
        return softplus(values)

    def salience(self, drive: Tensor, excitation: Tensor) -> Tensor:
        """Attention before its sigmoid."""
        return self.attention(torch.cat([drive, excitation], dim=1))

    def attend(self, drive: Tensor, excitation: Tensor) -> Tensor:
        return self.salience(drive, excitation).sigmoid()

    def spread(self, values: Tensor, kernel: nn.Module, norm: nn.Module) -> Tensor:
        """The horizontal connections."""
        return softplus(kernel(norm(values)))

    def suppression(self, attention: Tensor, attended: Tensor, inhibition: Tensor) -> Tensor:
        return (self.divisive * inhibition + self.subtractive) * self.spread(attended, self.inhibit, self.inhibit_norm)

    def support(self, inhibition: Tensor) -> Tensor:
        spread = self.spread(inhibition, self.excite, self.excite_norm)
        return (self.multiplicative * inhibition + self.additive) * spread

    def excitation_gate_inputs(
        self, attention: Tensor, attended: Tensor, excitation: Tensor, old_inhibition: Tensor, inhibition: Tensor
    ) -> tuple[Tensor, Tensor]:
        return attended, attention * inhibition


def gated(state: Tensor, candidate: Tensor, gate: nn.Module, *inputs: Tensor) -> Tensor:
    return state + gate(torch.cat(inputs, dim=1)).sigmoid() * (candidate - state)
