"""Times `evaltrack run` with a tracker that does nothing, against bare decoding of the same 1280×720 JPEGs.

python benchmarks/engine_speed.py
"""

import argparse
import os
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

import evaltrack
from evaltrack.running.machine import usable_cores

FRAME = (1280, 720)
TRACKERS = {"built in": "static", "as a plug-in": "evaltrack.trackers.static:Static"}


def write_footage(root: Path, sequences: int, length: int) -> list[Path]:
    """One scene with a camera's grain, linked over and over."""
    [scene] = evaltrack.open_dataset("demo", sequences="plain").sequences
    random, originals = np.random.default_rng(0), []
    for number, frame in enumerate(scene.frames):
        originals.append(root / f"{number}.jpg")
        grainy = cv2.resize(frame, FRAME) + 2 * random.standard_normal((*FRAME[::-1], 1), np.float32)
        cv2.imwrite(str(originals[-1]), grainy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])
    folders = [root / "videos" / f"s{number}" for number in range(sequences)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "groundtruth.txt").write_text("100,100,50,50\n" * length)
        for number in range(length):
            (folder / f"{number}.jpg").hardlink_to(originals[number % len(originals)])
    return folders


def decode_all(folder: Path) -> None:
    files = (np.frombuffer(path.read_bytes(), np.uint8) for path in folder.glob("*.jpg"))
    # Holding on to the last frame keeps the allocator from returning its memory, which would slow the baseline.
    deque((cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) for data in files), maxlen=1)


def decode_on_every_core(folders: list[Path]) -> None:
    with ProcessPoolExecutor(usable_cores()) as processes:
        list(processes.map(decode_all, folders))


def seconds(work, *arguments, **options) -> np.ndarray:
    """By the clock, and of processor time in this process and its workers."""
    began = np.array([time.perf_counter(), sum(os.times()[:4])])
    work(*arguments, **options)
    return np.array([time.perf_counter(), sum(os.times()[:4])]) - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=int, default=2500, help="frames in a sequence; LaSOT's have about 2,500")
    length, sequences = parser.parse_args().length, 2 * usable_cores()
    with tempfile.TemporaryDirectory() as scratch:
        root, frames = Path(scratch), sequences * length
        bare = seconds(decode_on_every_core, write_footage(root, sequences, length))
        print(f"{frames:,} frames. Bare decoding on {usable_cores()} cores: {frames / bare[0]:,.0f} frames/s")
        print(f"  {1000 * bare[1] / frames:.2f} ms of CPU time for a frame")
        run = evaltrack.run  # imported before the clock starts
        for kind, tracker in TRACKERS.items():
            # A shard is checked, tracked and saved, but not scored.
            own = seconds(run, tracker, f"folder={root / 'videos'}", shard="1/1", results=root / kind)
            clock, processor = bare / own
            print(f"Doing nothing, {kind}: {frames / own[0]:,.0f} frames/s, {clock:.0%} ({processor:.0%} by CPU time)")


if __name__ == "__main__":
    main()
