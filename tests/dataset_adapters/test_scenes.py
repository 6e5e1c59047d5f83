import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from evaltrack import open_dataset
from evaltrack.dataset_adapters.attributes import LASOT_ATTRIBUTES
from evaltrack.dataset_adapters.scenes import render, truth
from evaltrack.dataset_adapters.scenes.geometry import arrange
from evaltrack.dataset_adapters.scenes.render import SceneFrames
from evaltrack.dataset_adapters.scenes.scene import Scene


def target_pixels(scene, index, monkeypatch):
    """Measured from pictures alone: where the frame changes when the target goes from black to white."""
    frames = []
    for shade in (0, 2000):
        with monkeypatch.context() as patch:
            white = {"target": shade}.get
            patch.setattr(render, "_own_skin", lambda seed, look, white=white: np.full((96, 288, 3), white(look, 0)))
            frames.append(render._Painter(scene).frame(index).astype(int))
    return (frames[1] - frames[0]).min(axis=2) > 127


@pytest.mark.parametrize(
    "dials",
    [{}, {"deformation": 1}, {"rotation": 130, "aspect_change": 2}, {"scale_change": 0.5, "camera": 25, "speed": 9}],
)
def test_boxes_are_those_of_the_painted_target(dials, monkeypatch):
    for seed, index in enumerate((0, 17, 30)):
        scene = Scene(seed, **dials)
        rows, columns = np.nonzero(target_pixels(scene, index, monkeypatch))
        x, y, w, h = truth.labels(scene).boxes[index]
        painted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose([x, y, x + w, y + h], painted, atol=1.3)


@pytest.mark.parametrize("share", [0.3, 0.7, 1.0])
def test_an_occluder_hides_the_share_asked_for(share, monkeypatch):
    scene = Scene(5, occlusion=share, occlusion_frames=8)
    whole, left = (target_pixels(each, 25, monkeypatch).sum() for each in (Scene(5), scene))
    hidden = truth.measure(scene).hidden
    assert 1 - left / whole == pytest.approx(share, abs=0.04)
    assert hidden[21:29] == pytest.approx(share, abs=0.04)
    assert hidden[0] == hidden[-1] == 0
    assert truth.labels(scene).occluded[25] == (share == 1)


def test_a_target_that_leaves_is_absent_exactly_while_nothing_of_it_shows(monkeypatch):
    scene = Scene(2, out_of_view_frames=5)
    gone = np.flatnonzero(truth.labels(scene).out_of_view)
    assert len(gone) >= 5
    seen = [target_pixels(scene, index, monkeypatch).sum() for index in (gone[0] - 1, gone[0], gone[-1], gone[-1] + 1)]
    assert min(seen[0], seen[3]) > 10 >= max(seen[1], seen[2])


@pytest.mark.parametrize(
    "dial",
    [{"lighting": 0.5}, {"distractors": 3}, {"crossings": 2}, {"occlusion": 0.5}, {"blur": 1}, {"viewpoint": 90}],
)
def test_these_dials_change_the_picture_and_leave_the_boxes(dial):
    plain, harder = Scene(3), replace(Scene(3), **dial)
    np.testing.assert_array_equal(truth.labels(plain).boxes, truth.labels(harder).boxes)
    changed = (SceneFrames(plain)[24] != SceneFrames(harder)[24]).any(axis=2).mean()
    assert changed > 0.9 if "lighting" in dial else 0.001 < changed < 0.1


def test_any_frame_can_be_had_alone_and_in_another_process():
    sequence = open_dataset("demo", sequences="ambush").sequences[0]
    in_order = list(sequence.frames)
    copy = pickle.loads(pickle.dumps(sequence))
    for index in (40, 3, -1):
        np.testing.assert_array_equal(copy.frames[index], in_order[index])
    assert len(copy.labels.boxes) == len(in_order)


@pytest.mark.parametrize("split", ["test", "val"])
def test_demo_has_every_attribute_twice_and_starts_with_a_clear_view(split):
    dataset = open_dataset("demo", split=split)
    counts = Counter(flag for flags in dataset.attributes.values() for flag in flags)
    assert min(counts[flag] for flag in LASOT_ATTRIBUTES) >= 2
    assert dataset.attributes["plain"] == set()
    for sequence in dataset.sequences:
        first = truth.measure(sequence.frames.scene)
        assert first.hidden[0] == first.outside[0] == 0


def test_no_two_splits_share_a_scene():
    datasets = [open_dataset(name, split=split) for name in ("demo", "crossing") for split in ("test", "val", "train")]
    seeds = [sequence.frames.scene.seed for dataset in datasets for sequence in dataset.sequences]
    assert len(set(seeds)) == len(seeds) == 2 * (16 + 60 + 1000)


def test_twins_meet_the_target_in_front_and_behind_and_only_motion_tells_them_apart():
    sides = Counter()
    for sequence in open_dataset("crossing").sequences:
        scene = sequence.frames.scene
        geometry = arrange(scene)
        target, twins = geometry.target, geometry.behind + geometry.in_front
        sides.update(front=len(geometry.in_front), behind=len(geometry.behind))
        assert len(twins) in (2, 3)
        for twin in twins:
            assert twin.look == target.look and (twin.outline == target.outline).all()
            distance = np.linalg.norm(twin.centres - target.centres, axis=1) / scene.size
            assert distance.min() < 0.1 and distance[0] > 1.2 and distance[-1] > 1.2
            ours, theirs = (np.gradient(body.centres, axis=0)[distance.argmin()] for body in (target, twin))
            assert 0.8 < np.linalg.norm(theirs) / np.linalg.norm(ours) < 1.2
            assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) < np.cos(np.radians(25))
    assert 0.35 < sides["front"] / sides.total() < 0.65
