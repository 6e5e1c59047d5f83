import json
from itertools import permutations

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from evaltrack.api import pathtracker
from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.pathtracker_videos import Condition
from evaltrack.pathtracker import lessons, statistics, training
from evaltrack.pathtracker.recipes import preset_recipe
from evaltrack.pathtracker.storage import SHIPPED
from evaltrack.trackers import weights
from evaltrack.training import loop
from evaltrack.training.journal import Journal

TINY = {"architecture.channels": 4, "architecture.kernel": 3, "validation_videos": 4}
SHORT = {"frames": 4, "batch": 2, "precision": "fp32"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(statistics, "FITTING_VIDEOS", 500)
    monkeypatch.setattr(Journal, "write_log", lambda self, rows: None)  # drawing takes longer than these runs


def test_interval_and_p_value_agree_with_their_definitions():
    labels, answers = np.array([[1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0, 1]], bool)
    exact = np.mean([(answers == shuffle).sum() >= 5 for shuffle in permutations(labels)])
    assert statistics.accuracy(answers, labels, 0).p == pytest.approx(exact, abs=0.015)
    assert statistics.accuracy(np.ones(7, bool), labels, 0).p == 1
    score = statistics.accuracy(np.arange(263) < 81, np.ones(263, bool), 0)
    assert score.interval == pytest.approx([0.2553, 0.3662], abs=1e-4)  # Newcombe (1998), the first example


@pytest.mark.parametrize(("frames", "strict"), [(32, True), (64, False)])
def test_the_shipped_model_beats_the_shortcut(frames, strict):
    scores = pathtracker.evaluate(frames=frames, videos=50, distractors=14, strict=strict).scores.set_index("model")
    assert scores.loc["int", "low"] > 0.75 > scores.loc["marker distance", "accuracy"]


def test_the_table_says_where_each_figure_comes_from(cli, tmp_path):
    command = "pathtracker", "evaluate", "--model", "int", "--model", "sort", "--videos", 2
    lines = cli(*command, "--attention", tmp_path / "a.gif").out.splitlines()
    rows = {line.split("  ")[0]: line for line in lines}
    assert all(f"{count} distractor" in lines[2] for count in (1, 14, 25))
    assert "shipped, compact preset" in rows["int"] and "†" in rows["int"] and "†" not in rows["sort"]
    assert "shortcut" in rows["marker distance"]
    assert rows["Humans"].split() == ["Humans", "published", "91", "90", "90"]
    with Image.open(tmp_path / "a.gif") as picture:
        assert picture.n_frames > 25
    found = json.loads(cli(*command, "--json", "--frames", 5).out)
    assert [model["name"] for model in found["models"]] == ["int", "sort", "marker distance"]
    assert found["published"] == []


def test_a_cropped_lesson_points_at_a_dot():
    videos, labels, places = lessons.Lessons(preset_recipe("compact", "int"), [Condition(64)], 0).at(0, 0.8)
    known = places != lessons.UNKNOWN
    assert videos.shape[2] < 32 and known.float().mean() > 0.8 and (labels == lessons.UNKNOWN).all()
    assert videos[..., 1].flatten(2).gather(2, places.clamp(min=0)[..., None])[known].all()


def test_training_learns_and_logs_smoothly(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "LOG_STEPS", 10)
    options = SHORT | {"steps": 41, "set": TINY | {"architecture.channels": 8, "lead_in": 0.99}}
    losses = pathtracker.train("int", tmp_path / "a.safetensors", **options).log.set_index("step")["position_loss"]
    assert losses[40] < losses[10] / 2
    assert losses[41] == pytest.approx(losses[40], rel=0.25)  # a mean of ten steps too


@pytest.mark.parametrize(("preset", "changes"), [("compact", {}), ("paper", {"training_videos": 4, "patience": 9})])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, preset, changes):
    options = SHORT | {"preset": preset, "steps": 6, "set": TINY | changes}
    whole = pathtracker.train("int", tmp_path / "whole.safetensors", **options)
    at = lessons.Lessons.at

    def interrupted(self, step, progress):
        if step == 3:
            raise KeyboardInterrupt
        return at(self, step, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(lessons.Lessons, "at", interrupted)
        pathtracker.train("int", tmp_path / "parts.safetensors", **options)
    parts = pathtracker.train("int", tmp_path / "parts.safetensors", **options)
    torch.testing.assert_close(load_file(parts.weights), load_file(whole.weights), rtol=0, atol=0)
    assert parts.record["last"]["loss"] == whole.record["last"]["loss"]


def test_the_paper_preset_stops_early_and_keeps_its_best_weights(tmp_path, monkeypatch):
    seen = []

    def second_is_best(network, videos):
        seen.append(network.decide.bias.item())
        return torch.from_numpy(pathtracker.generate(4, frames=4, split="val").labels ^ (len(seen) != 2))

    monkeypatch.setattr(training, "predict", second_is_best)
    changes = TINY | {"training_videos": 4, "patience": 2}
    trained = pathtracker.train("int", tmp_path / "a.safetensors", preset="paper", set=changes, **SHORT)
    assert trained.record["steps"] == 8
    assert load_file(trained.weights)["decide.bias"].item() == seen[1] != seen[3]
    assert "100 videos at once" in str(pathtracker.evaluate(trained.weights, frames=2, videos=3, distractors=1))


@pytest.mark.parametrize("model", ["int_no_inhibition", "convgru", "r3d"])
def test_trained_weights_can_be_evaluated(cli, tmp_path, model):
    out = tmp_path / "a.safetensors"
    options = "--model", model, "--out", out, "--frames", 4, "--steps", 2, "--batch", 2, "--set", "validation_videos=2"
    assert cli("pathtracker", "train", *options).status == 0
    shown = cli("pathtracker", "evaluate", "--model", out, "--frames", 4, "--videos", 2).out
    assert f"{model} " in shown and "a.safetensors, compact preset, modified, 2 steps" in shown
    assert ("†" in shown) == (model != "r3d")
    assert "exists" in cli("pathtracker", "train", *options).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evaluate", "--model", "convgru"], "No weights were given"),
        (["evaluate", "--model", "itn"], "Did you mean int?"),
        (["evaluate", "--model", "none.safetensors"], "does not exist"),
        (["evaluate", "--model", f"r3d={SHIPPED}"], "holds int, not r3d"),
        (["evaluate", "--model", weights.SHIPPED / "transt.safetensors"], "holds no PathTracker model"),
        (["evaluate", "--model", "sort", "--attention", "a.gif"], "needs InT"),
        (["train", "--out", "a", "--model", "sort"], "Unknown trainable model"),
        (["train", "--out", "a", "--set", "architecture.kernel=4"], "odd kernel"),
        (["train", "--out", "a", "--set", "architecture.readout=pooled"], "needs the goal readout"),
        (["train", "--out", "a", "--init", "shipped", "--set", "architecture.channels=8"], "cannot change"),
        (["train", "--out", "a", "--frames", 3, "--strict"], "Raise --frames"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    done = cli("pathtracker", *arguments)
    assert (done.status, cause in done.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("change", [{"channels": 10**9}, {"channels": 8}, {"kernel": "3"}, {"future": 1}])
def test_weights_that_belie_their_description_are_refused(tmp_path, change):
    architecture = weights.read_description(SHIPPED)["architecture"]["pathtracker"] | change
    save_file(load_file(SHIPPED), tmp_path / "a.safetensors", weights.as_metadata({"pathtracker": architecture}, {}))
    with pytest.raises(InputError, match="does not hold the model"):
        pathtracker.evaluate(tmp_path / "a.safetensors")
