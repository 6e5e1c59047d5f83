import csv
import json
import pickle

import numpy as np
import pytest
from scipy import stats

import evaltrack
from evaltrack.dataset_adapters.scenes.dials import DIALS
from evaltrack.dataset_adapters.scenes.probe import DEFAULT_SCENES, open_probe

# Finds the first frame's patch again within `reach` pixels, so it holds a target up to that speed and no faster.
MATCHER = """
import cv2

class Matcher:
    def __init__(self, reach=12, afraid_of_dark=False):
        self.reach, self.afraid_of_dark = reach, afraid_of_dark

    def init(self, frame, box):
        self.box = x, y, w, h = [round(value) for value in box]
        self.patch = frame[y + 8 : y + h - 8, x + 8 : x + w - 8].copy()

    def update(self, frame):
        assert not self.afraid_of_dark or frame.max() > 40
        x, y, w, h = self.box
        left, top = max(x + 8 - self.reach, 0), max(y + 8 - self.reach, 0)
        area = frame[top : y + h - 8 + self.reach, left : x + w - 8 + self.reach]
        across, down = cv2.minMaxLoc(cv2.matchTemplate(area, self.patch, cv2.TM_SQDIFF))[2]
        self.box = [left + across - 8, top + down - 8, w, h]
        return self.box
"""


@pytest.fixture
def matcher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matcher.py").write_text(MATCHER)
    return "matcher.py:Matcher"


def test_the_probe_finds_the_speed_that_a_tracker_was_built_to_follow(cli, matcher, tmp_path):
    command = ["probe", "--tracker", matcher, "--tracker", matcher, "--name", "near", "--name", "<far>"]
    command += ["--set", "<far>.reach=45", "--dial", "speed=6,10,35", "--scenes", 3, "--workers", 0]
    done = cli(*command)
    assert done.status == 0, done.err
    assert "<far> keeps over half its score at every level of speed." in done.out and "synthetic" in done.out

    report = tmp_path / "reports/probe"
    near, far = json.loads((report / "report.json").read_text())["half_scores"]
    assert (near["outcome"], near["level_low"], near["level_high"]) == ("reached", 10, 35)
    assert (far["outcome"], far["level"]) == ("not reached", None)
    with (report / "levels.csv").open() as file:
        fastest = list(csv.DictReader(file))[-1]
    assert (fastest["tracker"], fastest["level"]) == ("<far>", "35.0") and float(fastest["difference_low"]) > 0.3
    page = (report / "index.html").read_text()
    assert "<far>" not in page and "not reached" in page
    for figure in ("dial_curves", "dial_differences", "examples_speed"):
        assert f'id="figure-{figure}"' in page and (report / f"{figure}.png").is_file()


def test_scores_are_got10ks_on_the_last_frames_and_the_scene_is_the_unit(no_report, matcher):
    from got10k.utils.metrics import rect_iou

    outcome = evaltrack.probe(matcher, dial=["speed=6,15", "distractors=0,1"], scenes=5, seed=3, workers=0)
    [run] = outcome.runs
    assert run.folder.parent.name == "probe-seed3"
    expected = {}
    for sequence in run.dataset.sequences:
        overlaps = rect_iou(np.loadtxt(run.folder / f"{sequence.name}.txt", delimiter=","), sequence.labels.boxes)
        expected[sequence.name] = (overlaps[-12:, None] > np.linspace(0, 1, 21)).mean()
    by_scene = np.reshape(list(expected.values()), (5, 3))
    assert outcome.levels.auc.tolist() == pytest.approx(by_scene.mean(axis=0)[[0, 1, 0, 2]])
    interval = stats.ttest_1samp(by_scene.mean(axis=1), 0).confidence_interval()
    overall = outcome.table.iloc[0]
    assert [overall.auc_low, overall.auc_high] == pytest.approx(np.clip(interval, 0, 1), abs=0.1 * np.ptp(interval))


def test_a_perfect_tracker_has_flat_curves(tmp_path):
    dataset = open_probe(scenes=2)
    for sequence in dataset.sequences:
        np.savetxt(tmp_path / f"{sequence.name}.txt", sequence.labels.boxes + 0.01, delimiter=",")
    outcome = evaltrack.score(tmp_path, dataset)
    assert set(outcome.levels.dial) == set(DIALS) and np.allclose(outcome.levels.auc, 20 / 21)
    assert set(outcome.half_scores.outcome) == {"not reached"}


def test_failed_sequences_cost_their_own_dial_alone(cli, matcher):
    command = ["probe", "--tracker", matcher, "--set", "afraid_of_dark=true", "--scenes", 1, "--json", "--workers", 0]
    done = cli(*command, "--dial", "lighting=0,5", "--dial", "speed=6,8", "--partial")
    assert done.status == 1
    found = json.loads(done.out)
    assert [own["outcome"] for own in found["half_scores"]] == ["no complete scene", "not reached"]
    assert found["missing"] == ["scene1-dimming5"]


def test_saved_scenes_are_a_folder_dataset_of_the_same_pixels(cli, tmp_path):
    command = ["probe", "--dial", "occlusion=0,1", "--scenes", 1, "--save-scenes", tmp_path / "scenes"]
    assert cli(*command).status == 0
    saved = {own.name: own for own in evaltrack.open_dataset("folder", root=tmp_path / "scenes").sequences}
    for made in pickle.loads(pickle.dumps(open_probe("occlusion=0,1", 1))).sequences:
        stored = saved.pop(made.name)
        assert all((stored.frames[index] == made.frames[index]).all() for index in (0, 9, -1))
        assert (stored.labels.absent == made.labels.absent).all()
        assert stored.labels.boxes[made.labels.visible] == pytest.approx(made.labels.boxes[made.labels.visible])
    assert not saved and made.labels.absent.sum() == 10

    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert cli(*command).status == 0
    other = cli(*command, "--seed", 1)
    assert other.status == 2 and "another folder" in other.err
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dial", "sped"], "Did you mean speed?"),
        (["--dial", "speed=6"], "2 to 20 different numbers from 0 to 100"),
        (["--dial", "speed=6,nan"], "from 0 to 100"),
        (["--dial", "speed=6;9"], "such as speed=6,20"),
        (["--dial", "distractors=0,1.5"], "whole numbers"),
        (["--dial", "speed", "--dial", "speed=1,2"], "each --dial once"),
        (["--scenes", "0"], "--scenes must be from 1 to 500"),
        ([], "at least one --tracker"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = cli("probe", *arguments, *["--tracker", "static"] * bool(arguments))
    assert done.status == 2 and message in done.err and not any(tmp_path.iterdir())


def test_help_gives_every_dial_and_the_default(cli):
    text = " ".join(cli("probe", "--help").out.split())
    assert all(name in text for name in DIALS) and f"intervals. [default: {DEFAULT_SCENES}]" in text
