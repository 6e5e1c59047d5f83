"""A picture of the target, compared by normalised cross-correlation."""

import cv2
import numpy as np

from evaltrack.trackers.classical.window import Array, middle, offsets, resample

_CONTEXT = 1.2  # the template's size over the target's; the outline tells scales apart
_FOCUS = 0.38  # the deviation of its Gaussian weights, likewise; the corners of a box are mostly background
_NOISE = 4.0  # a variance below which a patch counts as blank
_CHANNEL_GAINS = (1.0, 3.0, 3.0, 2.5)


def features(view: Array) -> Array:
    """Brightness, two colour differences and the strength of edges."""
    colours = cv2.cvtColor(view, cv2.COLOR_RGB2YCrCb).astype(np.float32) - 128
    brightness, red, blue = cv2.split(colours)
    along_x, along_y = gradients(brightness)
    edges = np.sqrt(along_x**2 + along_y**2)  # cv2.magnitude's rounding varies from run to run, and tracks then part
    channels = [brightness, red, blue, edges]
    weighted = cv2.merge([gain * each for gain, each in zip(_CHANNEL_GAINS, channels, strict=True)])
    return cv2.GaussianBlur(weighted, (3, 3), 0.7)


def gradients(grey: Array) -> tuple[Array, Array]:
    return cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1), cv2.Sobel(grey, cv2.CV_32F, 0, 1, ksize=1)


class Template:
    """A running mean of the target, of which the share `anchor` stays the first frame's, so that it cannot drift off.

    It has a point every `stride` cells. Patches are (points, channels), with no mean and unit variance.
    """

    def __init__(self, first: Array, cells: Array, rate: float, anchor: float, stride: int = 1) -> None:
        self.rate, self.anchor, self.stride = rate, anchor, stride
        self.shape = np.maximum((cells + 2 * np.round(cells * (_CONTEXT - 1) / 2).astype(int)) // stride, 4)
        self._kernels = [
            cv2.getGaussianKernel(int(count), _FOCUS * extent / stride, cv2.CV_32F).ravel()
            for count, extent in zip(self.shape, cells, strict=True)
        ]
        self.weights = np.outer(self._kernels[1], self._kernels[0]).ravel()
        self.points = np.stack(np.meshgrid(*map(offsets, self.shape)), axis=-1).reshape(-1, 2)
        self.values = self._first = self._recent = self.patch(first)

    def patch(self, image: Array, offset: Array | float = 0.0, scale: float = 1.0) -> Array:
        values = resample(image, middle(image) + offset, scale * self.stride, self.shape)
        return self._normalised(values.reshape(len(self.weights), -1), _NOISE)

    def similarity(self, patch: Array) -> float:
        return float((self.weights @ (patch * self.values)).sum())

    def similarities(self, image: Array) -> Array:
        """`similarity` at every offset at which the template fits. OpenCV's own masked matching is far slower."""
        weighted = (self.values * self.weights[:, None]).reshape(*self.shape[::-1], -1)
        products = cv2.matchTemplate(image, weighted, cv2.TM_CCORR)
        means = self._local_means(image)
        variances = self._local_means(_squared_norms(image)) - _squared_norms(means)
        return products / np.sqrt(np.maximum(variances[: products.shape[0], : products.shape[1]], 0) + _NOISE)

    def learn(self, patch: Array) -> None:
        self._recent = self._recent + self.rate * (patch - self._recent)
        self.values = self._normalised(self._recent + self.anchor * (self._first - self._recent), 1e-4)

    def _normalised(self, values: Array, noise: float) -> Array:
        centred = values - self.weights @ values
        return centred / np.sqrt((self.weights @ centred**2).sum() + noise)

    def _local_means(self, image: Array) -> Array:
        return cv2.sepFilter2D(image, -1, self._kernels[0], self._kernels[1], anchor=(0, 0))


def _squared_norms(image: Array) -> Array:
    return cv2.transform(image * image, np.ones((1, image.shape[2]), np.float32))
