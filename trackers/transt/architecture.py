"""Every choice that a weights file must record to be run again. The defaults are the published TransT-N4."""

from dataclasses import dataclass, field
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.trackers.transt.backbone import RESNETS

STRIDE = 8  # crop pixels per token
TEMPLATE_CONTEXT = 2.0


@dataclass(frozen=True)
class Tracking:
    """How the network's output becomes the next box. Each field is a `--set` parameter."""

    window_influence: float = 0.49
    min_size: float = 10.0
    exact_origin: bool = False  # place the box by the crop's whole-pixel origin, not by the unrounded centre
    vote: bool = False  # average the boxes that agree with the winning token's
    size_rate: float = 1.0  # share of a predicted change of size that is accepted
    recent_rate: float = 0.0  # with `matching`, a sure sighting's share in the recent target

    def __post_init__(self) -> None:
        ranges = ("window_influence", 0, 1), ("min_size", 1, 1000), ("size_rate", 0, 1), ("recent_rate", 0, 1)
        for name, low, high in ranges:
            value = getattr(self, name)
            if not (isinstance(value, int | float) and low <= value <= high):
                raise InputError(f"TransT's {name} must be a number from {low} to {high}, not {value!r}.")
        for name in "exact_origin", "vote":
            if getattr(self, name) not in (True, False):
                raise InputError(f"TransT's {name} must be true or false, not {getattr(self, name)!r}.")


@dataclass(frozen=True)
class Circuits:
    channels: int = 32
    kernel: int = 5
    aligned: bool = False  # move the state with the search window
    direct: bool = False  # add to the search tokens, not only to their queries, and read back the fused tokens
    late: bool = False  # one circuit after TransT, which ranks its candidates, in place of the published two
    momentum: float = 0.0  # late, aligned state coasts at the window's mean velocity; older moves fade by this factor


@dataclass(frozen=True)
class Architecture:
    backbone: str = "resnet50"
    template_size: int = 128
    search_size: int = 256
    width: int = 256
    heads: int = 8
    fusion_layers: int = 4
    feed_forward: int = 2048
    dropout: float = 0.1
    stacked_features: bool = False  # all three backbone stages, standardised, and not just the last
    centred_positions: bool = False  # offsets from the grid's centre, at one scale for both grids
    relative_boxes: bool = False  # a token predicts its box as an offset from itself
    box_embedding: bool = False  # tokens are told where they lie, and template tokens where the box's edges are
    local_mixing: bool = False  # 3×3 convolutions over the search tokens: one in each fusion layer, two at the end
    matching: bool = False  # search tokens are told their correlation with the first and the recent target
    circuits: Circuits | None = None
    tracking: Tracking = field(default_factory=Tracking)

    @property
    def grid(self) -> int:
        return self.search_size // STRIDE

    @property
    def search_context(self) -> float:
        """Both crops show the target at one scale."""
        return TEMPLATE_CONTEXT * self.search_size / self.template_size

    def check(self) -> None:
        """The upper limits keep a slip, or a file's description, from exhausting the memory."""
        circuits = self.circuits or Circuits()
        for name, value, most in (
            ("template_size", self.template_size, 512),
            ("search_size", self.search_size, 1024),
            ("width", self.width, 1024),
            ("heads", self.heads, 64),
            ("fusion_layers", self.fusion_layers, 16),
            ("feed_forward", self.feed_forward, 8192),
            ("circuits.channels", circuits.channels, 256),
            ("circuits.kernel", circuits.kernel, 31),
        ):
            if not (type(value) is int and 1 <= value <= most):
                raise InputError(f"TransT's {name} must be a whole number from 1 to {most}, not {value!r}.")
        rules = {
            "backbone must be resnet18 or resnet50": self.backbone in RESNETS,
            "crop sizes must be multiples of 8": self.template_size % STRIDE == self.search_size % STRIDE == 0,
            "template_size must be below its search_size": self.template_size < self.search_size,
            "width must be a multiple of 4 and of the heads": self.width % 4 == self.width % self.heads == 0,
            "dropout must be from 0 to below 1": 0 <= self.dropout < 1,
            "circuits.kernel must be odd": circuits.kernel % 2 == 1,
            "circuits cannot be both direct and late": not (circuits.direct and circuits.late),
            "circuits.momentum must be from 0 to below 1": 0 <= circuits.momentum < 1,
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"TransT's {rule}.")

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Architecture":
        circuits = fields["circuits"] and Circuits(**fields["circuits"])
        architecture = cls(**{**fields, "circuits": circuits, "tracking": Tracking(**fields["tracking"])})
        architecture.check()
        return architecture
