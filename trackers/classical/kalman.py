"""A constant-velocity Kalman filter over appearance matches. It coasts while the target is hidden."""

from dataclasses import dataclass

import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.appearance import AppearanceTracker, Visibility
from evaltrack.trackers.classical.parameters import parameter
from evaltrack.trackers.classical.window import REACH, peak, squared_distances

_TRANSITION = np.array([[1, 1], [0, 0.9]])  # slight drag, so that a long coast comes to rest
_FIRST_SPEED_DEVIATION = 0.2
_LARGEST_REACH = 2.5


@dataclass
class Kalman(AppearanceTracker):
    """x and y move alike, so they share one covariance of position and velocity. It is in sides of the target."""

    position_noise: float = parameter(0.15, 0, 10)
    velocity_noise: float = parameter(0.08, 0, 10)
    measurement_noise: float = parameter(0.03, 0.001, 10)
    motion_penalty: float = parameter(0.03, 0.001, 10)
    occlusion_threshold: float = parameter(0.7, 0, 1)

    def init(self, frame: Image, box: Boxes) -> None:
        super().init(frame, box)
        self.velocity = np.zeros(2)
        self.covariance = np.diag([0, _FIRST_SPEED_DEVIATION**2])
        self.visibility = Visibility(self.occlusion_threshold)

    def update(self, frame: Image) -> Prediction:
        position, self.velocity = _TRANSITION @ [self.window.centre, self.velocity]
        self.window.move_to(position, frame)
        noise = np.diag([self.position_noise, self.velocity_noise]) ** 2
        self.covariance = _TRANSITION @ self.covariance @ _TRANSITION.T + noise

        # The less sure the prediction, the wider the search and the less a distant match is held against.
        variance = float(self.covariance[0, 0] + self.measurement_noise**2)
        scores = self.scores(frame, min(max(4 * variance**0.5, REACH), _LARGEST_REACH))
        offset, score = peak(scores, self.motion_penalty * np.sqrt(squared_distances(scores) / variance + 1))

        if self.visibility.sees(score):
            gain = self.covariance[:, 0] / variance
            self.velocity += gain[1] * offset * self.window.cell_size
            self.window.shift(gain[0] * offset, frame)
            self.covariance -= np.outer(gain, self.covariance[0])
            self.adapt(frame)
        return Prediction(self.window.box, score)
