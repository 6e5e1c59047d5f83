"""Every score equals what the toolkit itself gave for the same files."""

import numpy as np
import pytest
from got10k.utils.metrics import center_error, rect_iou
from scoring_cases import (
    DATA,
    EXPECTED,
    REAL_TRACKERS,
    dataset_of,
    got10k_cases,
    lasot_edge,
    noisy,
    real_lasot,
    save_results,
    toolkit_results,
    unpack,
    wandering,
)

import evaltrack
from evaltrack.core.errors import InputError
from evaltrack.scoring import protocols
from evaltrack.scoring.protocols import TOOLKITS

KEYS = ("auc", "norm_precision", "precision")


def close(expected):
    return pytest.approx(expected, abs=1e-9)


def check_tracker(outcome, row, expected):
    tracker = outcome.to_json()["trackers"][row]
    found = tracker["scores"] | tracker["extras"]
    wanted = {key: expected[key] for key in (*KEYS, "op50", "op75", "norm_precision_at_020") if key in expected}
    assert {key: found[key] for key in wanted} == close(wanted)
    if "attributes" in expected:
        scored = {key: own for key, own in tracker["attributes"].items() if own["auc"] is not None}
        assert scored.keys() == expected["attributes"].keys()
        for key, own in expected["attributes"].items():
            assert [scored[key][name] for name in ("sequences", *KEYS)] == close(
                [own[name] for name in ("sequences", *KEYS)]
            )
    for curve in expected.get("curves", {}).keys() - {"success_octave"}:
        assert outcome.evaluations[0].trackers[row].mean_curve(curve) == close(expected["curves"][curve])
    if "sequences" in expected:
        table = outcome.sequences.query("tracker == @tracker['name']").set_index("sequence")
        for name, own in expected["sequences"].items():
            assert [table.at[name, key] for key in KEYS] == close([own[key] for key in KEYS])


def test_threshold_lists():
    lists = (protocols.MATLAB_OVERLAPS, protocols.NUMPY_OVERLAPS, protocols.TORCH_OVERLAPS)
    assert [list(own) for own in lists] == [
        EXPECTED["overlap_thresholds"][key] for key in ("matlab", "octave_numpy", "torch")
    ]


@pytest.mark.parametrize("protocol", TOOLKITS)
@pytest.mark.parametrize("case", EXPECTED["lasot_edge"])
def test_lasot_edge_cases(case, protocol):
    root, expected = lasot_edge(), EXPECTED["lasot_edge"][case][protocol]
    if "error" in expected:
        with pytest.raises(InputError, match=rf"{case}_tracking_result/\w+-1\.txt"):
            evaltrack.score(toolkit_results(root, case), "lasot", root=root, protocol=protocol)
    else:
        check_tracker(evaltrack.score(toolkit_results(root, case), "lasot", root=root, protocol=protocol), 0, expected)


@pytest.mark.parametrize("protocol", TOOLKITS)
def test_real_lasot(test_data, protocol):
    root = real_lasot(test_data)
    outcome = evaltrack.score(toolkit_results(root, *REAL_TRACKERS), "lasot", root=root, protocol=protocol)
    for row, name in enumerate(REAL_TRACKERS):
        check_tracker(outcome, row, EXPECTED["lasot"][name][protocol])


@pytest.mark.parametrize("protocol", EXPECTED["otb"]["SiamFC"])
def test_real_otb(test_data, protocol):
    root = unpack(test_data / "scoring" / "otb_cases.tar.xz") / "otb"
    outcome = evaltrack.score(
        [root / "results" / name for name in EXPECTED["otb"]], "otb", root=root, protocol=protocol
    )
    for row, expected in enumerate(EXPECTED["otb"].values()):
        check_tracker(outcome, row, expected[protocol])


def score_got10k(case):
    return evaltrack.score(got10k_cases() / "results" / "GOT-10k" / case, "got10k", root=got10k_cases(), split="val")


@pytest.mark.parametrize("case", ["single", "triple", "uneven", "nan"])
def test_got10k(case):
    outcome, expected = score_got10k(case), EXPECTED["got10k"][case]
    tracker = outcome.to_json()["trackers"][0]
    assert tracker["scores"] == close({key: expected[key] for key in ("ao", "sr50", "sr75")})
    assert tracker["fps"] == close(expected["speed_fps"])
    assert outcome.curves.value.tolist() == close(expected["success_curve"])
    assert outcome.sequences.sr50.tolist() == close([own["sr"] for own in expected["sequences"].values()])


def test_got10k_says_why_nan_leaves_no_ao(caplog):
    score_got10k("nan")
    assert "has no AO" in caplog.text


def test_got10k_refuses_a_short_file_and_needs_no_times():
    with pytest.raises(InputError, match=r"GOT-10k_Val_\d+_001.txt has \d+ rows"):
        score_got10k("short")
    tracker = score_got10k("notime").to_json()["trackers"][0]
    assert tracker["fps"] is None and 0.5 < tracker["scores"]["ao"] < 0.7


def check_trackingnet(outcome, expected):
    tracker = outcome.to_json()["trackers"][0]
    found = [*(tracker["scores"][key] for key in KEYS), tracker["extras"]["coverage"]]
    assert found == close([expected[key] / 100 for key in ("success", "norm_precision", "precision", "coverage")])


@pytest.mark.parametrize("case", ["edge_clean", "edge_nested", "edge_perfect", "edge_long", "edge_nan"])
def test_trackingnet(case):
    folder = DATA / "trackingnet"
    outcome = evaltrack.score(folder / f"{case}.zip", "trackingnet", root=folder / "edge_GT.zip")
    check_trackingnet(outcome, EXPECTED["trackingnet"][case])


@pytest.mark.parametrize(
    ("case", "why"), [("missing", "lacks results"), ("duplicate", "two results"), ("short", "rows")]
)
def test_trackingnet_refuses_what_its_server_scores_as_zeros(case, why):
    with pytest.raises(InputError, match=why) as refusal:
        evaltrack.score(DATA / f"trackingnet/edge_{case}.zip", "trackingnet", root=DATA / "trackingnet/edge_GT.zip")
    assert refusal.match(r"\w_[01]")


def test_trackingnet_rules_on_real_files(test_data):
    folder = unpack(test_data / "scoring" / "trackingnet_cases.tar.xz") / "trackingnet"
    with pytest.raises(InputError, match="a9jgDU5THOU_0"):  # the devkit's own example lacks this file
        evaltrack.score(folder / "dummy_subm.zip", "trackingnet", root=folder / "dummy_GT.zip")
    outcome = evaltrack.score(folder / "dummy_GT.zip", "trackingnet", root=folder / "dummy_GT.zip")
    check_trackingnet(outcome, EXPECTED["trackingnet"]["dummy_GT"])
    root = real_lasot(test_data)
    outcome = evaltrack.score(toolkit_results(root, "DiMP50"), "lasot", root=root, protocol="trackingnet")
    check_trackingnet(outcome, EXPECTED["lasot"]["DiMP50"]["trackingnet"])


@pytest.mark.parametrize("seed", range(5))
def test_random_boxes_score_as_in_the_installed_got10k(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truths = {name: boxes.round(seed % 2) for name, boxes in wandering(rng).items()}
    results = {name: boxes.round(seed % 2) for name, boxes in noisy(truths, rng, 12).items()}
    table = evaltrack.score(save_results(tmp_path, results), dataset_of(truths), protocol="got10k").sequences
    for row in table.itertuples():
        truth, boxes = truths[row.sequence], results[row.sequence]
        boxes[0] = truth[0]
        assert row.auc == close((rect_iou(boxes, truth)[:, None] > np.linspace(0, 1, 21)).mean())
        assert row.precision == close((center_error(boxes, truth) <= 20).mean())


def test_own_videos_may_touch_the_edge(tmp_path):
    truths = {"edge": [[0, 0, 10, 10]] * 4}
    folder = save_results(tmp_path, truths)
    assert evaltrack.score(folder, dataset_of(truths)).table.auc[0] == close(20 / 21)
    assert evaltrack.score(folder, dataset_of(truths, "lasot")).table.auc[0] == 0


@pytest.mark.parametrize("protocol", [*TOOLKITS, "trackingnet"])
@pytest.mark.parametrize("dataset", ["folder", "got10k"])
def test_nan_in_the_annotations_reaches_no_score(tmp_path, dataset, protocol):
    truths = wandering(np.random.default_rng(0))
    folder = save_results(tmp_path, truths)
    truths["clip-1"][5], truths["clip-2"][7, 0] = np.nan, np.nan
    scores = evaltrack.score(folder, dataset_of(truths, dataset), protocol=protocol).to_json()["trackers"][0]["scores"]
    assert all(0.9 < value <= 1 for value in scores.values())
