"""Times `evaltrack run` with full-size TransT-N4 on 1280×720 JPEGs, against a script that tracks the plain way.

python benchmarks/tracking_speed.py --baseline baseline_transt.py

The baseline is called with a folder of JPEGs, --frames and --device, and prints its frames per second. It runs
before and after each case that is compared with it, because a shared machine's speed drifts by more than 10%.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from engine_speed import write_footage
from tqdm import tqdm

from evaltrack.running.machine import usable_cores

TESTS = Path(__file__).parents[1] / "tests"
# The parity tests' weights: they are arbitrary, but keep every layer's values in a trained network's range.
WRITE_WEIGHTS = "import sys, torch, synthetic_transt; torch.save({'net': synthetic_transt.state_dict(4)}, sys.argv[1])"
# A shard is checked, tracked and saved, but not scored.
RUN = "import evaltrack.cli; evaltrack.cli.main()", "run", "--shard", "1/1", "--json"
BASELINE_FRAMES = 24


class Case(NamedTuple):
    full_size: bool  # or the shipped weights
    tracker: str
    precision: str
    sequences: int
    length: int


def cases(device: str) -> list[Case]:
    if device != "cpu":
        return [
            Case(True, "transt", "fp32", 256, 40),
            Case(True, "transt", "fp16", 256, 250),
            Case(True, "int_transt", "fp16", 256, 250),
        ]
    cores = usable_cores()
    return [
        Case(True, "transt", "fp32", cores, 100),
        Case(True, "int_transt", "fp32", cores, 100),
        Case(True, "transt", "int8", cores, 150),
        Case(False, "transt", "fp32", 4 * cores, 200),
        Case(False, "int_transt", "fp32", 4 * cores, 200),
        Case(False, "transt", "int8", 4 * cores, 200),
    ]


def run_and_watch(arguments: list[object]) -> tuple[dict, int]:
    """The run's timing, and the most bytes that all its processes held at once."""
    command, peak = [sys.executable, "-c", *RUN, *map(str, arguments)], 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        process = psutil.Popen(command, stdout=output, stderr=messages)
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker has just ended
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.5)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            sys.exit(messages.read())
        return json.load(output)["runs"][0]["timings"][0], peak


def baseline_rate(script: Path, jpegs: Path, device: str) -> float:
    command = [sys.executable, script, jpegs, "--frames", str(BASELINE_FRAMES), "--device", device]
    return float(subprocess.check_output(command))


def measure(case: Case, weights: Path, jpegs: Path, device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as results:
        timing, peak = run_and_watch(
            [
                *("--tracker", f"{case.tracker}={weights}" if case.full_size else case.tracker),
                *("--dataset", f"folder={jpegs.parent}", "--results", results),
                *("--device", device, "--precision", case.precision),
            ]
        )
    return {
        # As in the baseline, neither loading nor a sequence's first frame counts.
        "frames/s": (timing["frames"] - case.sequences) / (timing["seconds"] - timing["seconds_starting"]),
        "s of start-up": timing["seconds_starting"],
        "GB at the peak": peak / 1e9,
        "workers": timing["workers"],
        "in a batch": timing["batch"],
    }


def summary(values: list[float]) -> str:
    spread = f" ({min(values):,.2f} to {max(values):,.2f})" if min(values) < max(values) else ""
    return f"{round(statistics.median(values), 2):,g}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="the plain script; without it, no ratios are given")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--length", type=int, help="frames in each sequence, in place of each case's own number")
    parser.add_argument("--rounds", type=int, default=1, help="repeat, for medians and ranges")
    options = parser.parse_args()
    chosen = [case._replace(length=options.length or case.length) for case in cases(options.device)]
    figures, baselines = {case: defaultdict(list) for case in chosen}, []
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch, "transt.pth")
        subprocess.run([sys.executable, "-c", WRITE_WEIGHTS, weights], cwd=TESTS, check=True)
        sizes = {(case.sequences, case.length) for case in chosen}
        footage = {size: write_footage(Path(tempfile.mkdtemp(dir=scratch)), *size)[0] for size in sizes}
        compared = [case for case in chosen if case.full_size and options.baseline]
        for case in tqdm(chosen * options.rounds, leave=False, disable=None):
            jpegs = footage[case.sequences, case.length]
            if case in compared[:1]:
                baselines.append(baseline_rate(options.baseline, jpegs, options.device))
            measured = measure(case, weights, jpegs, options.device)
            if case in compared:
                baselines.append(baseline_rate(options.baseline, jpegs, options.device))
                measured = {"× the baseline": measured["frames/s"] / statistics.mean(baselines[-2:])} | measured
            for unit, value in measured.items():
                figures[case][unit].append(value)

    if baselines:
        print(f"Baseline on {usable_cores()} cores: {summary(baselines)} frames/s")
    for case, units in figures.items():
        described = ", ".join(f"{summary(values)} {unit}" for unit, values in units.items())
        print(f"{'Full-size' if case.full_size else 'Shipped'} {case.tracker}, {case.precision}: {described}")


if __name__ == "__main__":
    main()
