import numpy as np
import pytest
from layouts import moving_square, rows, write, write_frames, write_video
from scoring_cases import dataset_of, got10k_cases, lasot_edge, save_results, toolkit_results

import evaltrack
from evaltrack.analysis.failures import PARTS
from evaltrack.analysis.filmstrips import filmstrip
from evaltrack.dataset_adapters.sequence import Labels

BOX = [100.0, 100, 40, 40]
FAR = [400.0, 400, 40, 40]


def analyse(tmp_path, truth, boxes, **options):
    truth = truth if isinstance(truth, Labels) else np.array(truth)
    return evaltrack.score(save_results(tmp_path, {"clip": boxes}), dataset_of({"clip": truth}, **options))


def test_each_kind_of_error_goes_to_its_part(tmp_path):
    shifted, narrow = [110, 100, 40, 40], [110, 100, 20, 40]  # overlaps of 0.6 and 0.5 pass 12 and 10 thresholds
    labels = Labels(np.array([BOX] * 5), absent=np.arange(5) == 4)
    parts = analyse(tmp_path, labels, [BOX, shifted, narrow, FAR, BOX]).lost_score.iloc[0]
    expected = {"position": 8, "size": 10, "lost": 20, "absent": 21, "ceiling": 4}
    assert {part: parts[part] * 21 * 5 for part in PARTS} == pytest.approx(expected)


@pytest.mark.parametrize("protocol", ["official", "pysot", "got10k", "trackingnet"])
def test_parts_add_up_on_edge_cases(protocol):
    given = toolkit_results(lasot_edge(), "clean", "nan", "negative", "zeros")
    table = evaltrack.score(given, "lasot", root=lasot_edge(), protocol=protocol).lost_score
    assert table[["score", *PARTS]].sum(axis=1).tolist() == pytest.approx([1] * 4, abs=1e-12)
    assert (table[list(PARTS)] >= -1e-12).all(axis=None)


def test_parts_add_up_when_frames_and_runs_are_pooled():
    table = evaltrack.score(got10k_cases() / "results/GOT-10k/uneven", "got10k-val", root=got10k_cases()).lost_score
    assert table[["score", *PARTS]].sum(axis=1)[0] == pytest.approx(1, abs=1e-12)


def losses(outcome):
    columns = ["start", "frames", "kind", "preceded_by", "recovered_after"]
    return outcome.losses[columns].fillna(-1).to_numpy().tolist()


def test_a_jump_with_recovery_a_blip_and_a_drift(tmp_path):
    drift = [[100 + 2 * step, 100, 40, 40] for step in range(30)]  # overlap falls below 0.1 at 34 pixels
    boxes = [BOX] * 10 + [FAR] * 8 + [BOX] * 10 + [FAR] * 2 + [BOX] * 10 + drift
    assert losses(analyse(tmp_path, [BOX] * 70, boxes)) == [[11, 8, "jump", "", 8], [58, 13, "drift", "", -1]]


@pytest.mark.parametrize(
    ("flags", "attributes", "event"),
    [
        ("occluded", set(), "occlusion"),
        ("out_of_view", set(), "out_of_view"),
        (None, {"OV"}, "out_of_view"),
        (None, {"OV", "FOC"}, "absence"),
    ],
)
def test_a_loss_begins_when_the_target_is_back(tmp_path, flags, attributes, event):
    away = (np.arange(60) >= 10) & (np.arange(60) < 40)
    labels = Labels(np.array([BOX] * 60), away, **({flags: away} if flags else {}))
    outcome = analyse(tmp_path, labels, [BOX] * 12 + [FAR] * 48, attributes={"clip": frozenset(attributes)})
    assert losses(outcome) == [[41, 20, "jump", event, -1]]


@pytest.mark.parametrize(("later", "event"), [(FAR, "fast_motion"), ([115, 115, 10, 10], "size_change")])
def test_what_the_target_did_just_before(tmp_path, later, event):
    assert losses(analyse(tmp_path, [BOX] * 20 + [later] * 10, [BOX] * 30)) == [[21, 10, "jump", event, -1]]


@pytest.mark.parametrize("video", [False, True])
def test_footage_that_ends_early_has_no_filmstrip(tmp_path, video):
    home, frames = tmp_path / "data" / "clip", moving_square(3).frames
    write_video(home / "clip.mp4", frames) if video else write_frames(home, frames)
    write(home / "groundtruth.txt", rows([BOX] * 40))
    outcome = evaltrack.score(save_results(tmp_path / "a", {"clip": [BOX] * 20 + [FAR] * 20}), f"folder={home}")
    with pytest.raises(evaltrack.InputError, match="3 frames"):
        filmstrip(outcome.evaluations[0], 0, [0])
