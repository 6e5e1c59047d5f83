"""The main job on real footage, laid out as each benchmark is."""

import json
import zipfile
from itertools import islice

import layouts
import numpy as np
import pytest
from got10k.utils.metrics import rect_iou
from layouts import Clip, write

from evaltrack import open_dataset

LENGTH = 8


@pytest.fixture(scope="module")
def clips(test_data):
    dataset = open_dataset("folder", root=test_data / "clips", sequences=["otb_Car4", "otb_FaceOcc1", "vot_ball"])
    return [Clip(list(islice(each.frames, LENGTH)), each.labels.boxes[:LENGTH]) for each in dataset.sequences]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(dataset, root, *more):
        done = cli("run", "--tracker", "int_transt", "--dataset", dataset, "--root", root, *more)
        assert done.status == 0, done.err
        assert done.err.count("not the paper's") == 1
        return done

    return call


def test_lasot(run, clips, tmp_path):
    names = ["car-2", "person-1", "basketball-1"]
    root = layouts.lasot(tmp_path / "LaSOT", dict(zip(names, clips, strict=True)))
    for name in names:
        write(tmp_path / "toolkit/annos/att" / f"{name}.txt", "0,1,1,0,0,0,1,0,0,0,1,0,0,0")
    done = run("lasot", root, "--annotations", "toolkit")
    assert "int_transt" in done.out and "280" in done.out
    for name, clip in zip(names, clips, strict=True):
        boxes = np.loadtxt(tmp_path / "results/lasot/int_transt" / f"{name}.txt", delimiter=",")
        assert rect_iou(boxes, clip.boxes).mean() > 0.5
        assert len(np.unique(boxes, axis=0)) > LENGTH / 2
    assert "background clutter" in (tmp_path / "reports/lasot/index.html").read_text().lower()
    assert {path.suffix for path in (tmp_path / "reports/lasot").rglob("*attribute*")} >= {".csv", ".png"}


def test_got10k_val(run, clips, tmp_path):
    done = run("got10k", layouts.got10k(tmp_path / "GOT-10k", clips, "val"), "--split", "val", "--json")
    assert json.loads(done.out)["trackers"][0]["scores"]["ao"] > 0.5
    assert (tmp_path / "reports/got10k-val/index.html").is_file()


def test_got10k_test(run, clips, tmp_path):
    run("got10k", layouts.got10k(tmp_path / "GOT-10k", clips, "test"))
    [submission] = (tmp_path / "results/got10k").glob("*.zip")
    with (
        zipfile.ZipFile(submission) as archive,
        archive.open("GOT-10k_Test_000001/GOT-10k_Test_000001_001.txt") as file,
    ):
        assert rect_iou(np.loadtxt(file, delimiter=","), clips[0].boxes).mean() > 0.5


@pytest.mark.parametrize("zipped", [True, False])
def test_trackingnet_test(run, clips, tmp_path, zipped):
    named = dict(zip(["-car_0", "face_0", "ball_1"], clips, strict=True))
    run("trackingnet", layouts.trackingnet(tmp_path / "TrackingNet", named, zipped=zipped))
    [submission] = (tmp_path / "results/trackingnet").glob("*.zip")
    with zipfile.ZipFile(submission) as archive:
        for name, clip in named.items():
            boxes = np.loadtxt(archive.read(f"{name}.txt").decode().split(), delimiter=",")
            assert rect_iou(boxes, clip.boxes).mean() > 0.5


def test_trackingnet_train(run, clips, tmp_path):
    root = layouts.trackingnet(tmp_path / "TrackingNet", {"car_0": clips[0], "face_0": clips[1]}, "TRAIN_0")
    done = run("trackingnet", root, "--split", "train", "--json")
    assert min(json.loads(done.out)["trackers"][0]["scores"].values()) > 0.4
    assert (tmp_path / "reports/trackingnet-train/index.html").is_file()
