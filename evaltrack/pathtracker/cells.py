"""The recurrent cells for PathTracker: InT as its authors coded it for this task, its lesions, and a ConvGRU."""

import torch
from torch import Tensor, nn

from evaltrack.pathtracker.recipes import LESIONS, Architecture
from evaltrack.trackers.int_cell import Cell, gated

PARTNERS = {"divisive": "subtractive", "multiplicative": "additive"}


class PathCell(Cell):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.channels, architecture.kernel)
        self.inhibit_norm, self.excite_norm = _norm(architecture), _norm(architecture)
        strong = architecture.strong_start
        gates = self.attention, self.inhibition_gate, self.excitation_gate
        for gate, bias in zip(gates, (1, 0, 0) if strong else (2, -2, -2), strict=True):
            nn.init.constant_(gate.get_parameter("bias"), bias)
            if not strong:  # the authors have a kernel for each of a gate's two inputs
                halves = [nn.init.orthogonal_(half.clone()) for half in gate.weight.data.chunk(2, dim=1)]
                gate.weight.data = torch.cat(halves, dim=1)

        removed = LESIONS.get(architecture.model, ())
        for name, partner in PARTNERS.items():
            nn.init.constant_(getattr(self, name), 0.5 if strong else 1)
            nn.init.constant_(getattr(self, partner), strong or name in removed)  # so that the pathway stays alive
        for name in removed:
            delattr(self, name)
            setattr(self, name, 0.0)

    def spread(self, values: Tensor, kernel: nn.Module, norm: nn.Module) -> Tensor:
        return norm(kernel(values))

    def suppression(self, attention: Tensor, attended: Tensor, inhibition: Tensor) -> Tensor:
        return self.rectify(super().suppression(attention, attended, inhibition))

    def excitation_gate_inputs(
        self, attention: Tensor, attended: Tensor, excitation: Tensor, old_inhibition: Tensor, inhibition: Tensor
    ) -> tuple[Tensor, Tensor]:
        return attended, old_inhibition


class TanhCell(PathCell):
    def rectify(self, values: Tensor) -> Tensor:
        return values.tanh()


class SoftmaxCell(PathCell):
    def attend(self, drive: Tensor, excitation: Tensor) -> Tensor:
        salience = self.salience(drive, excitation)
        return (salience - salience.logsumexp((2, 3), keepdim=True)).exp()


class NoInhibitionCell(PathCell):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        del self.inhibit, self.inhibit_norm, self.inhibition_gate, self.divisive, self.subtractive

    def forward(self, drive: Tensor, excitation: Tensor, inhibition: Tensor) -> tuple[Tensor, Tensor]:
        attended = self.attend(drive, excitation) * excitation
        candidate = self.rectify(self.support(attended))
        return gated(excitation, candidate, self.excitation_gate, attended, excitation), inhibition


class SupplementCell(PathCell):
    """The equations as printed, which differ from the authors' code."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.attention.weight = nn.Parameter(self.attention.weight[:, architecture.channels :].clone())

    def salience(self, drive: Tensor, excitation: Tensor) -> Tensor:
        return self.attention(excitation)

    def suppression(self, attention: Tensor, attended: Tensor, inhibition: Tensor) -> Tensor:
        return Cell.suppression(self, attention, attended, inhibition * attention)

    def support(self, inhibition: Tensor) -> Tensor:
        return inhibition + super().support(inhibition)

    def excitation_gate_inputs(
        self, attention: Tensor, attended: Tensor, excitation: Tensor, old_inhibition: Tensor, inhibition: Tensor
    ) -> tuple[Tensor, Tensor]:
        return excitation, old_inhibition


class GruCell(nn.Module):
    """Has one state, and passes the second through."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels, kernel = architecture.channels, architecture.kernel
        self.reset, self.update, self.candidate = (
            nn.Conv2d(2 * channels, channels, kernel, 1, kernel // 2) for _ in range(3)
        )

    def rectify(self, values: Tensor) -> Tensor:
        return nn.functional.softplus(values)

    def forward(self, drive: Tensor, state: Tensor, unused: Tensor) -> tuple[Tensor, Tensor]:
        kept = self.reset(torch.cat([drive, state], dim=1)).sigmoid() * state
        candidate = self.candidate(torch.cat([drive, kept], dim=1)).tanh()
        return gated(state, candidate, self.update, drive, state), unused


def new_cell(architecture: Architecture) -> PathCell | GruCell:
    kinds: dict[str, type[PathCell | GruCell]] = {
        "int_tanh": TanhCell,
        "int_softmax": SoftmaxCell,
        "int_no_inhibition": NoInhibitionCell,
        "int_supplement": SupplementCell,
        "convgru": GruCell,
    }
    return kinds.get(architecture.model, PathCell)(architecture)


def _norm(architecture: Architecture) -> nn.Module:
    norm: nn.Module = nn.GroupNorm(1, architecture.channels, eps=1e-3)
    if architecture.norm == "batch":
        norm = nn.BatchNorm2d(architecture.channels, eps=1e-3, track_running_stats=False)
    nn.init.constant_(norm.get_parameter("weight"), 0.5 if architecture.strong_start else 0.1)
    return norm
