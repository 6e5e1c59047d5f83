"""Each dial changes what it says and nothing else, as measured from the frames and the boxes."""

from functools import cache
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from evaltrack.dataset_adapters.scenes import render, truth
from evaltrack.dataset_adapters.scenes.dials import DIALS, SCORED_FRAMES
from evaltrack.dataset_adapters.scenes.probe import open_probe

SEED = 11


@cache
def frames(dial, level):
    return np.array(list(render.SceneFrames(DIALS[dial].scene(SEED, level))))


def labels(dial, level, seed=SEED):
    return truth.labels(DIALS[dial].scene(seed, level))


@cache
def opacity(dial, level, look):
    """An object's part in each pixel: it alone is painted white, in a scene that is otherwise black."""

    def skin(self, own):
        return np.full((96, 288, 3), 2000.0 * (own == look))

    with (
        patch.object(render._Painter, "_skin", skin),
        patch.object(render, "_ground", lambda seed: np.zeros((384, 544, 3), np.uint8)),
    ):
        return np.array([frame[..., 0] for frame in render.SceneFrames(DIALS[dial].scene(SEED, level))])


def showing(dial, level, look="target"):
    return opacity(dial, level, look) > 127


def touched(dial, level, look="target"):
    return opacity(dial, level, look) > 0


def area(masks):
    return np.count_nonzero(masks, axis=(1, 2))


def centroids(masks):
    return np.array([np.argwhere(mask).mean(axis=0)[::-1] for mask in masks])


def same_outside(first, second, masks):
    return not ((cv2.absdiff(first.reshape(-1, 3), second.reshape(-1, 3)) > 1) & ~masks.reshape(-1, 1)).any()


@pytest.fixture(autouse=True)
def forget_frames():
    yield
    frames.cache_clear()
    opacity.cache_clear()


@pytest.mark.parametrize("dial", DIALS.values(), ids=DIALS)
def test_every_level_starts_and_is_scored_with_the_target_in_full_view(dial):
    for seed in range(12):
        for level in {*dial.levels, *dial.limits}:
            measured = truth.measure(dial.scene(seed, level))
            assert not (measured.hidden + measured.outside)[[0, *range(-SCORED_FRAMES, 0)]].any()
            assert measured.hidden.any() == (dial.name.startswith("occlusion") and level > 0)
            assert measured.outside.any() == (dial.name == "out_of_view" and level > 0)


@pytest.mark.parametrize("dial", ["distractors", "likeness", "occlusion", "occlusion_time", "lighting"])
def test_these_dials_leave_the_boxes_alone(dial):
    first, *others = (labels(dial, level).boxes for level in DIALS[dial].levels)
    assert all((boxes == first).all() for boxes in others)


@pytest.mark.parametrize(("dial", "level"), [("deformation", 4), ("speed", 90), ("out_of_view", 8)])
def test_boxes_are_those_of_the_painted_target_where_they_do_change(dial, level):
    for mask, (x, y, w, h) in zip(showing(dial, level), labels(dial, level).boxes, strict=True):
        if mask.sum() > 200:  # the tip of a rounded sliver is too faint to measure
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            painted = np.array([left, top, left + width, top + height])
            cut = x <= 0 or y <= 0 or x + w >= 480 or y + h >= 320
            assert (painted[:2] > [x - 1.5, y - 1.5]).all() and (painted[2:] < [x + w + 1.5, y + h + 1.5]).all()
            assert cut or painted == pytest.approx([x, y, x + w, y + h], abs=2)


def test_a_distractor_more_adds_one_copy_and_changes_no_other_pixel():
    newcomer, target = showing("distractors", 2, "distractor 1"), showing("distractors", 2)
    assert area(newcomer)[0] == pytest.approx(area(target)[0], rel=0.03)
    assert area(newcomer).min() < 0.3 * area(target)[0], "it passes behind the target"
    assert same_outside(frames("distractors", 1), frames("distractors", 2), touched("distractors", 2, "distractor 1"))
    assert (showing("distractors", 8) == showing("distractors", 0)).all()
    assert same_outside(frames("distractors", 8), frames("distractors", 0), opacity("distractors", 0, "target") < 255)
    objects = (frames("distractors", 4)[0] != frames("distractors", 0)[0]).any(axis=2).sum()
    assert objects / area(target)[0] == pytest.approx(4, rel=0.15)


def test_likeness_brings_distractors_to_the_targets_look_and_does_not_move_them():
    def cut(level, look):
        [centre] = centroids(showing("likeness", 1, look)[:1])
        return cv2.getRectSubPix(frames("likeness", level)[0], (18, 18), centre).astype(float)

    last = "distractor 7"  # no other is painted over it
    gaps = [np.abs(cut(level, last) - cut(level, "target")).mean() for level in (0, 0.5, 1)]
    assert gaps[1] == pytest.approx(gaps[0] / 2, rel=0.25) and gaps[2] < 0.15 * gaps[0]
    assert (showing("likeness", 0) == showing("likeness", 1)).all()
    places = [centroids(showing("likeness", level, last)[:1]) for level in (0, 1)]
    assert places[0] == pytest.approx(places[1], abs=2)


def test_deformation_changes_the_shape_and_keeps_the_area_the_path_and_the_ground():
    rigid, likeness = showing("deformation", 0), []
    for level in DIALS["deformation"].levels[1:]:
        bent = showing("deformation", level)
        assert area(bent) == pytest.approx(area(rigid), rel=0.03)
        assert centroids(bent) == pytest.approx(centroids(rigid), abs=1)
        likeness.append((area(bent & rigid) / area(bent | rigid)).mean())
    assert 0.9 > likeness[0] > likeness[1] > likeness[2]
    either = touched("deformation", 0) | touched("deformation", 2)
    assert same_outside(frames("deformation", 0), frames("deformation", 2), either)


def test_speed_is_the_step_between_frames_along_one_route():
    for level in DIALS["speed"].levels:
        boxes = np.array([labels("speed", level, seed).boxes for seed in range(12)])
        steps = np.linalg.norm(np.diff(boxes[..., :2], axis=1), axis=2)
        assert steps.max() < level + 0.01 and np.median(steps) > 0.9 * level
        assert boxes[..., 2:] == pytest.approx(np.broadcast_to(boxes[:, :1, 2:], boxes[..., 2:].shape))
    assert np.abs(frames("speed", 40)[:14].astype(int) - frames("speed", 20)[::2]).max() <= 1


@pytest.mark.parametrize("share", DIALS["occlusion"].levels[1:])
def test_occlusion_hides_its_share_for_ten_frames_and_changes_no_other_pixel(share):
    hidden = 1 - area(showing("occlusion", share)) / area(showing("occlusion", 0))
    assert hidden[4:14] == pytest.approx(share, abs=0.03)
    assert hidden == pytest.approx(truth.measure(DIALS["occlusion"].scene(SEED, share)).hidden, abs=0.04)
    assert same_outside(frames("occlusion", 0), frames("occlusion", share), touched("occlusion", share, "occluder"))


@pytest.mark.parametrize(("dial", "flags"), [("occlusion_time", "occluded"), ("out_of_view", "out_of_view")])
def test_the_target_is_gone_for_just_so_many_frames(dial, flags):
    for level in DIALS[dial].levels:
        assert [getattr(labels(dial, level, seed), flags).sum() for seed in range(25)] == [level] * 25
        assert ((area(showing(dial, level)) == 0) == labels(dial, level).absent).all()


def test_a_longer_occlusion_begins_earlier_and_ends_alike():
    brief, long = frames("occlusion_time", 4), frames("occlusion_time", 36)
    assert (brief[-18:] == long[-18:]).all() and (brief[20] == frames("occlusion_time", 0)[20]).all()


def test_lighting_scales_every_pixel_alike():
    bright = frames("lighting", 0)
    for stops in DIALS["lighting"].levels[1:]:
        dark = frames("lighting", stops)
        assert (dark[0] == bright[0]).all()
        assert np.abs(dark[[14, -1]] - bright[[14, -1]] / 2**stops).max() <= 0.5
        assert (np.diff(dark[:14:3].mean(axis=(1, 2, 3))) < 0).all()


def test_leaving_the_view_shifts_the_path_and_changes_no_speed():
    for seed in range(12):
        inside = labels("out_of_view", 0, seed).boxes
        steps = np.linalg.norm(np.diff(inside[:, :2], axis=0), axis=1)
        assert np.delete(steps, steps.argmin()) == pytest.approx(6)  # but for the turn
        for level in DIALS["out_of_view"].levels[1:]:
            boxes = labels("out_of_view", level, seed).boxes
            shifts = (boxes - inside)[np.isclose(boxes[:, 2:], inside[:, 2:]).all(axis=1)]
            assert len(shifts) > SCORED_FRAMES and np.ptp(shifts, axis=0).max() < 1e-9
    either = touched("out_of_view", 0) | touched("out_of_view", 8)
    assert same_outside(frames("out_of_view", 0), frames("out_of_view", 8), either)


def test_a_name_stands_for_one_scene_whatever_else_is_chosen():
    whole, part = open_probe(scenes=3), open_probe(["speed=40,6,33", "likeness"], scenes=2)
    assert {name for name, scene in part.scenes.items() if whole.scenes.get(name) != scene} == {
        "scene1-speed33",
        "scene2-speed33",
    }
    assert len(set(whole.scenes.values())) == len(whole.sequences) == 3 * 29
    for dial in DIALS.values():
        for level in dial.levels:
            scene = whole.scenes[dial.sequence(1, level)]
            assert scene == dial.scene(whole.scenes["scene2-easy"].seed, level)
    assert set(open_probe(scenes=3, seed=1).scenes.values()).isdisjoint(whole.scenes.values())
