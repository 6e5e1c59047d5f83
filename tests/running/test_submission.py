import json
import zipfile

import layouts
import numpy as np
import pytest
from got10k.experiments import ExperimentGOT10k
from layouts import moving_square, rows, write

import evaltrack

CLIPS = [moving_square(4), moving_square(3)]
NAMES = ["GOT-10k_Test_000001", "GOT-10k_Test_000002"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pytracking_results(tmp_path):
    layouts.got10k(tmp_path / "data" / "got10k", CLIPS, "test")
    for name, clip in zip(NAMES, CLIPS, strict=True):
        write(tmp_path / "dimp" / f"{name}.txt", rows(clip.boxes, "\t"))
        write(tmp_path / "dimp" / f"{name}_time.txt", "0.02\n" * len(clip.boxes))
    return tmp_path / "dimp"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_a_run_on_got10k_test_ends_with_the_servers_layout(tmp_path):
    layouts.got10k(tmp_path / "data" / "got10k", CLIPS, "test")
    [run] = evaltrack.run("static", "got10k", runs=3).runs
    packed = members(run.submission)
    assert set(packed) == {f"{name}/{name}_{end}.txt" for name in NAMES for end in ("001", "002", "003", "time")}
    assert packed[f"{NAMES[1]}/{NAMES[1]}_003.txt"] == "8,16,16,16\n" * 3
    assert np.loadtxt(packed[f"{NAMES[0]}/{NAMES[0]}_time.txt"].split(), delimiter=",").shape == (4, 3)


def test_the_got10k_toolkit_scores_our_result_folder_as_we_do(tmp_path, cli, monkeypatch, no_report):
    layouts.got10k(tmp_path / "data" / "got10k", CLIPS, "val")
    done = cli("run", "--tracker", "static", "--dataset", "got10k", "--split", "val", "--runs", "2", "--json")
    (tmp_path / "results" / "got10k-val").rename(tmp_path / "results" / "GOT-10k")
    monkeypatch.setattr(ExperimentGOT10k, "plot_curves", lambda *arguments: None)
    theirs = ExperimentGOT10k("data/got10k", "val").report(["static"])["static"]["overall"]
    assert json.loads(done.out)["trackers"][0]["scores"]["ao"] == pytest.approx(theirs["ao"], abs=1e-12)


def test_a_stale_zip_does_not_outlive_its_results(tmp_path, cli):
    layouts.trackingnet(tmp_path / "data" / "trackingnet", {"-a_0": CLIPS[0], "b_1": CLIPS[1]})
    done = cli("run", "--tracker", "static", "--dataset", "trackingnet")
    [archive] = (tmp_path / "results").rglob("*.zip")
    assert archive.name in done.out and "2 of the 511" in done.err
    assert members(archive) == {"-a_0.txt": "8,16,16,16\n" * 4, "b_1.txt": "8,16,16,16\n" * 3}
    write(tmp_path / "broken.py", "class Broken:\n    def init(self, frame, box): exit()\n    update = init")
    failed = cli("run", "--tracker", "broken.py:Broken", "--name", "static", "--dataset", "trackingnet", "--overwrite")
    assert (failed.status, archive.exists()) == (1, False)


def test_another_toolkits_results_are_rewritten_for_the_server(pytracking_results, cli):
    assert cli("pack", pytracking_results, "--dataset", "got10k", "--out", "out/dimp.zip").status == 0
    assert members("out/dimp.zip")[f"{NAMES[1]}/{NAMES[1]}_001.txt"] == rows(CLIPS[1].boxes)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (".txt", None, "no result file"),
        (".txt", "1,2,3,4\n" * 2, "2 rows for 3 frames"),
        (".txt", "1,2,3,4\n" * 4, "4 rows for 3 frames"),
        (".txt", "1,2,3,4\nNaN,2,3,4\n1,2,3,4\n", "not finite in row 2"),
        ("_time.txt", None, "_time.txt, which the server requires"),
        ("_time.txt", "0.1\n" * 2, "2 times for 3 frames"),
        ("_002.txt", "1,2,3,4\n" * 3, "number of runs varies"),
    ],
)
def test_faulty_results_are_refused_and_an_earlier_zip_is_kept(pytracking_results, cli, file, content, message):
    path = write(pytracking_results / f"{NAMES[1]}{file}", content or "")
    if content is None:
        path.unlink()
    earlier = write(pytracking_results.parent / "out.zip", "earlier")
    refused = cli("pack", pytracking_results, "--dataset", "got10k", "--out", earlier)
    assert (refused.status, earlier.read_text()) == (2, "earlier")
    assert message in refused.err and NAMES[1] in refused.err


def test_results_that_no_server_takes_cost_the_other_trackers_and_datasets_nothing(tmp_path, cli, no_report):
    layouts.got10k(tmp_path / "data" / "got10k", CLIPS, "test")
    layouts.folder(tmp_path / "data" / "folder", {"clip": CLIPS[0]})
    write(tmp_path / "lost.py", "class Lost:\n    def init(self, *given): return [float('nan')] * 4\n    update = init")
    done = cli("run", "--tracker=lost.py:Lost", "--tracker=static", "--dataset=got10k", "--dataset=folder", "--json")
    hidden, scored = json.loads(done.out)
    assert (done.status, len(scored["trackers"])) == (1, 2) and "not finite in row 2" in done.err
    assert [bool(run["submission"]) for run in hidden["runs"]] == [False, True]


def test_the_zip_of_a_subset_is_never_recommended_for_upload(tmp_path, cli):
    layouts.got10k(tmp_path / "data" / "got10k", CLIPS, "test")
    done = cli("run", "--tracker", "static", "--dataset", "got10k")
    assert "not fit to upload" in done.err and "For scores, upload" not in done.err
    [submission] = (tmp_path / "results" / "got10k").glob("*.zip")
    assert "not fit to upload" in cli("check", "--dataset", "got10k", submission).out
