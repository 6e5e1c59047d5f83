"""Overlap and centre errors, frame by frame.

Real results often sit exactly on a threshold, so each formula keeps its toolkit's order of operations.
Boxes are (4, frames) here, which makes every operand contiguous.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.boxes import Boxes, Flags
from evaltrack.dataset_adapters.sequence import Labels
from evaltrack.scoring.protocols import Protocol

Floats = NDArray[np.float64]

_OUT_OF_REACH = -1.0  # below every threshold: a miss as an overlap, a hit as an error


@dataclass(frozen=True)
class Measures:
    """One value for each frame of the result."""

    boxes: Floats  # (4, frames), as the protocol measures them
    overlap: Floats
    error: Floats
    norm_error: Floats


class Truth:
    """One sequence's annotations under one protocol, with all that does not depend on the tracker worked out once."""

    @np.errstate(all="ignore")
    def __init__(self, labels: Labels, protocol: Protocol) -> None:
        self.labels = labels
        self.protocol = protocol
        self._first_box = labels.boxes[0]
        self._annotated = ~np.isnan(labels.boxes).any(axis=1)
        self.boxes = self._round_and_clamp(labels.boxes.T.copy())
        self.size = self.boxes[2:]
        self.centre = self._centre(self.boxes)
        self._area = self.size[0] * self.size[1]
        self._far_corner = self._corner(self.boxes)
        self._scale = {"centres_epsilon": self.size + 1e-16, "difference": np.maximum(self.size, 1)}.get(
            protocol.normalize, self.size
        )
        self._scaled_centre = self.centre / self._scale
        self.counted = self._counted_frames()
        self._fix_outcomes()

    def __len__(self) -> int:
        return self.boxes.shape[1]

    @np.errstate(all="ignore")
    def as_measured(self, result: Boxes) -> Floats:
        """`result`, which has one row for each annotated frame, after what the protocol does to it."""
        boxes = result.T.copy()
        self._repair(boxes)
        if self.protocol.first_frame == "truth":
            boxes[:, 0] = self._first_box
        return self._round_and_clamp(boxes)

    @np.errstate(all="ignore")
    def measure(self, result: Boxes) -> Measures:
        boxes = self.as_measured(result)
        centre = self._centre(boxes)
        offset = centre - self.centre
        if self.protocol.normalize == "squares":
            squares = offset / self._scale * offset / self._scale
        elif self.protocol.normalize == "difference":
            squares = np.square(offset / self._scale)
        else:
            squares = np.square(centre / self._scale - self._scaled_centre)
        norm_error = np.sqrt(squares[0] + squares[1])
        offset *= offset
        error = np.sqrt(offset[0] + offset[1])

        error[self._error_hits] = _OUT_OF_REACH
        error[self._error_misses] = np.inf
        norm_error[self._norm_error_hits] = _OUT_OF_REACH
        norm_error[self._norm_error_misses] = np.inf
        return Measures(boxes, self.overlap(boxes), error, norm_error)

    @np.errstate(all="ignore")
    def overlap(self, boxes: Floats) -> Floats:
        corner = self._corner(boxes)
        if self.protocol.overlap == "inclusive":  # these toolkits' min and max ignore a NaN
            shared = np.fmin(corner, self._far_corner) - np.fmax(boxes[:2], self.boxes[:2])
            shared += 1
            shared[~(shared > 0)] = 0
        else:
            shared = np.maximum(np.minimum(corner, self._far_corner) - np.maximum(boxes[:2], self.boxes[:2]), 0)
        intersection = shared[0] * shared[1]
        union = (boxes[2] * boxes[3] + self._area) - intersection
        if self.protocol.overlap == "continuous_epsilon":
            union += 2.0**-52
        overlap = intersection / union
        if self.protocol.overlap != "inclusive":
            overlap = overlap.clip(0, 1)
        overlap[self._overlap_misses] = _OUT_OF_REACH
        return overlap

    def _centre(self, boxes: Floats) -> Floats:
        return boxes[:2] + (boxes[2:] + self.protocol.centre_offset) * 0.5

    def _corner(self, boxes: Floats) -> Floats:
        corner = boxes[:2] + boxes[2:]
        return corner - 1 if self.protocol.overlap == "inclusive" else corner

    def _round_and_clamp(self, boxes: Floats) -> Floats:
        if self.protocol.round_boxes:
            boxes = boxes.round()
        if self.protocol.clamp_to_image and self.labels.image_size:
            # The corner moves first, so a box off the left or top slides in and is not cropped.
            limit = np.array(self.labels.image_size)[:, None]
            boxes[:2] = boxes[:2].clip(0, limit)
            boxes[2:] = boxes[2:].clip(0, limit - boxes[:2])
        return boxes

    def _repair(self, boxes: Floats) -> None:
        rule = self.protocol.repair
        if rule == "none" or (boxes[2:].min() > 0 and not np.isnan(boxes[:2].min())):
            return
        if rule == "zero_size":
            broken = (boxes[2:] == 0).any(axis=0)
        else:
            nan = np.isnan(boxes)
            broken = (boxes[2:] <= 0).any(axis=0) | (nan.any(axis=0) if rule == "no_area" else nan.all(axis=0))
        last_kept = np.maximum.accumulate(np.where(broken & self._annotated, 0, np.arange(len(self))))
        boxes[:] = boxes[:, last_kept]

    def _counted_frames(self) -> Flags:
        """The frames in the denominator."""
        counted = np.ones(len(self), dtype=bool)
        if self.protocol.absent == "dropped_if_covered":
            counted &= self._annotated & (~self.labels.absent if self.labels.cover is None else self.labels.cover > 0)
        if self.protocol.first_frame == "dropped":
            counted[0] = False
        if self.protocol.last_frames:
            counted[: -self.protocol.last_frames] = False
        return counted

    def _fix_outcomes(self) -> None:
        """Find the frames that are a hit or a miss whatever the tracker says. A miss overrules a hit."""
        rules = self.protocol
        never = np.zeros(len(self), dtype=bool)
        missed = self.labels.absent if rules.absent == "miss" else never
        invalid = self.labels.absent if rules.absent == "invalid" else never
        if rules.valid_truth != "any":
            tested = self.boxes if rules.valid_truth == "positive" else self.size
            invalid = invalid | ~(tested > 0).all(axis=0) | ~self._annotated

        error_hits, norm_error_hits, error_misses = invalid, invalid, missed
        if rules.precision_hits == "invalid_normalized_only":
            error_misses = missed | invalid
        elif rules.precision_hits == "centre_not_positive":
            error_hits = ~((self.centre[0] > 0) & (self.centre[1] > 0))
            norm_error_hits = ~((self._scaled_centre[0] > 0) & (self._scaled_centre[1] > 0))

        self.unreachable: Flags = missed | invalid
        self._overlap_misses = np.flatnonzero(self.unreachable)
        self._error_hits, self._error_misses = np.flatnonzero(error_hits), np.flatnonzero(error_misses)
        self._norm_error_hits, self._norm_error_misses = np.flatnonzero(norm_error_hits), np.flatnonzero(missed)
