"""Template matching: the peak of normalised cross-correlation, first over position and then over scale."""

from dataclasses import dataclass

from evaltrack.core.boxes import Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.appearance import AppearanceTracker
from evaltrack.trackers.classical.parameters import parameter
from evaltrack.trackers.classical.window import REACH, distance_penalty, peak


@dataclass
class TemplateMatching(AppearanceTracker):
    reach: float = parameter(REACH, 0.5, 5)
    motion_penalty: float = parameter(0.2, 0, 10)

    def update(self, frame: Image) -> Prediction:
        scores = self.scores(frame, self.reach)
        offset, score = peak(scores, distance_penalty(scores, self.motion_penalty))
        self.window.shift(offset, frame)
        self.adapt(frame)
        return Prediction(self.window.box, score)
