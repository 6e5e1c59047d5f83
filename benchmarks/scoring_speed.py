"""Time `evaltrack score`, `report` and `--help` as whole processes, against a loop over got10k's metrics.

    python benchmarks/scoring_speed.py TOOLKIT [--use ATOM DiMP50]

TOOLKIT is a copy of LaSOT's toolkit: annos/, and tracking_results/<name>_tracking_result/. Its result sets are linked
in turn until there are 20, and every link is read and scored afresh.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TRACKERS = 20

# Overall success and precision alone: no normalized precision, attributes or intervals. Annotations are read once.
LOOP = """
import sys
from pathlib import Path
import numpy as np
from got10k.utils.metrics import center_error, rect_iou

truths = {path.name: np.loadtxt(path, delimiter=",") for path in Path(sys.argv[1], "annos").glob("*.txt")}
for folder in sys.argv[2:]:
    success, precision = [], []
    for name, truth in truths.items():
        boxes = np.loadtxt(Path(folder, name), delimiter=",")[: len(truth)]
        boxes[0] = truth[0]
        success.append((rect_iou(boxes, truth)[:, None] > np.linspace(0, 1, 21)).mean(axis=0))
        precision.append((center_error(boxes, truth)[:, None] <= np.arange(51)).mean(axis=0))
    print(folder, np.mean(success), np.mean(precision, axis=0)[20])
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def measure(command: list[str], folder: str | None = None) -> Cost:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("toolkit", type=Path)
    parser.add_argument("--use", nargs="+", default=["*"], metavar="NAME", help="only these result sets")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest counts")
    options = parser.parse_args()
    root = options.toolkit.resolve()
    sources = [path for name in options.use for path in sorted(root.glob(f"tracking_results/{name}_tracking_result"))]
    if not sources:
        parser.error(f"no result sets in {root / 'tracking_results'}")

    evaltrack = str(Path(sys.executable).with_name("evaltrack"))
    dataset = ["--dataset", "lasot", "--root", str(root)]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [f"{scratch}/tracker{number}" for number in range(TRACKERS)]
        for folder, source in zip(folders, itertools.cycle(sources)):
            Path(folder).symlink_to(source)
        commands = {
            f"loop, {TRACKERS} trackers": [sys.executable, "-c", LOOP, str(root), *folders],
            f"score, {TRACKERS} trackers": [evaltrack, "score", *folders, *dataset, "--json"],
            "report, 4 trackers": [evaltrack, "report", *folders[:4], *dataset, "--reports", f"{scratch}/reports"],
            "--help": [evaltrack, "--help"],
        }
        # Taking turns lets a busy spell of the machine fall on all of them alike.
        rounds = [[measure(command) for command in commands.values()] for _ in range(options.repeats)]

    costs = [min(own, key=lambda cost: cost.wall) for own in zip(*rounds, strict=True)]
    for name, cost in zip(commands, costs, strict=True):
        print(f"{name:20} {cost.wall:6.2f} s wall {cost.cpu:6.2f} s CPU {cost.megabytes:5.0f} MB")
    loop, score = costs[:2]
    print(f"score is {loop.wall / score.wall:.1f} times as fast as the loop ({loop.cpu / score.cpu:.1f} in CPU time)")


if __name__ == "__main__":
    main()
