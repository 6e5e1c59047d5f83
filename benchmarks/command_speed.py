"""Time every command, and its Python call, on inputs of the usual size and of ten times that. Prints Markdown.

    python benchmarks/command_speed.py [CASE ...] [--size TEXT]

A CASE is the start of a row's first cell, such as score or pathtracker. Each row is one process. The command's time is
all of it; the Python call is timed as the command makes it, and so leaves out starting Python, importing the function
and printing. Memory is the peak of the largest process. Frames are 96×64 and the tracker is `static`, so the figures
are evaltrack's own costs, without a network's or much decoding. `download` is left out: its time is the connection's.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import speed_inputs as inputs
from scoring_speed import measure

Arguments = list[Any]

# Commands import their function when they run, so they get the one that is put in its place here.
WITH_STOPWATCH = """
import pathlib, pkgutil, sys, time
function = pkgutil.resolve_name({function!r})
def timed(*arguments, **options):
    start = time.perf_counter()
    answer = function(*arguments, **options)
    {then}
    pathlib.Path("seconds").write_text(f"{{time.perf_counter() - start:.2f}}")
    return answer
setattr(sys.modules[function.__module__], function.__name__, timed)
"""
COMMAND = "from evaltrack.cli import main; main()"


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    arguments: Callable[[Path], Arguments] = lambda scratch: []  # builds the inputs that they name
    function: str | None = None  # module:name
    call: str | None = None  # code that calls `timed`, where there is no command
    then: str = ""  # more to time, with the function's `answer`

    def row(self, scratch: Path) -> list[str]:
        stopwatch = WITH_STOPWATCH.format(function=self.function, then=self.then) if self.function else ""
        words = ([] if self.call else self.name.split()) + [str(word) for word in self.arguments(scratch)]
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            cost = measure([sys.executable, "-c", stopwatch + (self.call or COMMAND), *words], folder)
            call = Path(folder, "seconds").read_text() if self.function else ""
        command = "" if self.call else f"{cost.wall:.2f}"
        return [f"`{self.name}`", self.size, command, call, f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}"]


def on_lasot(name: str, count: int, length: int, trackers: int = 0, more: str = "") -> Case:
    def arguments(scratch: Path) -> Arguments:
        results = [inputs.lasot_results(scratch, count, length, trackers)] if trackers else []
        root = inputs.lasot(scratch, "train" if name == "train" else "test", count, length)
        return [*results, "--dataset", "lasot", "--root", root, *more.split()]

    size = f"{count:,} × {length:,} frames" + f", {trackers} trackers" * bool(trackers)
    return Case(name, size, arguments, f"evaltrack:{name}")


def pack(count: int) -> Case:
    def arguments(scratch: Path) -> Arguments:
        results, root = inputs.got10k_results(scratch, count, 120), inputs.got10k(scratch, "test", count, 120)
        return [results, "--dataset", "got10k", "--root", root, "--out", "submission.zip"]

    return Case("pack", f"{count:,} × 120 frames", arguments, "evaltrack:pack")


def track(length: int) -> Case:
    def arguments(scratch: Path) -> Arguments:
        return [inputs.frames(scratch, length), "--tracker", "static", "--box", "36,40,20,16"]

    return Case("track", f"{length:,} frames", arguments, "evaltrack:track")


def without_input(name: str, size: str, function: str, arguments: str) -> Case:
    return Case(name, size, lambda scratch: arguments.split(), function)


def opening(size: str, dataset: str, root: Callable[[Path], Path]) -> Case:
    call = f"timed({dataset!r}, root=sys.argv[1])"
    return Case("open_dataset", size, lambda scratch: [root(scratch)], "evaltrack:open_dataset", call)


def cases() -> Iterator[Case]:
    yield Case("--help", "")
    yield Case("list", "")
    yield opening("GOT-10k train, 9,335", "got10k-train", lambda scratch: inputs.got10k(scratch, "train", 9335, 10))
    yield opening("TrackingNet train, 30,132", "trackingnet-train", lambda at: inputs.trackingnet_train(at, 30132))
    for name in ("score", "report"):
        for size in ((280, 2500, 4), (280, 2500, 40), (2800, 2500, 4), (1, 100_000, 4)):
            yield on_lasot(name, *size)
    for name, more in (("run", "--tracker static"), ("check", ""), ("convert", "--out store")):
        for count, length in ((280, 10), (2800, 10), (1, 100_000)):
            yield on_lasot(name, count, length, more=more)
    yield from map(pack, (180, 1800))
    yield from map(track, (2500, 100_000))
    yield from (on_lasot("render", 1, length, 2) for length in (2500, 25_000))
    for count in (280, 2800):
        yield on_lasot("train", count, 10, more="--tracker transt --init shipped --steps 2 --out mine.safetensors")
    yield from _generated()


def _generated() -> Iterator[Case]:
    for scenes in (8, 80):
        arguments = f"--tracker static --dial speed --scenes {scenes}"
        yield without_input("probe", f"one dial, {scenes} scenes", "evaltrack:probe", arguments)
    yield Case(
        "open_probe",
        "painting the default probe's 8,288 frames",
        function="evaltrack.dataset_adapters.scenes.probe:open_probe",
        call="timed()",
        then="assert sum(1 for sequence in answer.sequences for frame in sequence.frames) == 8288",
    )
    for verb, module, size, arguments in (
        ("generate", "pathtracker.export", "2,000 videos", "--videos 2000 --out videos.npz"),
        ("generate", "pathtracker.export", "20,000 videos", "--videos 20000 --out videos.npz"),
        ("train", "api.pathtracker", "2 steps", "--steps 2 --out mine.safetensors"),
        ("evaluate", "pathtracker.evaluation", "int, 20 videos", "--videos 20 --distractors 14"),
        ("evaluate", "pathtracker.evaluation", "int, 200 videos", "--videos 200 --distractors 14"),
    ):
        yield without_input(f"pathtracker {verb}", size, f"evaltrack.{module}:{verb}", arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--size", default="", metavar="TEXT", help="only rows whose input has this text, such as 2,800")
    given = parser.parse_args()
    chosen = [case for case in cases() if case.name.lstrip("-").startswith(tuple(given.cases or [""]))]
    chosen = [case for case in chosen if given.size in case.size]
    if not chosen:
        parser.error(f"no such case; there are: {', '.join(dict.fromkeys(case.name.lstrip('-') for case in cases()))}")

    os.environ["EVALTRACK_OFFLINE"] = "1"
    print("| Command | Input | Command, s | Python call, s | CPU, s | Peak MB |\n|---|---|--:|--:|--:|--:|")
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in chosen:
            try:
                print(f"| {' | '.join(case.row(Path(scratch)))} |", flush=True)
            except (SystemExit, FileNotFoundError) as failure:  # must not cost the other rows
                failures.append(f"{case.name}, {case.size}, failed:\n{failure}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
