"""The floor of every table, and the shortest example of a tracker."""

from evaltrack.core.boxes import Boxes, Image
from evaltrack.trackers.base import Tracker


class Static(Tracker):
    def init(self, frame: Image, box: Boxes) -> None:
        self.box = box

    def update(self, frame: Image) -> Boxes:
        return self.box
