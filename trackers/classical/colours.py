"""Which colours belong to the target, and which to its surroundings."""

import cv2
import numpy as np

from evaltrack.trackers.classical.window import Array, offsets

_LEVELS = 16
COLOUR_BINS = _LEVELS**3
_VALUES = np.arange(256)
_CHROMA_LEVELS = np.round((np.tanh((_VALUES - 128) / 32) + 1) / 2 * (_LEVELS - 1))  # finest near grey, where most are
_QUANTISER = np.dstack([_VALUES * _LEVELS // 256, _CHROMA_LEVELS, _CHROMA_LEVELS]).astype(np.uint8)
_RATES = np.array([[0.04], [0.1]])  # the surroundings change faster than the target


def colour_bins(view: Array) -> Array:
    levels = cv2.LUT(cv2.cvtColor(view, cv2.COLOR_RGB2YCrCb), _QUANTISER).astype(np.intp)
    return (levels[..., 0] * _LEVELS + levels[..., 1]) * _LEVELS + levels[..., 2]


class Colours:
    def __init__(self, first: Array, cells: Array) -> None:
        x, y = 2 * offsets(first.shape[1]) / cells[0], 2 * offsets(first.shape[0])[:, None] / cells[1]
        target, surroundings = np.maximum(1 - x**2 - y**2, 0), np.maximum(abs(x), abs(y)) > 1.05
        self._kernels = [kernel.ravel() / kernel.sum() for kernel in (target, surroundings)]
        self._histograms = self._count(first)

    def likelihood(self, view: Array) -> Array:
        """That each pixel is the target's, from 0 to 1."""
        target, surroundings = self._histograms
        return ((target + 1e-5) / (target + surroundings + 4e-5)).astype(np.float32)[colour_bins(view)]

    def learn(self, view: Array) -> None:
        self._histograms += _RATES * (self._count(view) - self._histograms)

    def _count(self, view: Array) -> Array:
        bins = colour_bins(view).ravel()
        return np.array([np.bincount(bins, kernel, COLOUR_BINS) for kernel in self._kernels])
