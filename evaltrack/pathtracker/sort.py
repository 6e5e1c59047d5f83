"""SORT (Bewley et al., ICIP 2016) on the green pixels: a Kalman filter for each dot, matched to detections by IoU."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from evaltrack.core.boxes import Flags
from evaltrack.dataset_adapters.pathtracker_videos import Bytes

Floats = NDArray[np.float64]

BOX = 2  # pixels across a detection
LONGEST_GAP = 128  # frames for which a track outlives its last detection
NEAR = 10  # squared distance from the blue marker

# Boxes never change size, so SORT's filter comes down to a place and a velocity, with one covariance for both axes.
MOTION = np.array([[1.0, 1.0], [0.0, 1.0]])
FIRST_COVARIANCE, MOTION_NOISE, DETECTION_NOISE = np.diag([10.0, 10_000.0]), np.diag([1.0, 0.01]), 1.0


def predict(videos: Bytes) -> Flags:
    return np.array([_answer(video) for video in videos])


def _answer(video: Bytes) -> bool:
    red, blue = (np.argwhere(video[..., channel].any(axis=0)) for channel in (0, 2))
    detections = [np.argwhere(frame) for frame in video[..., 1]]
    start = red if len(red) else blue  # the blue marker can hide the red one
    target = _squared_distances(detections[0], start).argmin()
    identities, places = follow(detections)
    distances = _squared_distances(places, blue)
    return bool(identities[distances.argmin()] == target and distances.min() < NEAR)


def _squared_distances(places: NDArray[np.number], marker: NDArray[np.int64]) -> Floats:
    return ((places - marker.mean(axis=0)) ** 2).sum(axis=1)


def follow(detections: list[NDArray[np.intp]]) -> tuple[NDArray[np.intp], Floats]:
    """The tracks seen in the last frame: their numbers, in the order in which they began, and their places."""
    states, covariances, gaps = np.empty((0, 2, 2)), np.empty((0, 2, 2)), np.empty(0)
    for points in detections:
        states, covariances, gaps = MOTION @ states, MOTION @ covariances @ MOTION.T + MOTION_NOISE, gaps + 1
        alive = np.flatnonzero(gaps <= LONGEST_GAP + 1)
        shared = (BOX - np.abs(points[:, None] - states[alive, 0])).clip(min=0).prod(axis=-1)
        found, tracks = linear_sum_assignment(shared / (2 * BOX**2 - shared), maximize=True)
        tracks = alive[tracks]
        gains = covariances[tracks, :, :1] / (covariances[tracks, :1, :1] + DETECTION_NOISE)
        states[tracks] += gains * (points[found] - states[tracks, 0])[:, None]
        covariances[tracks] -= gains * covariances[tracks, :1]
        gaps[tracks] = 0
        if len(found) < len(points):
            new = np.delete(points, found, axis=0)
            states = np.concatenate([states, np.stack([new, np.zeros_like(new)], axis=1)])
            covariances = np.concatenate([covariances, np.tile(FIRST_COVARIANCE, (len(new), 1, 1))])
            gaps = np.concatenate([gaps, np.zeros(len(new))])
    seen = np.flatnonzero(gaps == 0)
    return seen, states[seen, 0]
