"""A project whose plug-in misbehaves on request, for tests of workers, shards, clusters and faults."""

import sys
import time
from contextlib import suppress
from pathlib import Path

import layouts
import psutil

NAMES = "abcde"
RUN = ["run", "--tracker", "troubled.py:Plain", "--dataset", "folder", "--root", "videos"]
# A process that was started in the background inherits a SIGINT that is ignored.
COMMAND = [
    sys.executable,
    "-c",
    "import signal, evaltrack.cli as c; signal.signal(2, signal.default_int_handler); c.main()",
]

# The file `trouble/<sequence>` holds code that runs at that sequence's third frame.
TRACKER = """
import ctypes, os, signal, subprocess, sys, time
from pathlib import Path
import numpy as np
from evaltrack import BatchTracker

HOME = Path(__file__).parent

def begin(frame, device):
    name = "abcde"[frame[2, 2, 0]]
    with open(HOME / "started.log", "a") as log:
        log.write(f"{name} {os.getpid()} {device}\\n")
    return name

def meet_trouble(name, number):
    if number == 3 and (trouble := HOME / "trouble" / name).exists():
        exec(trouble.read_text())

def await_others(count):
    while len({line.split()[1] for line in (HOME / "started.log").read_text().splitlines()}) < count:
        time.sleep(0.01)

class Plain:
    def __init__(self, device="cpu", pause=0):
        self.place, self.pause = device, pause
    def init(self, frame, box):
        self.name, self.box, self.number = begin(frame, self.place), box, 1
    def update(self, frame):
        self.number += 1
        meet_trouble(self.name, self.number)
        time.sleep(self.pause)
        return self.box + frame[2, 2, 1] + np.random.rand(4), 0.5

class Batched(BatchTracker):
    def start(self, frame, box):
        return begin(frame, "cpu"), box
    def step(self, states, frames):
        for (name, _), frame in zip(states, frames):
            meet_trouble(name, frame[2, 2, 1] // 4 + 1)
        return [box + frame[2, 2, 1] for (_, box), frame in zip(states, frames)]
"""


def lay_out(home):
    """Sequences a to e, of 9 frames down to 5."""
    layouts.write(home / "troubled.py", TRACKER)
    layouts.folder(home / "videos", {name: layouts.moving_square(9 - n, n) for n, name in enumerate(NAMES)})


def cause(**troubles):
    for name, code in troubles.items():
        layouts.write(Path("trouble", name), code)


def starts():
    """The sequence, process and device of each start since the last call."""
    lines = Path("started.log").read_text().splitlines() if Path("started.log").exists() else []
    Path("started.log").unlink(missing_ok=True)
    return [line.split() for line in lines]


def results(folder="results"):
    """Everything saved but the times."""
    files = Path(folder).glob("folder/[!.]*/*.txt")
    return {path.name: path.read_text() for path in files if not path.name.endswith("_time.txt")}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
