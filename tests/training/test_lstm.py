from dataclasses import replace

import numpy as np
import pytest
import tiny_training
import torch
from safetensors.torch import load_file
from torch.utils.data import default_collate

import evaltrack
from evaltrack.trackers.lstm.architecture import CROPS
from evaltrack.trackers.lstm.network import load_network
from evaltrack.trackers.lstm.tracker import Lstm
from evaltrack.trackers.weights import SHIPPED
from evaltrack.training import initialisation, loop, lstm
from evaltrack.training.sources import open_sources

SHORT = {"sampling.frames": 2, "optimisation.warm_up": 0, "validation_frames": 3}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return f"folder={tiny_training.videos(tmp_path_factory.mktemp('videos'))}"


@pytest.fixture
def train(videos, tmp_path):
    def call(name="out", **options):
        defaults = {"init": "shipped", "steps": 3, "batch": 2, "workers": 0, "device": "cpu", "precision": "fp32"}
        return evaltrack.train("lstm", videos, tmp_path / f"{name}.safetensors", **defaults | {"set": SHORT} | options)

    return call


def test_a_new_network_trains_every_layer_but_the_backbone(train, monkeypatch):
    monkeypatch.setattr(initialisation, "_load_imagenet", lambda *given: None)
    monkeypatch.setattr(initialisation, "EXAMPLES", 4)
    options = {"init": None, "set": SHORT | {"architecture.memory": 16}}
    short, long = train("short", **options | {"steps": 1}), train("long", **options)
    before, after = load_file(short.weights), load_file(long.weights)
    moved = {name for name in after if not torch.equal(before[name], after[name])}
    assert moved == {name for name in after if not name.startswith("backbone")}
    assert Lstm(long.weights).network.lstm.hidden_size == 16
    assert (long.record["preset"], long.record["trained_on"]) == ("compact", ["folder"])
    assert "validation_auc" in long.record["last"]


def test_a_resumed_run_ends_with_the_same_weights(train, monkeypatch):
    real, calls = lstm.transt_loss, iter([True, True, False])

    def interrupted(*given):
        if not next(calls):
            raise KeyboardInterrupt
        return real(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(loop, "VALIDATIONS", 0)
        patch.setattr(lstm, "transt_loss", interrupted)
        train("resumed")
    resumed, whole = train("resumed"), train("whole")
    assert resumed.log["step"].tolist() == [1, 2, 3] and resumed.record["parent"]["file"] == "lstm.safetensors"
    assert all(map(torch.equal, load_file(resumed.weights).values(), load_file(whole.weights).values()))


def test_training_computes_what_tracking_does(videos, monkeypatch):
    """The tracker's own windows, given to the loss, must lead to the tracker's own boxes."""
    [sequence] = open_sources([videos], None, "train", None).validation
    tracker, crops, moves, targets = Lstm(device="cpu"), [], [], []
    embed = tracker._embed
    monkeypatch.setattr(tracker, "_embed", lambda given: crops.extend(given) or embed(given))
    monkeypatch.setattr(
        tracker.network,
        "anchor",
        lambda *given, real=tracker.network.anchor: targets.append(given[1][0]) or real(*given),
    )
    tracker.network.register_forward_hook(lambda module, given, output: targets.append(output.box[0]))
    state = tracker.start(sequence.frames[0], sequence.labels.boxes[0])
    for index in range(1, 5):
        moves.append(state.move)
        tracker.step([state], [sequence.frames[index]])

    numbers = (
        torch.eye(3, 4).expand(5, 3, 4),
        targets[0],
        torch.stack(targets[1:]),
        torch.tensor(np.array(moves)).float(),
    )
    sample = lstm.Sample(torch.tensor(crops[0]), torch.tensor(np.stack(crops[1:])), *numbers, numbers[-1])
    with torch.no_grad():
        assert lstm.LstmObjective(load_network(SHIPPED / "lstm.safetensors"))(default_collate([sample]))["l1"] < 1e-4


def test_windows_lag_behind_the_target(videos):
    sampling = replace(lstm.PRESETS["compact"].sampling, frames=200)
    samples = lstm.TrackedSamples(open_sources([videos], None, "train", None), sampling, CROPS, 0)
    boxes = np.array([[100.0 * frame, 0, 50, 50] for frame in range(200)])
    centres = np.array([window.centre for window in samples._search_windows(np.random.default_rng(0), boxes)])
    errors = centres[1:] - (boxes[:-1, :2] + 25)
    assert 0 < np.median(np.abs(errors)) < 12 and np.abs(errors).max() > 25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "paper"}, "Choose from: compact"),
        ({"control": True}, "--control goes with"),
        ({"init": SHIPPED / "transt.safetensors"}, "--tracker lstm"),
        ({"set": {"architecture.width": 8}}, "comes from --init"),
        ({"set": {"architecture.width": 10**6}, "init": None}, "whole number from 1"),
        ({"set": {"circuits.aligned": True}}, "training setting"),
        ({"steps": 0}, "above 0"),
    ],
)
def test_mistakes_are_explained(train, options, message):
    with pytest.raises(evaltrack.InputError, match=message):
        train(**options)
