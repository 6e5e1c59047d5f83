"""Times `evaltrack run` with full-size TransT-N4 on 1280×720 JPEGs, against a script that tracks the plain way.

python benchmarks/tracking_speed.py --baseline baseline_transt.py

The baseline is called with a folder of JPEGs, --frames and --device, and prints its frames per second.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from engine_speed import write_footage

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
        Case(False, "transt", "fp32", 4 * cores, 100),
        Case(False, "int_transt", "fp32", 4 * cores, 100),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="the plain script; without it, no ratios are given")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--length", type=int, help="frames in each sequence, in place of each case's own number")
    options = parser.parse_args()
    chosen = [case._replace(length=options.length or case.length) for case in cases(options.device)]
    with tempfile.TemporaryDirectory() as scratch:
        root, weights, baseline = Path(scratch), Path(scratch, "transt.pth"), None
        subprocess.run([sys.executable, "-c", WRITE_WEIGHTS, weights], cwd=TESTS, check=True)
        footage = {}
        for size in {(case.sequences, case.length) for case in chosen}:
            footage[size] = write_footage(Path(tempfile.mkdtemp(dir=root)), *size)[0]
        if options.baseline:
            jpegs = footage[chosen[0].sequences, chosen[0].length]
            command = [options.baseline, jpegs, "--frames", str(BASELINE_FRAMES), "--device", options.device]
            baseline = float(subprocess.check_output([sys.executable, *command]))
            print(f"Baseline on {usable_cores()} cores: {baseline:,.2f} frames/s")

        for number, case in enumerate(chosen):
            timing, peak = run_and_watch(
                [
                    *("--tracker", f"{case.tracker}={weights}" if case.full_size else case.tracker),
                    *("--dataset", f"folder={footage[case.sequences, case.length].parent}"),
                    *("--device", options.device, "--precision", case.precision, "--results", root / f"run{number}"),
                ]
            )
            # As in the baseline, neither loading nor a sequence's first frame counts.
            rate = (timing["frames"] - case.sequences) / (timing["seconds"] - timing["seconds_starting"])
            ratio = f", {rate / baseline:.2f}× the baseline" if baseline and case.full_size else ""
            print(
                f"{'Full-size' if case.full_size else 'Shipped'} {case.tracker}, {case.precision}: "
                f"{rate:,.2f} frames/s{ratio} ({timing['frames_per_second']:,.2f} with "
                f"{timing['seconds_starting']:.1f} s of start-up); workers {timing['workers']}, "
                f"batch {timing['batch']}; peak memory {peak / 1e9:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
