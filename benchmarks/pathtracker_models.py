"""Trains every PathTracker model for the same CPU time, and scores them on the same videos. Repeat it to resume.

OMP_NUM_THREADS=1 python benchmarks/pathtracker_models.py FOLDER [--seconds 75] [--videos 1000]
"""

import argparse
import time
from pathlib import Path
from types import SimpleNamespace

from evaltrack.api import pathtracker
from evaltrack.pathtracker.recipes import NETWORKS
from evaltrack.training import loop

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--seconds", type=float, default=75)
parser.add_argument("--videos", type=int, default=1000)
arguments = parser.parse_args()

loop.time = SimpleNamespace(monotonic=time.process_time)  # so that other programs take nothing from the budget
files = {model: arguments.folder / f"{model}-{arguments.seconds:g}s.safetensors" for model in NETWORKS}
for model, file in files.items():
    if not file.exists():
        pathtracker.train(model, file, minutes=arguments.seconds / 60, set={"validation_videos": 10}, device="cpu")
print(pathtracker.evaluate([*files.values(), "sort"], videos=arguments.videos, distractors=14, device="cpu"))
