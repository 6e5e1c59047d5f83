"""Labels are checked against the pixels: each target is white on a dark ground."""

import pickle
from dataclasses import replace

import cv2
import layouts
import numpy as np
import pytest
import tiny_training
import torch

from evaltrack import InputError
from evaltrack.dataset_adapters.video import VideoFrames
from evaltrack.trackers.transt.architecture import Architecture
from evaltrack.trackers.transt.crops import Window
from evaltrack.training.actors import cut_out_still
from evaltrack.training.recipes import PRESETS
from evaltrack.training.samples import Samples
from evaltrack.training.shots import _choose_frames, video_frames
from evaltrack.training.sources import open_sources
from evaltrack.training.staging import Stage
from evaltrack.training.unpacking import UnpackedFrames


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return [f"folder={tiny_training.videos(root / 'videos')}", f"coco={tiny_training.coco(root / 'stills')}"]


def white_box(image):
    left, top, width, height = cv2.boundingRect((np.asarray(image).min(axis=2) > 150).astype(np.uint8))
    return np.array([left + width / 2, top + height / 2, width, height]) / len(image)


@pytest.mark.parametrize("recipe", PRESETS["paper"])
def test_labels_and_window_moves_match_the_crops(specs, recipe):
    sampling = replace(recipe.sampling, shift=2)
    samples = Samples(open_sources(specs[:1], None, "train", None), sampling, Architecture(), seed=0)
    for sample in (samples[index] for index in range(8)):
        for image, box in zip([sample.template, *sample.search], [sample.template_box, *sample.boxes], strict=True):
            np.testing.assert_allclose(white_box(image), box, atol=0.035)
        # The square keeps its size, so its size in two crops tells how the window grew.
        np.testing.assert_allclose(sample.boxes[:-1, 2] / sample.boxes[1:, 2], sample.windows[1:, 2], rtol=1e-5)


def test_followed_windows_show_steady_motion_as_a_steady_offset(specs):
    sampling = replace(PRESETS["quick"].int_transt.sampling, window_noise=0, shift=0, scale_jitter=0)
    samples = Samples(open_sources(specs[:1], None, "train", None), sampling, tiny_training.ARCHITECTURE, seed=0)
    for sample in (samples[index] for index in range(8)):
        offset = sample.boxes[:, 0] - 0.5
        np.testing.assert_allclose(offset, offset[0].item(), atol=1e-6)
        np.testing.assert_allclose(sample.windows[1:, 0] - 0.5, offset[1:], atol=1e-6)
        assert abs(offset[0]) >= 2 / 64


@pytest.mark.parametrize("seed", range(10))
def test_a_bent_and_turned_cut_out_fills_its_box(specs, seed):
    [still, *_] = open_sources(specs[1:], None, "train", None).stills[0]
    actor = Stage(np.random.default_rng(seed), [still], 2)._actor(
        cut_out_still(still), np.zeros((3, 2)), 256, agility=1
    )
    actor, window = replace(actor, tints=np.tile(np.eye(3, 4) * 2, (3, 1, 1))), Window(np.zeros(2), 900)
    for frame in range(3):
        canvas = np.zeros((300, 300, 3), np.uint8)
        actor.draw(canvas, window, frame)
        np.testing.assert_allclose(white_box(canvas), window.crop_box(actor.box(frame)), atol=0.02)


def test_twins_cross_the_target(specs):
    stills = open_sources(specs[1:], None, "train", None).stills[0]
    nearest = []
    for seed in range(30):
        shot = Stage(np.random.default_rng(seed), stills, 8).with_twins(stills[0])
        first, second = shot.actors[:2]
        assert first.sprite is second.sprite
        nearest.append(np.linalg.norm(first.centres - second.centres, axis=1).min() / 256)
    assert np.median(nearest) < 0.2


@pytest.mark.parametrize("recipe", PRESETS["compact"])
def test_a_sample_depends_on_its_seed_and_number_alone(specs, recipe):
    def samples(seed):
        return Samples(open_sources(specs, None, "train", None), recipe.sampling, tiny_training.ARCHITECTURE, seed)

    forwards, backwards = samples(0), samples(0)
    in_reverse = [backwards[index] for index in reversed(range(20))]
    for index, other in enumerate(reversed(in_reverse)):
        assert all(map(torch.equal, forwards[index], other))
        assert other.boxes.isfinite().all() and (other.boxes[:, 2:] > 0).all()
    assert not torch.equal(samples(1)[0].search, forwards[0].search)


def test_the_papers_frames_are_visible_near_the_template_and_lead_away_from_it():
    visible = np.flatnonzero(np.arange(400) % 7)
    for seed in range(50):
        template, *search = _choose_frames(np.random.default_rng(seed), visible, PRESETS["paper"].int_transt.sampling)
        distances = np.abs(np.array(search) - template)
        assert len(search) == 8 and set(search) <= set(visible)
        assert distances.max() <= 48 and (np.diff(distances) >= 0).all()


def test_held_out_videos_take_all_their_objects_with_them(tmp_path):
    root = tiny_training.videos(tmp_path, count=7)
    for folder in root.iterdir():
        (folder / "groundtruth.2.txt").write_bytes((folder / "groundtruth.txt").read_bytes())
    sources = open_sources([f"folder={root}"], None, "train", None)
    trained = {sequence.video for video in sources.videos[0] for sequence in video}
    assert len(trained) == 6 and len(sources.validation) == 1 and sources.validation[0].video not in trained


def test_a_video_file_is_decoded_once_for_all_loaders(tmp_path, monkeypatch):
    video = VideoFrames(layouts.write_video(tmp_path / "video.mp4", layouts.moving_square(12).frames))
    first = UnpackedFrames(video, tmp_path / "store")
    second = pickle.loads(pickle.dumps(first))
    expected = cv2.imdecode(cv2.imencode(".jpg", video[7], [cv2.IMWRITE_JPEG_QUALITY, 95])[1], cv2.IMREAD_COLOR)
    assert len(first) == 12
    monkeypatch.setattr(VideoFrames, "__iter__", None)
    np.testing.assert_array_equal(second[7], expected)


def test_a_damaged_video_is_passed_over_but_not_a_whole_dataset(tmp_path, caplog):
    [videos] = open_sources([f"folder={tiny_training.videos(tmp_path)}"], None, "train", None).videos
    (tmp_path / videos[0][0].name / "24.png").unlink()
    random, sampling = np.random.default_rng(0), PRESETS["paper"].transt.sampling
    for _ in range(20):
        video_frames(random, videos, sampling)
    assert caplog.text.count("23 frames but 24 boxes") == 1
    with pytest.raises(InputError, match="23 frames but 24 boxes"):
        video_frames(random, videos[:1], sampling)


def test_the_papers_circuits_need_19_visible_frames(tmp_path):
    clip = layouts.moving_square(24)
    clip.boxes[18:] = 0
    [videos] = open_sources([f"folder={layouts.folder(tmp_path, {'a': clip})}"], None, "train", None).videos
    video_frames(np.random.default_rng(0), videos, PRESETS["paper"].transt.sampling)
    with pytest.raises(InputError, match="too short"):
        video_frames(np.random.default_rng(0), videos, PRESETS["paper"].int_transt.sampling)


def test_samples_reach_loaders_that_are_not_forked(specs):
    sources = open_sources([*specs, "crossing"], None, "train", None)
    samples = Samples(sources, PRESETS["compact"].transt.sampling, tiny_training.ARCHITECTURE, seed=0)
    assert all(map(torch.equal, samples[0], pickle.loads(pickle.dumps(samples))[0]))


def test_wandering_windows_do_not_give_the_true_box_away(specs):
    sampling = replace(PRESETS["compact"].int_transt.sampling, wander=True)
    samples = Samples(open_sources(specs[:1], None, "train", None), sampling, tiny_training.ARCHITECTURE, seed=0)
    boxes = np.stack([samples[index].boxes for index in range(60)])
    scales, heights = np.log(boxes[..., 2]), boxes[..., 1]
    assert abs(np.corrcoef(scales[:, :-1].ravel(), scales[:, 1:].ravel())[0, 1]) < 0.2
    assert np.abs(heights[:, -1] - heights[:, 0]).mean() > 1.8 * np.abs(np.diff(heights)).mean()
