"""The two ways to write a tracker. Frames are RGB arrays, and boxes are (x, y, w, h) in pixels."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from evaltrack.core.boxes import Boxes, Image

State = TypeVar("State")


class Prediction(NamedTuple):
    box: ArrayLike
    confidence: float | None = None


class Tracker(ABC):
    """Follows one object through one sequence at a time."""

    @abstractmethod
    def init(self, frame: Image, box: Boxes) -> None: ...

    @abstractmethod
    def update(self, frame: Image) -> ArrayLike | Prediction: ...


class BatchTracker(Tracker, Generic[State]):
    """Keeps each sequence's state apart from the model, so that many sequences can take a step together.

    It may have the attributes `batch`, the size that it prefers, and `seconds_cropping`, a running total.
    """

    @abstractmethod
    def start(self, frame: Image, box: Boxes) -> State: ...

    @abstractmethod
    def step(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        """Advance each state, in place, by its own frame. If this raises, no state has changed."""

    def init(self, frame: Image, box: Boxes) -> None:
        self._state = self.start(frame, box)

    def update(self, frame: Image) -> Prediction:
        return self.step([self._state], [frame])[0]
