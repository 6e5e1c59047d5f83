"""Validation by tracking: the network follows held-out sequences as it would a benchmark's."""

import copy
import itertools

import numpy as np

from evaltrack.dataset_adapters.sequence import Labels, Sequence
from evaltrack.scoring.measures import Truth
from evaltrack.scoring.protocols import OWN_VIDEOS
from evaltrack.trackers.transt.network import Network
from evaltrack.trackers.transt.tracker import InTTransT, TransT
from evaltrack.training.machine import Machine


def validate(network: Network, sequences: list[Sequence], most_frames: int, machine: Machine) -> dict[str, float]:
    """The AUC over the frames in which the target is visible, from the first of them."""
    kind = TransT if network.circuits is None else InTTransT
    tracker = kind(copy.deepcopy(network), str(machine.device), machine.precision)
    usable = [sequence for sequence in sequences if most_frames and sequence.labels.visible.any()]
    scores = [_auc(tracker, sequence, most_frames) for sequence in usable]
    return {"validation_auc": float(np.mean(scores))} if scores else {}


def _auc(tracker: TransT, sequence: Sequence, most_frames: int) -> float:
    first = int(sequence.labels.visible.argmax())
    span = slice(first, first + most_frames)
    truth, visible = sequence.labels.boxes[span], sequence.labels.visible[span]
    frames = itertools.islice(sequence.frames or [], first, first + len(truth))
    boxes = truth.copy()
    for index, frame in enumerate(frames):
        if index:
            boxes[index] = tracker.update(frame).box
        else:
            tracker.init(frame, truth[0])
    overlap = Truth(Labels.always_present(truth), OWN_VIDEOS).measure(boxes).overlap[visible]
    return float((overlap[:, None] > np.array(OWN_VIDEOS.overlap_thresholds)).mean())
