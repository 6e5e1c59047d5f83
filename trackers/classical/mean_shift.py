"""Mean shift on kernel-weighted histograms (Comaniciu et al., 2003), weighted against the background.

One histogram says nothing of where in the box a colour lies, so a grid of kernels moves as one, each with its own.
Edge directions are counted beside colours, without which grey footage could not be followed.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Prediction
from evaltrack.trackers.classical.colours import COLOUR_BINS, colour_bins
from evaltrack.trackers.classical.parameters import Configurable, parameter
from evaltrack.trackers.classical.template import gradients
from evaltrack.trackers.classical.window import REACH, SIDE, Array, Window, distance_penalty, offsets, peak

_PLACES = np.array([-1, 0, 1], np.float32) / 3  # of the kernels, across the box and down it
_DIRECTIONS, _EDGE_STRENGTHS = 8, (6, 20)
_BINS = COLOUR_BINS + _DIRECTIONS * (len(_EDGE_STRENGTHS) + 1)
_STARTS = offsets(2 * round(REACH * SIDE) - 3)
_BACKGROUND_RATE = 0.2


@dataclass
class MeanShift(Configurable):
    learning_rate: float = parameter(0.06, 0, 1)
    anchor: float = parameter(0.2, 0, 1)
    scale_rate: float = parameter(0.3, 0, 1)
    bandwidth: float = parameter(0.11, 0.05, 1)
    background_weight: float = parameter(3.0, 0, 100)
    edge_weight: float = parameter(0.6, 0, 1)
    motion_penalty: float = parameter(0.08, 0, 10)

    def init(self, frame: Image, box: Boxes) -> None:
        self.window = Window(frame, box)
        bins = _bins(self.window.view(frame))
        self.shape = bins.shape[:0:-1]
        self.start_kernels = [self._kernels(axis, _STARTS)[0] for axis in (0, 1)]
        across, down = (self._kernels(axis, np.zeros(1))[0][:, 0] for axis in (0, 1))
        self.central_kernels = [np.outer(y, x).ravel() for y in down for x in across]
        self.histograms, self.background = self._count(bins)
        self.first_histograms = self.histograms
        self.first_growth = self._step(self._weights(bins), np.zeros(2))[1]  # the first box's size is right

    def update(self, frame: Image) -> Prediction:
        weights = self._weights(_bins(self.window.view(frame)))
        # Mean shift only climbs the nearest hill, so it starts on the best one in the window.
        densities = _under_kernels(weights, *self.start_kernels)
        offset, density = peak(densities, distance_penalty(densities, self.motion_penalty))
        for _ in range(8):
            shift, growth = self._step(weights, offset)
            offset += shift
            if np.hypot(*shift) < 0.1:
                break
        self.window.shift(offset, frame)
        self.window.rescale(np.exp(self.scale_rate * (growth - self.first_growth)))

        histograms, background = self._count(_bins(self.window.view(frame)))
        self.histograms = self.histograms + self.learning_rate * (histograms - self.histograms)
        self.background += _BACKGROUND_RATE * (background - self.background)
        return Prediction(self.window.box, density)

    def _step(self, weights: Array, offset: Array) -> tuple[Array, float]:
        """The kernels' common shift towards their weighted means, and the rate at which those draw them apart."""
        (across, x), (down, y) = self._kernels(0, offset[:1]), self._kernels(1, offset[1:])
        pulls = np.array([down[:, None] @ weights @ (across * x).mT, (down * y)[:, None] @ weights @ across.mT])
        pulls = pulls[..., 0, 0] / (_under_kernels(weights, across, down).item() + 1e-6)  # (axis, row, column)
        outwards = pulls[0] * _PLACES / self.window.cells[0] + pulls[1] * _PLACES[:, None] / self.window.cells[1]
        return pulls.mean(axis=(1, 2)), float(outwards.mean() / (2 * np.mean(_PLACES**2)))

    def _kernels(self, axis: int, centres: Array) -> tuple[Array, Array]:
        """Gaussians along one axis, as (place, centre, cell), and each cell's distance from their middles."""
        cells = int(self.window.cells[axis])
        distances = offsets(self.shape[axis]) - (centres.astype(np.float32) + cells * _PLACES[:, None])[..., None]
        kernels = np.exp(-0.5 * np.minimum((distances / (self.bandwidth * cells)) ** 2, 50))  # denormals are slow
        return kernels / kernels.sum(axis=-1, keepdims=True), distances

    def _count(self, bins: Array) -> tuple[Array, Array]:
        """Each kernel's histogram, and the whole window's."""
        colours, edges = bins.reshape(2, -1)
        histograms = [np.bincount(colours, k, _BINS) + np.bincount(edges, k, _BINS) for k in self.central_kernels]
        return np.array(histograms, np.float32), np.bincount(bins.ravel(), None, _BINS).astype(np.float32) / edges.size

    def _weights(self, bins: Array) -> Array:
        """How typical each cell is of each kernel rather than of the window, as (row, column, y, x)."""
        model = self.histograms + self.anchor * (self.first_histograms - self.histograms)
        ratios = model / (model + self.background_weight * self.background + 1e-4)
        colours, edges = (ratios.take(each, axis=1) for each in bins)
        return (colours + self.edge_weight * (edges - colours)).reshape(len(_PLACES), len(_PLACES), *bins.shape[1:])


def _under_kernels(weights: Array, across: Array, down: Array) -> Array:
    return (down[:, None] @ weights @ across.mT).mean(axis=(0, 1))


def _bins(view: Array) -> Array:
    """Each cell's colour bin and edge bin."""
    grey = cv2.GaussianBlur(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).astype(np.float32), (3, 3), 0.7)
    strengths, angles = cv2.cartToPolar(*gradients(grey))
    directions = np.rint(angles * (_DIRECTIONS / 2 / np.pi)).astype(np.intp) % _DIRECTIONS
    edges = COLOUR_BINS + directions + _DIRECTIONS * np.digitize(strengths, _EDGE_STRENGTHS)
    return np.stack([colour_bins(view), edges])
