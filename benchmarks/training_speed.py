"""Times `evaltrack train` on generated 1280×720 JPEGs: one loader process alone, then whole training steps.

python benchmarks/training_speed.py --preset paper --device cuda
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import evaltrack
from evaltrack.training.recipes import PRESETS
from evaltrack.training.samples import Samples
from evaltrack.training.sources import open_sources, read_frame

FRAME = np.array([1280, 720])


def write_footage(root: Path) -> None:
    for sequence in evaltrack.open_dataset("demo", split="train", sequences="*-?").sequences:
        (folder := root / sequence.name).mkdir(parents=True)
        for number, frame in enumerate(sequence.frames):
            cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(frame, FRAME))
        np.savetxt(folder / "groundtruth.txt", sequence.labels.boxes * np.tile(FRAME / frame.shape[1::-1], 2))


def per_second(work, count: int) -> float:
    began = time.perf_counter()
    for index in range(count):
        work(index)
    return count / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--preset", default="paper", choices=PRESETS)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    recipe = PRESETS[options.preset].transt
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as scratch:
        write_footage(Path(scratch, "videos"))
        dataset = f"folder={Path(scratch, 'videos')}"
        sources = open_sources([dataset], None, "train", None)
        videos = sources.videos[0]
        decoded = per_second(lambda index: read_frame(videos[index % len(videos)][0], index % 20), 400) / 2
        loaded = per_second(Samples(sources, recipe.sampling, recipe.architecture, seed=0).__getitem__, 200)
        print(f"One loader process: {loaded:.0f} pairs/s; decoding alone: {decoded:.0f} pairs/s")

        settings = {"preset": options.preset, "device": options.device, "steps": options.steps}
        log = evaltrack.train("transt", dataset, Path(scratch, "out"), set={"validation_frames": 0}, **settings).log
        steps, seconds = (log[column].to_numpy() for column in ("step", "seconds"))
        warm = (steps[0], seconds[0]) if len(log) > 1 else (0, 0)
        print(f"Training: {recipe.optimisation.batch * (steps[-1] - warm[0]) / (seconds[-1] - warm[1]):.1f} pairs/s")


if __name__ == "__main__":
    main()
