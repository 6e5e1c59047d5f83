"""OpenCV's correlation filters, with its defaults. Where one reports a failure, the last box stays."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.classical.parameters import Configurable, parameter

_SMALLEST = 4  # pixels


class _OpenCv(Configurable):
    @abstractmethod
    def _create(self) -> Any: ...

    def _with_parameters(self, options: Any) -> Any:
        for name, value in asdict(self).items():
            setattr(options, name, value)
        return options

    def init(self, frame: Image, box: Boxes) -> None:
        """OpenCV raises on boxes that are tiny or outside the frame. It gets a stand-in, to which the box is tied."""
        self.box, limits = np.array(box, dtype=np.float64), np.array(frame.shape[1::-1])
        corner, size = self.box[:2].round(), np.maximum(self.box[2:].round(), 1)
        low, high = np.clip([corner, corner + size], 0, limits)
        own_size = np.maximum(high - low, _SMALLEST)
        own_corner = np.clip((low + high - own_size) // 2, 0, limits - own_size)
        self._shift, self._stretch = (corner - own_corner) / own_size, size / own_size
        self._inner = self._create()
        self._inner.init(_as_bgr(frame), [int(value) for value in (*own_corner, *own_size)])

    def update(self, frame: Image) -> Boxes:
        try:
            found, box = self._inner.update(_as_bgr(frame))
        except cv2.error:  # its window has left the frame, or shrunk to nothing
            return self.box
        corner, size = np.reshape(box, (2, 2))
        if found and size.min() > 0:
            self.box = np.concatenate([corner + self._shift * size, self._stretch * size])
        return self.box


@dataclass
class Kcf(_OpenCv):
    """Kernelised correlation filter (Henriques et al., 2015)."""

    detect_thresh: float = parameter(0.5, 0, 1)
    interp_factor: float = parameter(0.075, 0, 1)
    sigma: float = parameter(0.2, 0.01, 10)

    def _create(self) -> Any:
        return cv2.TrackerKCF.create(self._with_parameters(cv2.TrackerKCF.Params()))


@dataclass
class Csrt(_OpenCv):
    """Correlation filter with channel and spatial reliability (Lukežič et al., 2017)."""

    psr_threshold: float = parameter(0.035, 0, 1)
    filter_lr: float = parameter(0.02, 0, 1)
    padding: float = parameter(3.0, 1, 10)
    template_size: float = parameter(200.0, 50, 1000)

    def _create(self) -> Any:
        return cv2.TrackerCSRT.create(self._with_parameters(cv2.TrackerCSRT.Params()))


def _as_bgr(frame: Image) -> Any:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
