"""Whatever stops a run, a rerun gives the files of an undisturbed one.

EVALTRACK_FAULT_TRIALS=50 makes the test of signals a longer trial.
"""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from itertools import count
from pathlib import Path

import psutil
import pytest
from troubled import COMMAND, RUN, eventually, is_running, results, starts

HERE = [*RUN, "--workers", "0"]


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_full_disk_or_ctrl_c_in_the_middle_of_any_write(cli, undisturbed, monkeypatch, fault, status):
    """The run replaces results of another seed, none of which may survive."""
    subset, write_whole = ["--sequences", "[de]"], Path.write_text
    cli(*HERE, *subset, "--seed", "1", "--results", "old")
    for writes_left in count():
        shutil.rmtree("results", ignore_errors=True)
        shutil.copytree("old", "results")
        allowed = iter(range(writes_left))

        def write_text(path, text, allowed=allowed, **options):
            if next(allowed, None) is None:
                write_whole(path, text[: len(text) // 2], **options)
                raise fault
            return write_whole(path, text, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_text", write_text)
            stopped = cli(*HERE, *subset, "--overwrite")
        if stopped.status == 0:
            break
        assert stopped.status == status and (status == 130 or "No space left on device" in stopped.err)
        assert not list(Path("results").rglob("*.part"))
        assert cli(*HERE, *subset).status == 0
        assert results() == {name: text for name, text in undisturbed.items() if name[0] in "de"}
    assert writes_left == 10  # the record twice, and four files for each sequence


@pytest.mark.parametrize("trial", range(int(os.environ.get("EVALTRACK_FAULT_TRIALS", 2))))
def test_ctrl_c_or_kill_at_a_random_moment(cli, undisturbed, trial):
    chance, stop = random.Random(trial), (signal.SIGINT, signal.SIGKILL)[trial % 2]
    options = ["--set", "pause=0.01", "--workers", str(chance.choice([1, 2, 2, 0]))]
    begun, log = chance.randint(0, 4), Path("started.log")
    run = subprocess.Popen([*COMMAND, *RUN, *options], stderr=subprocess.PIPE, text=True, process_group=0)
    eventually(lambda: Path("results").exists() and (log.read_text().count("\n") if log.exists() else 0) >= begun)
    time.sleep(chance.uniform(0, 0.08))
    offspring = psutil.Process(run.pid).children(recursive=True)
    os.killpg(run.pid, stop)  # as a terminal does
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode in ((130, -2) if stop == signal.SIGINT else (-9,))
    eventually(lambda: not any(map(is_running, offspring)))
    finished = {name[0] for name in results() if len(name) == len("a.txt")}
    starts()
    assert (cli(*RUN, *options, "--workers", "0").status, results()) == (0, undisturbed)
    assert finished.isdisjoint(name for name, _, _ in starts())
    assert not list(Path("results").rglob("*.part"))
