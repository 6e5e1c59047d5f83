"""What is saved, what is reused, and what is refused."""

import json
import shutil
import signal
import subprocess
import sys

import layouts
import numpy as np
import pytest
from filelock import FileLock
from layouts import moving_square, rows, write

from evaltrack.core.run_record import RunRecord

# Environment variables steer it, so that its file can stay the same from run to run.
TRACKER = """
import os, signal
import numpy as np

class Jitter:
    def __init__(self, spread=1.0, config=None, weights=None):
        self.spread = spread
    def init(self, frame, box):
        self.box, self.shade, self.frame = box, str(frame[2, 2, 0]), 1
        print("chatter")
        with open("started.log", "a") as log:
            log.write(self.shade + " ")
    def update(self, frame):
        self.frame += 1
        if self.frame == 3 and self.shade == os.environ.get("RAISE_ON"):
            raise RuntimeError("lost my way")
        if self.frame == 3 and self.shade == os.environ.get("STOP_ON"):
            os.kill(os.getpid(), int(os.environ["SIGNAL"]))
        return self.box + self.spread * np.random.rand(4), 0.75
"""
RUN = ["run", "--workers=0", "--tracker", "jitter.py:Jitter", "--dataset", "folder", "--root", "videos"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "jitter.py", TRACKER)
    layouts.folder(tmp_path / "videos", {"a": moving_square(7, 1), "b": moving_square(6, 2), "c": moving_square(5, 3)})


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "results" / "folder" / "Jitter"


@pytest.fixture
def started(tmp_path):
    """The sequences that the tracker began since the last call."""

    def take():
        log = tmp_path / "started.log"
        shades = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return "".join("abc"[int(shade) - 1] for shade in shades)

    return take


def contents(folder, pattern="**/*"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def test_a_run_saves_boxes_times_confidences_and_its_record(cli, saved):
    done = cli(*RUN, "--set", "spread=0", "--json")
    assert done.status == 0
    assert json.loads(done.out)["trackers"][0]["name"] == "Jitter"
    assert (saved / "c.txt").read_text() == "8,16,16,16\n" * 5
    assert (saved / "c_confidence.txt").read_text().split() == ["nan"] + ["0.75"] * 4
    assert (np.loadtxt(saved / "c_time.txt") > 0).tolist() == [True] * 5
    record = json.loads((saved / "run.json").read_text())
    assert (record["format"], record["tracker"], record["parameters"]) == (2, "jitter.py:Jitter", {"spread": 0})


def test_a_rerun_does_only_what_is_missing_and_gives_the_same_boxes(cli, saved, started, tmp_path):
    cli(*RUN)
    whole = contents(saved, "?.txt")
    assert started() == "abc"
    shutil.move(tmp_path / "videos", tmp_path / "moved")
    assert (cli(*RUN[:-1], "moved").status, started()) == (0, "")
    (saved / "b.txt").unlink()
    write(saved / "c.txt", "8,16,16,16\n")
    assert (cli(*RUN[:-1], "moved").status, started()) == (0, "bc")
    assert contents(saved, "?.txt") == whole


CHANGES = {
    "parameter spread: was not set, is 2": lambda home: ["--set", "spread=2"],
    "seed: was 0, is 1": lambda home: ["--seed", "1"],
    "precision: was fp32, is bf16": lambda home: ["--precision", "bf16"],
    "weights: were net.pt": lambda home: write(home / "net.pt", "epoch 2"),
    "the file given as config": lambda home: write(home / "net.yaml", "depth: 2"),
    "source has changed": lambda home: write(home / "jitter.py", TRACKER.replace("0.75", "0.25")),
    "frames and first boxes, for b": lambda home: layouts.folder(home / "videos", {"b": moving_square(6, 3)}),
    "frames and first boxes, for c": lambda home: write(home / "videos/c/groundtruth.txt", "1,2,3,4\n" * 5),
    "no run.json": lambda home: (home / "results/folder/Jitter/run.json").unlink(),
}


@pytest.mark.parametrize("message", CHANGES)
def test_results_of_another_set_up_are_neither_reused_nor_replaced_unasked(cli, saved, started, tmp_path, message):
    write(tmp_path / "net.pt", "epoch 1")
    write(tmp_path / "net.yaml", "depth: 1")
    command = [*RUN, "--weights", "net.pt", "--name", "Jitter", "--set", "config=net.yaml"]
    cli(*command)
    started()
    if isinstance(more := CHANGES[message](tmp_path), list):
        command += more
    before = contents(saved)
    refused = cli(*command)
    assert (refused.status, refused.out, started(), contents(saved)) == (2, "", "", before)
    assert message in refused.err and "--overwrite" in refused.err
    assert (cli(*command, "--overwrite").status, len(started())) == (0, 3)
    assert (cli(*command).status, started()) == (0, "")


def test_overwriting_a_subset_keeps_the_rest_only_if_the_set_up_is_the_same(cli, saved):
    cli(*RUN, "--runs", "2")
    write(saved / "notes.txt", "mine")
    cli(*RUN, "--overwrite", "--sequences", "a")
    assert set(contents(saved, "?_002.txt")) == {"b_002.txt", "c_002.txt"}
    cli(*RUN, "--overwrite", "--sequences", "a", "--seed", "1")
    assert set(contents(saved, "*.txt")) == {"a.txt", "a_time.txt", "a_confidence.txt", "notes.txt"}


def test_a_tracker_that_cannot_be_built_costs_no_results(cli, saved, tmp_path):
    cli(*RUN)
    before = contents(saved)
    write(tmp_path / "jitter.py", TRACKER.replace("= spread", "= sprad"))
    assert (cli(*RUN, "--overwrite").status, contents(saved)) == (2, before)


def test_another_toolkits_files_are_never_mixed_in(cli, saved):
    write(saved / "b.txt", "1,2,3,4\n" * 6)
    refused = cli(*RUN, "--sequences", "a", "--overwrite")
    assert (refused.status, list(contents(saved))) == (2, ["b.txt"])


def test_a_raising_tracker_fails_one_sequence_and_gets_no_score(cli, saved, started, monkeypatch):
    monkeypatch.setenv("RAISE_ON", "2")
    failed = cli(*RUN, "--tracker", "static", "--json")
    assert (failed.status, started(), set(contents(saved, "?.txt"))) == (1, "abc", {"a.txt", "c.txt"})
    assert [tracker["name"] for tracker in json.loads(failed.out)["trackers"]] == ["static"]
    log = (saved / "failures" / "b.log").read_text()
    assert "b failed at frame 3: RuntimeError: lost my way" in log and "in update" in log
    assert "b failed at frame 3" in failed.err and "Traceback" not in failed.err
    assert cli(*RUN).out == ""
    unscored = json.loads(cli(*RUN, "--json").out)
    assert (unscored["trackers"], unscored["runs"][0]["failures"][0]["frame"]) == ([], 3)
    partial = cli(*RUN, "--partial", "--json")
    assert (partial.status, json.loads(partial.out)["trackers"][0]["sequences"]) == (1, 2)
    started()
    monkeypatch.delenv("RAISE_ON")
    assert (cli(*RUN).status, started(), (saved / "failures").exists()) == (0, "b", False)


def test_faults_in_the_data_fail_their_sequences_by_name(cli, saved, tmp_path):
    (tmp_path / "videos/a/4.png").unlink()
    write(tmp_path / "videos/b/4.png", "")
    failed = cli(*RUN)
    assert (failed.status, set(contents(saved, "?.txt"))) == (1, {"c.txt"})
    assert "a has 6 frames, but its ground truth has 7 rows" in failed.err
    assert "b failed at frame 4" in failed.err and "4.png is empty" in failed.err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_keeps_its_finished_sequences(cli, saved, started, monkeypatch, tmp_path, stop, status):
    cli(*RUN, "--results", "undisturbed")
    with monkeypatch.context() as patch:
        patch.setenv("STOP_ON", "2")
        patch.setenv("SIGNAL", str(stop.value))
        script = "import signal, evaltrack.cli as c; signal.signal(2, signal.default_int_handler); c.main()"
        stopped = subprocess.run([sys.executable, "-c", script, *RUN], capture_output=True, text=True)
    assert stopped.returncode == status and "Traceback" not in stopped.stderr
    started()
    assert (cli(*RUN).status, started()) == (0, "bc")
    assert contents(saved, "?.txt") == contents(tmp_path / "undisturbed/folder/Jitter", "?.txt")


def test_a_plug_in_that_changes_directory_does_not_move_the_results(cli, saved, tmp_path):
    write(tmp_path / "jitter.py", TRACKER + "os.chdir('videos')")
    assert (cli(*RUN, "--workers=1").status, set(contents(saved, "?.txt"))) == (0, {"a.txt", "b.txt", "c.txt"})


def test_a_second_run_on_the_same_folder_is_refused(cli, saved, started):
    with FileLock(write(saved.with_name(".Jitter.lock"), "")):
        refused = cli(*RUN)
    assert (refused.status, started()) == (2, "")
    assert "Another run" in refused.err


def test_further_runs_add_files_and_columns(cli, saved, started):
    cli(*RUN)
    first = (saved / "a.txt").read_text()
    started()
    assert (cli(*RUN, "--runs", "3").status, started()) == (0, "abcabc")
    texts = [(saved / name).read_text() for name in ("a.txt", "a_002.txt", "a_003.txt")]
    assert texts[0] == first and len(set(texts)) == 3
    assert np.loadtxt(saved / "a_time.txt", delimiter=",").shape == (7, 3)
    assert "holds 3 runs" in cli(*RUN).err
    assert "holds 3 runs" not in cli(*RUN, "--runs", "3").err + cli(*RUN, "--overwrite").err


def test_a_folder_with_a_record_of_format_1_is_continued(cli, saved, started):
    cli(*RUN, "--sequences", "a")
    record = json.loads((saved / "run.json").read_text())
    del record["timings"]
    write(saved / "run.json", json.dumps(record | {"format": 1, "environment": {"cores": 64, "batch": 8}}))
    assert (cli(*RUN).status, started()) == (0, "abc")
    record = RunRecord.load(saved)
    assert (record.largest_batch, record.environment["cores"], record.timings[0]["frames"]) == (8, 64, 11)


def test_boxes_that_are_not_finite_are_saved_as_nan_and_counted(cli, saved):
    done = cli(*RUN, "--set", "spread=1e999")
    assert done.status == 0 and "not finite in 15 frames" in done.err
    assert (saved / "c.txt").read_text().split()[1] == "nan,nan,nan,nan"


def test_tracking_starts_where_the_target_first_appears(cli, saved, tmp_path):
    write(tmp_path / "videos/c/groundtruth.txt", "0,0,0,0\n" * 2 + rows(moving_square(5).boxes[2:]))
    assert cli(*RUN, "--set", "spread=0").status == 0
    assert (saved / "c.txt").read_text() == "0,0,0,0\n" * 2 + "12,16,16,16\n" * 3


@pytest.mark.parametrize("name", ["a_time", "a_002", "A"])
def test_sequences_that_would_share_a_file_are_refused(cli, tmp_path, name):
    if (tmp_path / "videos" / name).exists():
        pytest.skip("this file system ignores case")
    layouts.folder(tmp_path / "videos", {name: moving_square(2)})
    refused = cli(*RUN)
    assert refused.status == 2 and "would share a result file" in refused.err


def test_weights_that_change_during_a_run_do_not_pass_for_the_recorded_ones(cli, tmp_path):
    write(tmp_path / "latest.pt", "early")
    retrain = 'with open("latest.pt", "w") as file: file.write("late")'
    write(tmp_path / "jitter.py", TRACKER.replace('print("chatter")', retrain))
    done = cli(*RUN, "--weights", "latest.pt", "--runs", "2")
    assert done.status == 2 and "latest.pt has changed since the run began" in done.err
    folder = tmp_path / "results/folder/Jitter-latest"
    assert (folder / "a.txt").exists() and not (folder / "a_002.txt").exists()


def test_a_classical_trackers_results_are_not_mixed_with_those_of_its_older_code(cli, tmp_path):
    command = ["run", "--workers=0", "--tracker", "kalman", "--dataset", "folder", "--root", "videos"]
    assert cli(*command).status == 0
    path = tmp_path / "results/folder/kalman/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"code": "older"}))
    assert "the source has changed" in cli(*command).err
