"""Why toolkits disagree: change the rules one at a time, from the official ones to theirs, and see what each moves."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evaltrack.dataset_adapters.sequence import Sequence
from evaltrack.scoring.engine import Scores, score_variants
from evaltrack.scoring.protocols import Protocol
from evaltrack.scoring.results import TrackerResults

ROUNDING = 1e-12  # smaller changes come from the order of a sum


@dataclass(frozen=True)
class Gap:
    """What one rule adds to one tracker's scores. A protocol's gaps add up to its distance from the official one."""

    tracker: str
    rule: str
    changes: dict[str, float]  # by metric


_WORDS = {
    "repair": {
        "none": "rows with NaN or no area are scored as they stand",
        "zero_size": "only rows of zero size repeat the box before",
        "no_area": "rows with NaN or no area repeat the box before",
        "no_area_or_all_nan": "rows of NaN or with no area repeat the box before",
    },
    "first_frame": {
        "truth": "the first row is replaced by the ground truth",
        "own": "the first row is the tracker's own, not the ground truth",
        "dropped": "the first frame is left out",
    },
    "absent": {
        "miss": "absent frames are misses",
        "invalid": "absent frames count as invalid annotations",
        "scored": "absent frames are scored like any other",
        "dropped_if_covered": "fully covered frames are left out",
    },
    "valid_truth": {
        "positive": "annotations with x or y at or below 0 are invalid",
        "positive_size": "annotations with x or y at or below 0 are valid",
        "any": "invalid annotations are scored as they stand",
    },
    "precision_hits": {
        "invalid": "invalid annotations are hits for both precisions",
        "invalid_normalized_only": "invalid annotations are misses for P",
        "centre_not_positive": "only annotations whose centre is at or below 0 are automatic hits",
    },
    "average": {
        "nonzero_sequences": "sequences whose curve is all zero are left out",
        "sequences": "sequences whose curve is all zero stay in the average",
        "frames": "frames are pooled across sequences",
    },
}


def _by_value(field: str) -> tuple[tuple[str, ...], Callable[[Protocol], str]]:
    return (field,), lambda protocol: _WORDS[field][getattr(protocol, field)]


def _describe_readings(protocol: Protocol) -> str:
    readings = {metric.key: metric.reading for metric in protocol.metrics}
    return "P_norm is the mean of its curve" if readings.get("norm_precision") == "mean" else "P and P_norm are points"


# The fields of Protocol that make up each rule, and its description
_RULES: list[tuple[tuple[str, ...], Callable[[Protocol], str]]] = [
    _by_value("repair"),
    _by_value("first_frame"),
    (("last_frames",), lambda _: "every frame counts, not only the last ones"),
    (("round_boxes", "clamp_to_image"), lambda _: "boxes are neither rounded nor clamped"),
    _by_value("valid_truth"),
    _by_value("precision_hits"),
    _by_value("absent"),  # after those two, or absent frames with an empty box would turn into hits on the way
    (("overlap",), lambda _: "overlap is computed in another order, which rounds ties differently"),
    (("centre_offset", "normalize"), lambda _: "centre errors are normalized by another formula"),
    (("overlap_ties_pass",), lambda _: "an overlap equal to a threshold fails it"),
    (("overlap_thresholds",), lambda _: "overlap thresholds differ in their last bit, which decides exact ties"),
    (("error_thresholds", "norm_error_thresholds"), lambda _: "error thresholds differ"),
    _by_value("average"),
    (("metrics",), lambda protocol: f"curves are read differently: {_describe_readings(protocol)}"),
]


def score_with_gaps(
    sequences: list[Sequence], trackers: list[TrackerResults], official: Protocol, protocol: Protocol
) -> tuple[list[Scores], list[Gap]]:
    """The scores under `protocol`, and the rules that set them apart from the official ones, if they are comparable."""
    steps, rules = [replace(official, extras=())], []
    if official.metrics[0].key == protocol.metrics[0].key:
        for fields, describe in _RULES:
            step = replace(steps[-1], **{field: getattr(protocol, field) for field in fields})
            if step != steps[-1]:
                steps.append(step)
                rules.append(describe(protocol))
    *chain, final = score_variants(sequences, trackers, protocol, [*steps, protocol])

    keys = [metric.key for metric in official.metrics]
    gaps = []
    for row, results in enumerate(trackers):
        scores = [{metric.key: step[row].overall(metric) for metric in step[row].protocol.metrics} for step in chain]
        changes = np.diff([[step[key] for key in keys] for step in scores], axis=0)
        for rule, change in zip(rules, changes, strict=True):
            if (np.abs(change) > ROUNDING).any():
                gaps.append(Gap(results.name, rule, dict(zip(keys, change.tolist(), strict=True))))
    return final, gaps
