"""Median flow (Kalal et al., 2010): pyramidal Lucas–Kanade on a grid of points, checked forward and backward."""

from dataclasses import dataclass

import cv2
import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.appearance import AppearanceTracker
from evaltrack.trackers.classical.parameters import parameter
from evaltrack.trackers.classical.window import REACH, Array, distance_penalty, middle, peak

_ZOOM = 2
_FEWEST_POINTS = 6
_CORRECTION_REACH = 0.5


@dataclass
class OpticalFlow(AppearanceTracker):
    grid: int = parameter(9, 4, 30)
    patch_size: int = parameter(11, 3, 41)
    round_trip_error: float = parameter(1.0, 0.01, 100)
    correction: float = parameter(0.3, 0, 1)

    def init(self, frame: Image, box: Boxes) -> None:
        super().init(frame, box)
        steps = np.linspace(-0.42, 0.42, self.grid)
        self.points = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * self.window.cells
        self.previous = self.window.view(frame, zoom=_ZOOM)

    def update(self, frame: Image) -> Prediction:
        starts, ends = self._flow(self.window.view(frame, zoom=_ZOOM))
        followed = len(starts) >= _FEWEST_POINTS
        if followed:
            first, second = np.triu_indices(len(starts), 1)
            before, after = (np.linalg.norm(each[first] - each[second], axis=1) for each in (starts, ends))
            scale = float(np.clip(np.median(after / before), 0.9, 1.1))
            self.window.shift(np.median(ends - scale * starts, axis=0), frame)
            self.window.rescale(scale**self.scale_rate)

        # Flow's errors add up, so the box is drawn towards the best match nearby. With no flow, it jumps there.
        if self.correction:
            scores = self.scores(frame, _CORRECTION_REACH if followed else REACH)
            offset, _ = peak(scores, distance_penalty(scores, 0.2))
            self.window.shift(offset * (self.correction if followed else 1), frame)
            self.adapt(frame)
        self.previous = self.window.view(frame, zoom=_ZOOM)
        return Prediction(self.window.box, len(starts) / len(self.points))

    def _flow(self, current: Array) -> tuple[Array, Array]:
        """The offsets of the trustworthy points, in the previous view and in this one."""
        starts = (self.points * _ZOOM + middle(current)).astype(np.float32)
        x, y = starts.round().astype(int).T
        likelihoods = self.colours.likelihood(self.previous[y, x][None])[0]
        starts = starts[likelihoods >= np.median(likelihoods)]  # the others are likelier to lie on the background

        before, after = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (self.previous, current))
        ends, found = self._follow(before, after, starts)
        returns, found_again = self._follow(after, before, ends)
        errors = np.linalg.norm(returns - starts, axis=1) / _ZOOM
        good = found & found_again & (errors <= min(self.round_trip_error, np.quantile(errors, 0.7)))
        return (starts[good] - middle(current)) / _ZOOM, (ends[good] - middle(current)) / _ZOOM

    def _follow(self, source: Array, target: Array, points: Array) -> tuple[Array, Array]:
        enough = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.03)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            source, target, points, points.copy(), winSize=(self.patch_size,) * 2, criteria=enough
        )
        return moved, found.ravel() > 0
