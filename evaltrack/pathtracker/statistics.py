"""Accuracy with its uncertainty, and the shortcut that every model has to beat."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binomtest

from evaltrack.analysis.bootstrap import Estimate
from evaltrack.core.boxes import Flags
from evaltrack.dataset_adapters.pathtracker_videos import Condition, Videos, generate

SHUFFLES = 10_000
FITTING_VIDEOS = 5_000


def accuracy(answers: Flags, labels: Flags, seed: int) -> Estimate:
    """With Wilson's interval. Its p is the share of shuffles of the labels that score as well or better."""
    right = int((answers == labels).sum())
    interval = binomtest(right, len(labels)).proportion_ci(method="wilson")
    # A shuffle's score depends only on how many positives fall on a yes, which can be drawn directly.
    hits = np.random.default_rng(seed).hypergeometric(labels.sum(), (~labels).sum(), answers.sum(), SHUFFLES)
    as_good = int((hits >= (answers & labels).sum()).sum())
    return Estimate(right / len(labels), float(interval.low), float(interval.high), (as_good + 1) / (SHUFFLES + 1))


@dataclass(frozen=True)
class Shortcut:
    """Answers from the distance between the markers, and sees no motion."""

    threshold: float
    near_means_yes: bool

    @classmethod
    def fit(cls, condition: Condition, seed: int) -> "Shortcut":
        videos = Videos.join(generate(replace(condition, distractors=1), FITTING_VIDEOS, "train", seed))
        distances, which = np.unique(videos.marker_distances, return_inverse=True)
        lead = np.bincount(which, np.where(videos.labels, 1, -1)).cumsum()  # of positives, up to each distance
        best = np.abs(lead).argmax()
        return cls(float(distances[best]), bool(lead[best] > 0))

    def answers(self, videos: Videos) -> Flags:
        return (videos.marker_distances <= self.threshold) == self.near_means_yes
