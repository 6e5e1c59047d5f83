"""The recurrent cell of InT (Linsley et al., NeurIPS 2021)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Cell(nn.Module):
    """One step of interacting excitatory and inhibitory populations, gated by an attention map."""

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.attention, self.inhibition_gate, self.excitation_gate = (
            nn.Conv2d(2 * channels, channels, 1) for _ in range(3)
        )
        self.inhibit, self.excite = (
            nn.Conv2d(channels, channels, kernel, 1, kernel // 2, bias=False) for _ in range(2)
        )
        self.inhibit_norm, self.excite_norm = (nn.GroupNorm(1, channels, eps=1e-3) for _ in range(2))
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
        attention = self.attention(torch.cat([drive, excitation], dim=1)).sigmoid()
        attended = attention * excitation

        suppression = softplus(self.inhibit(self.inhibit_norm(attended)))
        candidate = softplus(drive - (self.divisive * inhibition + self.subtractive) * suppression)
        gate = self.inhibition_gate(torch.cat([drive, inhibition], dim=1)).sigmoid()
        inhibition = inhibition + gate * (candidate - inhibition)

        support = softplus(self.excite(self.excite_norm(inhibition)))
        candidate = softplus((self.multiplicative * inhibition + self.additive) * support)
        gate = self.excitation_gate(torch.cat([attended, attention * inhibition], dim=1)).sigmoid()
        return excitation + gate * (candidate - excitation), inhibition
