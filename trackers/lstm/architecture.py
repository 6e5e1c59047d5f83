"""What a weights file must record to be run again, and the crops that every such network sees."""

from dataclasses import dataclass

from evaltrack.core.errors import InputError
from evaltrack.trackers.transt import architecture as transt

# The first frame's crop spans two target sizes, and the others three, all at one scale.
CROPS = transt.Architecture(template_size=64, search_size=96, tracking=transt.Tracking(exact_origin=True))
LARGEST = {"features": 512, "width": 512, "layers": 16, "memory": 2048}  # so that no file can exhaust the memory


@dataclass(frozen=True)
class Architecture:
    features: int = 96  # channels in which two crops are compared
    width: int = 64  # of the convolutions that follow the comparison
    layers: int = 4
    memory: int = 128  # units of the linear layer and of the LSTM

    def check(self) -> None:
        for name, most in LARGEST.items():
            value = getattr(self, name)
            if not (type(value) is int and 1 <= value <= most):
                raise InputError(f"The LSTM tracker's {name} must be a whole number from 1 to {most}, not {value!r}.")
