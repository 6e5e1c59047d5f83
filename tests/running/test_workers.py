"""Trackers in worker processes."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from layouts import write
from troubled import COMMAND, RUN, cause, eventually, is_running, results, starts

import evaltrack
from evaltrack.trackers.static import Static

pytestmark = pytest.mark.usefixtures("undisturbed")

HOLD_THE_GIL = "ctypes.PyDLL(None).sleep(600)"


def failures(done):
    return {each["sequence"]: each for each in json.loads(done.out)["runs"][0]["failures"]}


def without(saved, names):
    return {file: text for file, text in saved.items() if file[0] not in names}


def test_each_device_gets_a_worker_and_the_boxes_do_not_depend_on_which(cli, undisturbed):
    cause(a="await_others(2); print('chatter')", b="await_others(2)")
    done = cli(*RUN, "--device", "cuda:0,cuda:1", "--json")
    assert (done.status, results()) == (0, undisturbed)
    places = {(int(process), device) for _, process, device in starts()}
    assert sorted(device for _, device in places) == ["cuda:0", "cuda:1"]
    assert not any(psutil.pid_exists(process) for process, _ in places)
    assert json.loads(done.out)["runs"][0]["timings"][0]["workers"] == 2


def test_a_crash_or_an_exit_costs_its_own_sequence(cli, undisturbed):
    cause(a="ctypes.string_at(0)", d="os.fork() or time.sleep(600); os._exit(0)")
    done = cli(*RUN, "--json")
    assert (done.status, results()) == (1, without(undisturbed, "ad"))
    assert [(name, each["frame"]) for name, each in failures(done).items()] == [("a", 3), ("d", 3)]
    assert "Segmentation fault" in failures(done)["a"]["message"] and "status 0" in failures(done)["d"]["message"]
    assert "in meet_trouble" in Path("results/folder/Plain/failures/a.log").read_text()


def test_a_cuda_error_does_not_spoil_the_sequences_that_follow(cli, undisturbed):
    cause(a="Plain.update = None; raise RuntimeError('CUDA error: device-side assert triggered')")
    done = cli(*RUN)
    assert (done.status, results()) == (1, without(undisturbed, "a"))
    assert "a failed at frame 3" in done.err and "device-side assert" in done.err


def test_a_hang_costs_its_own_sequence(cli, undisturbed):
    cause(e=HOLD_THE_GIL)
    done = cli(*RUN, "--timeout", "3", "--json")
    assert (done.status, results(), failures(done)["e"]["frame"]) == (1, without(undisturbed, "e"), 3)
    assert "hung for 3 s" in done.err and "in meet_trouble" in Path("results/folder/Plain/failures/e.log").read_text()


def test_a_crash_in_a_batch_costs_only_the_sequence_that_causes_it(cli):
    command = [word.replace("Plain", "Batched") for word in RUN]
    assert "amortised" in cli(*command, "--workers", "0", "--results", "whole").out
    cause(e="os.abort()")
    done = cli(*command, "--json")
    assert (list(failures(done)), results()) == (["e"], without(results("whole"), "e"))


def test_a_worker_that_is_killed_is_replaced_but_not_for_ever(cli, undisturbed):
    cause(a="trouble.unlink(); os.kill(os.getpid(), 9)", e="os.kill(os.getpid(), 9)")
    done = cli(*RUN, "--json")
    assert (list(failures(done)), results()) == (["e"], without(undisturbed, "e"))
    assert "".join(sorted(name for name, _, _ in starts())) == "aabcdeee"


def test_a_replacement_does_not_run_code_that_was_edited_meanwhile(cli):
    cause(b="Path(__file__).write_text('changed = 1'); os._exit(1)")
    done = cli(*RUN)
    assert (done.status, set(results())) == (2, {"a.txt", "a_confidence.txt"})
    assert "has changed since the run began" in done.err


@pytest.mark.parametrize(("fault", "told"), [("1 / 0", "line 2: ZeroDivisionError"), ("os.abort()", "crashed")])
def test_a_constructor_that_fails_in_a_worker_is_explained(cli, fault, told):
    write(Path("broken.py"), f"import os\ndef make(): {fault}")
    done = cli("run", "--tracker", "broken.py:make", *RUN[3:])
    assert done.status == 2 and told in done.err


def test_nothing_outlives_a_run_that_is_killed():
    cause(a=f"subprocess.Popen(['sleep', '600']); Path('stuck').touch(); {HOLD_THE_GIL}")
    with subprocess.Popen([*COMMAND, *RUN]) as run:
        eventually(Path("stuck").exists)
        offspring = psutil.Process(run.pid).children(recursive=True)
        names = [process.name() for process in offspring]
        run.kill()
    assert "sleep" in names
    eventually(lambda: not any(map(is_running, offspring)))


def test_a_script_with_no_guard_can_use_workers_for_its_own_class_which_starts_processes():
    script = """
import multiprocessing, os, evaltrack
print("began")
class Mine:
    def init(self, frame, box):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            self.box = pool.map(abs, box)
    def update(self, frame): return self.box, os.getpid() != PARENT
PARENT = os.getpid()
evaltrack.run(Mine, "folder=videos", workers=1, shard="1/1")
"""
    done = subprocess.run([sys.executable, write(Path("script.py"), script)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "began\n"), done.stderr
    assert results()["e_confidence.txt"].split() == ["nan", *"1111"]


def test_a_python_object_stays_in_this_process_unless_workers_are_asked_for():
    tracker = Static()
    tracker.lock = threading.Lock()
    assert not evaltrack.run(tracker, "folder=videos").failures
    assert tracker.box.tolist() == [8, 16, 16, 16]
    with pytest.raises(evaltrack.InputError, match="workers=0"):
        evaltrack.run(tracker, "folder=videos", workers=2, overwrite=True)


def test_a_module_that_the_caller_has_set_up_is_not_imported_afresh(monkeypatch):
    code = "class Mine:\n def init(self, frame, box): pass\n def update(self, frame): return BOX\nBOX = [1, 1, 1, 1]"
    write(Path("configured.py"), code)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("configured.BOX", [2, 2, 2, 2])
    evaltrack.run("configured:Mine", "folder=videos", sequences="e")
    assert results()["e.txt"].split()[1:] == ["2,2,2,2"] * 4


def test_one_worker_serves_every_repetition_with_its_seed_and_its_notices_come_once(cli):
    cause(a="import logging; logging.getLogger('evaltrack').warning('mind the gap')")
    assert cli(*RUN, "--runs", "2").err.count("mind the gap") == 1
    [process] = {int(process) for _, process, _ in starts()}
    cli(*RUN, "--runs", "2", "--workers", "0", "--results", "here")
    assert process != os.getpid() and results() == results("here")


def test_a_network_gives_the_same_boxes_in_a_workers_batch_as_alone():
    options = {"dataset": "folder=videos", "sequences": ["d", "e"]}
    [alone] = evaltrack.run("int_transt", **options, batch=1, results="alone").runs
    [away] = evaltrack.run("int_transt", **options, batch=2, workers=1).runs
    assert (alone.timings[0].batch, away.timings[0].batch) == (1, 2)
    for name in ("d.txt", "e.txt"):
        np.testing.assert_allclose(*(np.loadtxt(run.folder / name, delimiter=",") for run in (alone, away)), atol=0.01)
