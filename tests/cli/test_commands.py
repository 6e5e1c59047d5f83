import json
import subprocess
import sys

import layouts
import pytest
from layouts import moving_square, write

import evaltrack
from evaltrack.dataset_adapters.registry import DATASETS
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.static import Static


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.folder(tmp_path / "data" / "folder", {"a": moving_square(5), "b": moving_square(9)})


def test_help_loads_no_heavy_library():
    script = (
        "import sys, evaltrack.cli\n"
        "try: evaltrack.cli.main(['--help'])\n"
        "finally: assert not {'numpy', 'torch', 'cv2', 'pandas'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert all(f"\n  {command} " in shown for command in ("run", "score", "report", "pack", "train", "list"))


def test_list_shows_everything_registered_and_where_datasets_are(cli, tmp_path):
    assert all(f"\n{name} " in cli("list").out for name in [*TRACKERS, *DATASETS])
    locations = {each["name"]: each["location"] for each in json.loads(cli("list", "--json").out)["datasets"]}
    assert (locations["folder"], locations["lasot"]) == (str(tmp_path / "data" / "folder"), None)


def test_run_prints_the_table_and_writes_the_report(cli, tmp_path):
    done = cli("run", "--tracker", "static", "--dataset", "folder")
    # After n frames the overlap is (8 - n) / (8 + n). It passes 20, 16, 12, 10, 7, 5, 3, 2 and 0 of 21 thresholds.
    assert done.status == 0 and f"{100 * (65 / 5 + 75 / 9) / 21 / 2:.1f}" in done.out
    assert "frames/s" in done.err and "frames/s overall" not in done.out
    assert (tmp_path / "reports" / "folder" / "index.html").is_file()


def test_the_python_call_takes_classes_and_gives_what_score_gives(no_report):
    from got10k.trackers import IdentityTracker

    outcome = evaltrack.run(["static", IdentityTracker], "folder", baseline="IdentityTracker")
    scored = evaltrack.score([run.folder for run in outcome.runs], "folder")
    assert outcome.table["tracker"].tolist() == ["static", "IdentityTracker"]
    assert outcome.table["auc"].tolist() == scored.table["auc"].tolist()
    assert outcome.differences["difference"].tolist() == [0, 0, 0]


def test_the_python_call_takes_settings_as_the_command_does(no_report):
    def make(step):
        given.append(step)
        return Static()

    given = []
    for number, settings in enumerate([{"step": 2}, ["step=2"], "step=2"]):
        evaltrack.run(make, "folder", set=settings, name=f"run{number}")
    assert given == [2, 2, 2]
    with pytest.raises(evaltrack.InputError, match="should be a dict"):
        evaltrack.run(make, "folder", set=[("step", 2)])


def test_throughput_and_latency_are_told_apart_in_the_log_the_record_and_the_json(cli, tmp_path, no_report):
    done = cli("run", "--tracker", "static", "--dataset", "folder", "--json")
    [timing] = json.loads(done.out)["runs"][0]["timings"]
    assert json.loads((tmp_path / "results/folder/static/run.json").read_text())["timings"] == [timing]
    assert (timing["frames"], timing["workers"], timing["batch"], timing["single_stream"]) == (14, 1, 1, True)
    assert timing["frames_per_second"] == 14 / timing["seconds"]
    assert min(timing["seconds_in"][part] for part in ("reading", "decoding", "tracker")) > 0
    assert all(text in done.err for text in ("frames/s overall", "Single-stream latency", *timing["hardware"]))


def test_several_datasets_each_with_its_own_split(cli, tmp_path, no_report):
    layouts.got10k(tmp_path / "got", [moving_square(3)], "val")
    layouts.trackingnet(tmp_path / "net", {"v_0": moving_square(3)})
    datasets = ["--dataset=folder", "--dataset=got10k-val=got", "--dataset=trackingnet=net"]
    folder, got10k, trackingnet = json.loads(cli("run", "--tracker", "static", *datasets, "--json").out)
    assert ("auc" in folder["trackers"][0]["scores"], "ao" in got10k["trackers"][0]["scores"]) == (True, True)
    assert trackingnet["runs"][0]["submission"] == str(tmp_path / "results/trackingnet/static.subset.zip")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--tracker transtt", "Did you mean transt"),
        ("--tracker mine.py", "file.py:Class"),
        ("--tracker mine.py:Mine", "does not exist"),
        ("--tracker no_such_module:Mine", "No module named"),
        ("--tracker static", "Two runs would be called static"),
        ("--tracker transt=nowhere.pth", "nowhere.pth"),
        ("--tracker transt --weights w.pth", "NAME=FILE"),
        ("--weights w.pth", "takes no weights"),
        ("--set speed", "KEY=VALUE"),
        ("--set speed=2", "not an argument"),
        ("--name ../outside", "file name"),
        ("--name a --name b", "one --name for each"),
        ("--runs 0", "from 1 to 999"),
        ("--batch -1", "from 1 to 999"),
        ("--workers -1", "from 0 to 999"),
        ("--workers 0 --timeout 5", "in this process"),
        ("--timeout nan", "--timeout must be"),
        ("--device cuda:0,", "cuda:0,cuda:1"),
        ("--shard 3/2", "I/N"),
        ("--shard 0/0", "I/N"),
        ("--shard half", "I/N"),
        ("--protocol matlab", "official"),
        ("--baseline other", "static"),
        ("--attributes none.csv", "none.csv"),
        ("--dataset lasot", "--root DIR"),
        ("--dataset demo --root x", "NAME=DIR"),
        ("--results data/folder/a/1.png", "1.png"),
        ("--colour", "No such option"),
    ],
)
def test_mistakes_are_explained_before_anything_is_tracked(cli, tmp_path, arguments, message):
    refused = cli("run", "--tracker", "static", "--dataset", "folder", *arguments.split())
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err
    assert not list(tmp_path.rglob("run.json"))


def test_annotations_alone_cannot_be_tracked(cli, tmp_path):
    write(tmp_path / "otb" / "anno" / "bolt.txt", "1,2,3,4")
    refused = cli("run", "--tracker", "static", "--dataset", "otb=otb")
    assert refused.status == 2 and "no frames" in refused.err


def test_datasets_with_the_same_sequence_names_keep_their_own_results(tmp_path, no_report):
    splits, options = ["demo", "demo-val"], {"sequences": "plain"}
    together = evaltrack.run("static", splits, results=tmp_path, **options).table
    for split, auc in zip(splits, together["auc"], strict=True):
        assert evaltrack.score(tmp_path / split / "static", split, **options).table["auc"].tolist() == [auc]
        assert evaltrack.score(tmp_path, split, **options).table["auc"].tolist() == [auc]
    with pytest.raises(evaltrack.InputError, match="no results"):
        evaltrack.score(tmp_path / "demo-val", "demo", **options)

    unlabelled = (tmp_path / "demo" / "static").rename(tmp_path / "static")
    (unlabelled / "run.json").unlink()
    with pytest.raises(evaltrack.InputError, match="could be for demo or demo-val"):
        evaltrack.score(unlabelled, splits, **options)


def test_a_tracker_that_expects_pil_images_is_told_how_to_get_them(cli, tmp_path):
    write(tmp_path / "pil.py", "class Pil:\n    def init(self, image, box): image.convert('L')\n    update = init")
    failed = cli("run", "--tracker", "pil.py:Pil", "--dataset", "folder")
    assert failed.status == 1 and "subclass got10k.trackers.Tracker" in failed.err
