"""A bootstrap particle filter: move guesses at random, weigh them by appearance, and resample."""

from dataclasses import dataclass

import cv2
import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.appearance import AppearanceTracker, Visibility
from evaltrack.trackers.classical.parameters import parameter
from evaltrack.trackers.classical.window import Array, middle

_REACH = 2.0
_MODE_RADIUS = 0.4  # in sides


@dataclass
class ParticleFilter(AppearanceTracker):
    particles: int = parameter(400, 1, 30_000)
    spread: float = parameter(0.2, 0, 10)
    momentum: float = parameter(0.5, 0, 1)
    sharpness: float = parameter(25.0, 0, 1000)
    occlusion_threshold: float = parameter(0.7, 0, 1)
    seed: int = 0

    def init(self, frame: Image, box: Boxes) -> None:
        super().init(frame, box)
        self.random = np.random.default_rng(self.seed % 2**64)
        self.positions = np.tile(self.window.centre, (self.particles, 1))
        self.velocities = np.zeros_like(self.positions)
        self.visibility = Visibility(self.occlusion_threshold)

    def update(self, frame: Image) -> Prediction:
        self._move(frame)
        scores = self._score(frame)
        weights = np.exp(self.sharpness * (scores - scores.max()))
        # The mean of all the particles could fall between two look-alikes.
        distances = np.linalg.norm(self.positions - self.positions[scores.argmax()], axis=1)
        near_best = weights * (distances < _MODE_RADIUS * self.window.side)
        self.window.move_to(np.average(self.positions, axis=0, weights=near_best), frame)
        self._resample(weights)
        if self.visibility.sees(scores.max()):
            self.adapt(frame)
        return Prediction(self.window.box, float(scores.max()))

    def _move(self, frame: Image) -> None:
        noise = self.random.standard_t(3, self.positions.shape)  # heavy tails, for sudden moves of the camera
        steps = self.momentum * self.velocities + self.spread * self.window.side * noise
        self.positions = np.clip(self.positions + steps, 0, frame.shape[1::-1])
        self.velocities = (self.velocities + steps) / 2

    def _score(self, frame: Image) -> Array:
        """Scoring every offset at once, and looking the particles up, is faster than cutting out a patch for each."""
        self.window.move_to(self.positions.mean(axis=0), frame)
        scores = self.scores(frame, _REACH)
        x, y = ((self.positions - self.window.centre) / self.window.cell_size + middle(scores)).astype(np.float32).T
        return cv2.remap(scores, x[None], y[None], cv2.INTER_LINEAR)[0].astype(float)

    def _resample(self, weights: Array) -> None:
        """Systematically: one random draw, and evenly spaced picks."""
        totals = weights.cumsum()
        picks = (np.arange(self.particles) + self.random.random()) / self.particles
        chosen = np.searchsorted(totals, picks * totals[-1])
        self.positions, self.velocities = self.positions[chosen], self.velocities[chosen]
