"""The trackers without a network, on footage whose motion is known exactly."""

import json
import re
import shutil
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import cv2
import layouts
import numpy as np
import pandas as pd
import pytest

import evaltrack
from evaltrack.trackers import spec
from evaltrack.trackers.classical.template import Template
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.wrappers import as_numbers

CLASSICAL = [name for name, entry in TRACKERS.items() if ".classical." in entry.target]
OURS = [name for name in CLASSICAL if name not in ("kcf", "csrt")]


def texture(seed, shape, grain):
    coarse = np.random.default_rng(seed).integers(0, 256, (shape[0] // grain, shape[1] // grain, 3), np.uint8)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def film(boxes, grey=False):
    """A patterned square at each box, over a fainter pattern."""
    target, frames = texture(1, (40, 40), 8), []
    background = texture(2, (160, 240), 10) // 3 + 80
    for x, y, w, h in boxes:
        warp = np.array([[w / 40, 0, x + w / 80 - 0.5], [0, h / 40, y + h / 80 - 0.5]])
        frame = cv2.warpAffine(target, warp, (240, 160), dst=background.copy(), borderMode=cv2.BORDER_TRANSPARENT)
        frames.append(np.repeat(frame[..., :1], 3, axis=2) if grey else frame)
    return frames


def path(count, velocity, growth=1.0):
    steps = np.arange(count)[:, None]
    sizes = np.full(2, 32.0) * growth**steps
    return np.hstack([(50, 60) + steps * velocity - sizes / 2, sizes])


def follow(name, frames, box, **parameters):
    tracker = spec.resolve(name).factory(**parameters)
    tracker.init(frames[0], box.copy())
    return np.array([box, *(as_numbers(tracker.update(frame))[0] for frame in frames[1:])])


def centre_errors(found, truth):
    return np.linalg.norm((found - truth)[:, :2] + (found - truth)[:, 2:] / 2, axis=1)


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("name", OURS)
def test_a_moving_target_is_followed_to_about_a_pixel(name, grey):
    truth = path(20, (5.3, 1.7))
    assert centre_errors(follow(name, film(truth, grey), truth[0]), truth).mean() < 1.5


@pytest.mark.parametrize("growth", [0.99, 1.01])
@pytest.mark.parametrize("name", OURS)
def test_most_of_a_change_of_scale_is_followed(name, growth):
    truth = path(40, (1, 0.5), growth)
    found = follow(name, film(truth), truth[0])
    assert 0.5 < np.log(found[-1, 2] / 32) / np.log(truth[-1, 2] / 32) < 1.2


@pytest.mark.parametrize("name", OURS)
def test_boxes_do_not_depend_on_where_arrays_lie_in_memory(name):
    truth = path(4, (3, 1))
    frames, clutter, tracks = film(truth), [], set()
    for count in range(1, 7):
        clutter.append(np.empty(20_000 + 16 * count, np.uint8))
        tracks.add(follow(name, frames, truth[0]).tobytes())
    assert len(tracks) == 1


def test_kalman_coasts_behind_a_wall_and_finds_the_target_again():
    truth = path(30, (5, 0))
    frames = film(truth)
    for frame in frames[14:19]:
        frame[:, 90:170] = 120
    errors = centre_errors(follow("kalman", frames, truth[0]), truth)
    assert errors[18] < 16 and errors[21:].max() < 2  # standing still would be 25 pixels behind


def test_the_seed_decides_the_particles():
    truth = path(4, (3, 1))
    first, again, other = (follow("particle_filter", film(truth), truth[0], seed=seed) for seed in (1, 1, -2))
    assert (first == again).all() and (first != other).any()


def test_the_correlation_is_pearsons_under_the_templates_weights():
    random = np.random.default_rng(0)
    first, image = random.normal(0, 500, (2, 30, 34, 4)).astype(np.float32)
    template = Template(first, np.array([10, 20]), rate=0, anchor=0)
    pairs = zip(first[3:27, 11:23].reshape(-1, 4).T, image[2:26, 5:17].reshape(-1, 4).T, strict=True)
    covariance = sum(np.cov(pair, aweights=template.weights) for pair in pairs)
    expected = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    assert template.similarities(image)[2, 5] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", CLASSICAL)
def test_every_parameter_works_at_the_ends_of_its_range_and_is_refused_beyond(name):
    truth = path(3, (3, 1))
    frames, factory = film(truth), spec.resolve(name).factory
    for field in (field for field in fields(factory) if field.metadata):
        low, high = field.metadata["range"]
        for value in low, high:
            assert np.isfinite(follow(name, frames, truth[0], **{field.name: value})).all(), field.name
        for value in low - 1, high + 1, float("nan"), "1", None, True:
            with pytest.raises(evaltrack.InputError, match=f"{field.name} must be .* from {low} to {high}"):
                factory(**{field.name: value})


def test_the_manual_gives_every_parameter_with_its_default():
    page = (Path(__file__).parents[2] / "docs" / "trackers.md").read_text()
    documented = {name: {} for name in CLASSICAL}
    for owners, key, default in re.findall(r"^\| ([^|]+) \| `(\w+)` \| ([\d.]+) \|", page, re.MULTILINE):
        for name in re.findall(r"`(\w+)`", owners):
            documented[name][key] = float(default)
    assert documented == {name: spec.resolve(name).parameters for name in CLASSICAL}


@pytest.fixture
def run(cli, tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    layouts.folder(tmp_path / "data" / "folder", {"a": layouts.moving_square(4), "b": layouts.moving_square(5)})
    return lambda *more: cli("run", "--tracker", "static", "--tracker", "kalman", "--dataset", "folder", *more)


def test_a_run_records_every_parameter_and_prints_score_interval_and_speed(run):
    done = run("--set", "anchor=0.5")
    recorded = json.loads(Path("results/folder/kalman/run.json").read_text())["parameters"]
    assert recorded == spec.resolve("kalman").parameters | {"anchor": 0.5} and "learning_rate" in recorded
    assert all(word in done.out for word in ("AUC", "95% intervals", "FPS"))
    assert "parameter anchor: was 0.5, is" in run().err


@pytest.mark.parametrize(("setting", "message"), [("anchor=2", "from 0 to 1"), ("ancor=1", "learning_rate, anchor")])
def test_a_wrong_setting_stops_the_command_before_any_tracker_runs(run, setting, message):
    done = run("--set", setting)
    assert done.status == 2 and message in done.err and not Path("results").exists()


def test_the_code_hash_covers_shared_helpers(tmp_path, monkeypatch):
    found = spec.find_spec("evaltrack.trackers.classical.kalman")
    copy = shutil.copytree(Path(found.origin).parent, tmp_path / "classical")
    monkeypatch.setattr(spec, "find_spec", lambda _: SimpleNamespace(origin=copy / "kalman.py", parent=found.parent))
    before = spec.resolve("kalman").code
    (copy / "window.py").write_text("SIDE = 21")
    assert spec.resolve("kalman").code != before


@pytest.mark.parametrize("name", ["kcf", "csrt"])
def test_opencvs_trackers_score_what_they_do_when_called_directly(name, test_data, tmp_path, no_report):
    clips = test_data / "clips"
    outcome = evaltrack.run(name, "folder", root=clips, sequences="otb_Deer", results=tmp_path)
    expected = pd.read_csv(clips / "baselines.csv", index_col="name").loc["otb_Deer", f"{name}_auc"]
    assert outcome.table["auc"].item() == pytest.approx(expected, abs=0.01)
