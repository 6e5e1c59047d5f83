"""The model of the target's looks that several trackers share. They differ in how they use its scores."""

from dataclasses import dataclass

import cv2

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.classical.colours import Colours
from evaltrack.trackers.classical.parameters import Configurable, parameter
from evaltrack.trackers.classical.template import Template, features
from evaltrack.trackers.classical.window import REACH, Array, Window, middle, vertex

_SCALE_STEP = 1.05


@dataclass
class AppearanceTracker(Configurable):
    learning_rate: float = parameter(0.12, 0, 1)
    anchor: float = parameter(0.2, 0, 1)
    scale_rate: float = parameter(0.6, 0, 1)
    colour_weight: float = parameter(0.9, 0, 10)

    def init(self, frame: Image, box: Boxes) -> None:
        self.window = Window(frame, box)
        view = self.window.view(frame)
        self.template = Template(features(view), self.window.cells, self.learning_rate, self.anchor)
        self.colours = Colours(view, self.window.cells)

    def scores(self, frame: Image, reach: float = REACH) -> Array:
        """For each offset: the correlation with the template, plus how much of the box has the target's colours.

        Correlation is precise, and colour survives a change of pose.
        """
        view = self.window.view(frame, reach)
        correlations = self.template.similarities(features(view))
        colours = cv2.blur(self.colours.likelihood(view), (self.window.cells | 1).tolist())
        x, y = (middle(colours) - middle(correlations)).astype(int)
        return correlations + self.colour_weight * colours[y : y + correlations.shape[0], x : x + correlations.shape[1]]

    def adapt(self, frame: Image) -> None:
        """With the window on the target: compare three scales, move towards the best, and learn the present looks."""
        view = self.window.view(frame)
        image = features(view)
        fits = [self.template.similarity(self.template.patch(image, scale=_SCALE_STEP**n)) for n in (-1, 0, 1)]
        scale = _SCALE_STEP ** (self.scale_rate * vertex(*fits))
        self.window.rescale(scale)
        self.template.learn(self.template.patch(image, scale=scale))
        self.colours.learn(view)


class Visibility:
    """Takes the target for hidden when its score falls below a share of the usual one."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._usual: float | None = None

    def sees(self, score: float) -> bool:
        usual = score if self._usual is None else self._usual
        visible = score >= self._share * usual
        # The bar sinks while it is hidden, since a target that has only changed would never reach it again.
        self._usual = usual + 0.1 * (score - usual) if visible else 0.97 * usual
        return visible
