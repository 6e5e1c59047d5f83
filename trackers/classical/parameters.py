"""A classical tracker is a dataclass, whose fields are its `--set` parameters."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import TypeVar

from evaltrack.core.errors import InputError
from evaltrack.trackers.base import Tracker

Number = TypeVar("Number", int, float)


def parameter(default: Number, low: float, high: float) -> Number:
    """With a whole number as its default, it takes only whole numbers."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass
class Configurable(Tracker):
    def __post_init__(self) -> None:
        for each in fields(self):
            if "range" not in each.metadata:
                continue
            value, (low, high) = getattr(self, each.name), each.metadata["range"]
            kind, wanted = (Integral, "a whole number") if isinstance(each.default, int) else (Real, "a number")
            if isinstance(value, bool) or not (isinstance(value, kind) and low <= value <= high):
                raise InputError(
                    f"{type(self).__name__}'s {each.name} must be {wanted} from {low} to {high}, not {value!r}."
                )
