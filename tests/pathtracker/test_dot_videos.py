"""The reference statistics are those of 20,000 paths made by the rule of the authors' generator."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import evaltrack
from evaltrack.dataset_adapters.pathtracker_videos import Condition, Videos, draw_paths, generate
from evaltrack.pathtracker.statistics import Shortcut


def made(count, split="test", seed=0, **condition):
    return Videos.join(generate(Condition(**condition), count, split, seed))


@pytest.mark.parametrize(
    ("frames", "speed", "step", "still", "near", "far", "shortcut"),
    [
        (32, 1, 0.305, 0.645, 7.7, 14.6, 0.79),
        (64, 1, 0.305, 0.646, 11.9, 14.6, 0.61),
        (128, 1, 0.304, 0.646, 16.6, 14.9, 0.56),
        (64, 2, 0.605, 0.359, 16.5, 14.7, 0.56),
        (64, 4, 1.198, 0.051, 20.5, 15.4, 0.65),
    ],
)
def test_paths_have_the_statistics_of_the_original(frames, speed, step, still, near, far, shortcut):
    condition = Condition(frames, 1, speed)
    paths = draw_paths(condition, 2000, np.random.default_rng(0))
    assert np.linalg.norm(np.diff(paths, axis=1), axis=-1).mean() == pytest.approx(step, rel=0.02)
    videos = Videos.join(generate(condition, 6000))
    assert (np.diff(videos.paths, axis=2) == 0).all(axis=-1).mean() == pytest.approx(still, abs=0.006)
    distances = videos.marker_distances
    assert (distances[videos.labels].mean(), distances[~videos.labels].mean()) == pytest.approx((near, far), abs=0.4)
    assert (Shortcut.fit(condition, 0).answers(videos) == videos.labels).mean() == pytest.approx(shortcut, abs=0.025)
    assert videos.labels.mean() == 0.5


@pytest.mark.parametrize(("distractors", "dots", "meetings"), [(1, 2, 0.05), (14, 16, 0.78), (25, 27, 1.39)])
def test_other_dots_come_onto_the_target_as_often_as_in_the_original(distractors, dots, meetings):
    paths = made(600, frames=64, distractors=distractors).paths
    assert paths.shape[1] == dots
    cells = paths @ np.array([32, 1], np.int16)
    together = cells[:, :, None] == cells[:, None]  # any dot could be the target
    arrivals = (together[..., 1:] & ~together[..., :-1]).sum() / (600 * dots)
    assert arrivals == pytest.approx(meetings, rel=0.1, abs=0.02)


@pytest.mark.parametrize(("frames", "speed"), [(2, 1), (326, 1), (327, 1), (1000, 1), (700, 0.5), (200, 2.5)])
def test_any_length_and_speed_keeps_its_pace_and_stays_in_the_picture(frames, speed):
    paths = draw_paths(Condition(frames, 1, speed), 400, np.random.default_rng(0))
    assert np.linalg.norm(np.diff(paths, axis=1), axis=-1).mean() == pytest.approx(0.305 * speed, rel=0.08)
    assert 0 <= paths.min() <= paths.max() <= 27


@pytest.mark.parametrize("strict", [False, True])
def test_frames_are_painted_in_the_stated_order(strict):
    videos = made(6, distractors=25, strict=strict)
    for pixels, paths, label in zip(videos.render(), videos.paths.astype(int), videos.labels, strict=True):
        for frame, actual in enumerate(pixels):
            expected = np.zeros((32, 32), int)
            expected[*paths[2:, frame].T] = 2
            for (row, column), colour in (paths[0, 0], 1), (paths[0 if label else 1, -1], 3):
                centre = expected[row, column]
                expected[row - 1 : row + 2, column - 1 : column + 2] = colour
                expected[row, column] = centre
            expected[*paths[: None if strict else 2, frame].T] = 2
            assert np.array_equal(actual, 255 * np.eye(4)[expected][..., 1:])


@pytest.mark.parametrize("frames", [32, 64])
def test_strict_markers_say_nothing_of_the_label(frames):
    from scipy.stats import ks_2samp

    videos = made(2000, frames=frames, distractors=1, strict=True)
    for feature in videos.marker_distances, *videos.starts.T, *videos.goals.T:
        assert ks_2samp(feature[videos.labels], feature[~videos.labels]).pvalue > 0.005
    assert np.abs(videos.starts - videos.goals).max(axis=1).min() > 2
    assert np.array_equal(np.abs(videos.paths[:, 0, -1] - videos.goals).max(axis=1) <= 1, videos.labels)


def test_a_seed_fixes_the_videos_and_splits_share_none():
    assert np.array_equal(made(150).paths[:7], made(7).paths)
    sets = [made(100, split, seed) for split in ("test", "val", "train") for seed in (0, 1, 2, 2**32)]
    assert len({video.tobytes() for each in sets for video in each.paths}) == 1200


def test_the_command_writes_an_archive_and_a_gif(cli, tmp_path):
    out, gif = tmp_path / "a.npz", tmp_path / "a.gif"
    command = "pathtracker", "generate", "--videos", 5, "--frames", 8, "--speed", 4, "--seed", 3, "--out", out
    assert cli(*command, "--gif", gif).status == 0
    videos = made(5, seed=3, frames=8, speed=4)
    with np.load(out) as archive:
        assert np.array_equal(archive["videos"], videos.render())
        assert np.array_equal(archive["labels"], videos.labels)
        assert np.array_equal(archive["paths"], videos.paths)
        assert json.loads(archive["settings"].item()).items() >= {"format": 1, "seed": 3, "speed": 4}.items()
    with Image.open(gif) as picture:
        assert picture.n_frames == 8
        picture.seek(7)
        assert np.array_equal(np.array(picture.convert("RGB"))[22:278:8, 4:260:8], videos.render()[0, 7])
    assert "--overwrite" in cli(*command).err
    assert cli(*command, "--overwrite").status == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--frames", 1], "2 to 2048 frames"),
        (["--distractors", 0], "1 to 200 distractors"),
        (["--speed", "nan"], "speed above 0"),
        (["--videos", 10**9], "videos × dots × frames"),
        (["--split", "dev"], "Unknown PathTracker split"),
        (["--strict", "--frames", 3], "Raise --frames"),
    ],
)
def test_impossible_videos_are_refused(cli, tmp_path, options, cause):
    done = cli("pathtracker", "generate", "--out", tmp_path / "a.npz", *options)
    assert (done.status, cause in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_the_dataset_boxes_the_dot_that_starts_in_red():
    dataset = evaltrack.open_dataset("pathtracker", sequences="pathtracker-?")
    assert (len(dataset.sequences), dataset.full_size) == (9, 100)
    for sequence in pickle.loads(pickle.dumps(dataset.sequences)):
        boxes = sequence.labels.boxes.astype(int)
        for frame, (x, y, width, height) in zip(sequence.frames, boxes, strict=True):
            assert (frame.shape, width, height) == ((256, 256, 3), 8, 8)
            assert (frame[y : y + 8, x : x + 8] == (0, 255, 0)).all()
        x, y = boxes[0, :2]
        assert sequence.frames[0][y - 8 : y + 16, x - 8 : x + 16].any(axis=-1).all()
        assert np.abs(np.diff(boxes, axis=0)).max() == 8
