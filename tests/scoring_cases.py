"""Scoring fixtures: the toolkits' recorded outputs, and small datasets made in memory."""

import atexit
import json
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from evaltrack.dataset_adapters.sequence import Dataset, Labels, Sequence

DATA = Path(__file__).parent / "data" / "scoring"
EXPECTED = json.loads((DATA / "expected.json").read_text())
REAL_TRACKERS = ("ATOM", "DiMP50", "C-RPN", "SiamDW")

_unpacked = tempfile.TemporaryDirectory(prefix="evaltrack-tests-")
atexit.register(_unpacked.cleanup)


@cache
def unpack(archive):
    """Once for all tests, which must not write there."""
    with tarfile.open(archive) as tar:
        tar.extractall(_unpacked.name, filter="data")
    return Path(_unpacked.name)


def lasot_edge():
    return unpack(DATA / "lasot_edge.tar.xz") / "lasot_edge"


def got10k_cases():
    return unpack(DATA / "got10k_cases.tar.xz") / "got10k"


def real_lasot(test_data):
    for name in ("test_annos", *(f"results_{tracker}" for tracker in REAL_TRACKERS)):
        root = unpack(test_data / "scoring" / f"lasot_{name}.tar.xz")
    return root / "lasot"


def toolkit_results(root, *names):
    return [root / "tracking_results" / f"{name}_tracking_result" for name in names]


def dataset_of(truths, name="folder", split="test", **options):
    """`truths` maps names to boxes, or to labels."""
    sequences = []
    for key, truth in truths.items():
        labels = truth if isinstance(truth, Labels) else Labels.always_present(np.array(truth, dtype=float))
        sequences.append(Sequence(key, lambda labels=labels: labels, None))
    return Dataset(name, split, sequences, options.pop("full_size", len(sequences)), **options)


def save_results(folder, results, pattern="{}.txt"):
    for name, boxes in results.items():
        path = folder / pattern.format(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, boxes, delimiter=",", fmt="%.17g")
    return folder


def wandering(rng, sequences=6, frames=40):
    """Ground truth that moves and changes size."""
    return {
        f"clip-{number}": np.abs(rng.uniform(40, 90, 4) + rng.normal(0, 1, (frames, 4)).cumsum(axis=0)) + 1
        for number in range(1, sequences + 1)
    }


def noisy(truths, rng, pixels):
    return {name: np.abs(boxes + rng.normal(0, pixels, boxes.shape)) + 0.1 for name, boxes in truths.items()}
