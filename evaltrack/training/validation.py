"""Validation by tracking: the network follows held-out sequences as it would a benchmark's."""

import copy
import itertools
import logging
from typing import Any

import numpy as np

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.sequence import Labels, Sequence
from evaltrack.scoring.measures import Truth
from evaltrack.scoring.protocols import OWN_VIDEOS
from evaltrack.trackers.base import BatchTracker
from evaltrack.trackers.lstm.network import Network as LstmNetwork
from evaltrack.trackers.lstm.tracker import Lstm
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.tracker import InTTransT, TransT
from evaltrack.training.machine import Machine

log = logging.getLogger("evaltrack")

AnyNetwork = Network | LstmNetwork


def validate(network: AnyNetwork, sequences: list[Sequence], most_frames: int, machine: Machine) -> dict[str, float]:
    """The AUC over the frames in which the target is visible, from the first of them."""
    kind: Any = Lstm if isinstance(network, LstmNetwork) else TransT if network.circuits is None else InTTransT
    tracker = kind(copy.deepcopy(network), str(machine.device), machine.precision)
    scores = []
    for sequence in sequences if most_frames else []:
        try:
            if sequence.labels.visible.any():
                scores.append(_auc(tracker, sequence, most_frames))
        except (InputError, FloatingPointError) as error:  # no score is worth the run's weights
            log.warning("Validation leaves out %s: %s", sequence.name, error)
    return {"validation_auc": float(np.mean(scores))} if scores else {}


def _auc(tracker: BatchTracker[Any], sequence: Sequence, most_frames: int) -> float:
    first = int(sequence.labels.visible.argmax())
    span = slice(first, first + most_frames)
    truth, visible = sequence.labels.boxes[span], sequence.labels.visible[span]
    boxes = []
    for index, frame in enumerate(itertools.islice(sequence.frames or [], first, first + len(truth))):
        if index == 0:
            tracker.init(frame, truth[0])
        boxes.append(tracker.update(frame).box if index else truth[0])
    if len(boxes) < len(truth):
        raise InputError("it has fewer frames than boxes.")
    overlap = Truth(Labels.always_present(truth), OWN_VIDEOS).measure(np.array(boxes)).overlap[visible]
    return float((overlap[:, None] > np.array(OWN_VIDEOS.overlap_thresholds)).mean())
