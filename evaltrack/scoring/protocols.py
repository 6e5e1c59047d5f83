"""Each toolkit's scoring rules, as data. docs/scoring.md sets them side by side."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.scenes.dials import SCORED_FRAMES
from evaltrack.dataset_adapters.sequence import Dataset

TOOLKITS = ("official", "pytracking", "ostrack", "pysot", "got10k")

Thresholds = tuple[float, ...]


@dataclass(frozen=True)
class Metric:
    """A number read off a curve: its value at one threshold, the mean of its points, or the area under it."""

    key: str
    label: str
    curve: str
    reading: float | Literal["mean", "trapezoid"]

    def point_weights(self, thresholds: Thresholds) -> NDArray[np.float64]:
        weights = np.ones(len(thresholds))
        if self.reading == "trapezoid":
            weights[[0, -1]] = 0.5
        elif self.reading != "mean":
            weights = np.isclose(thresholds, self.reading).astype(np.float64)
        return weights / weights.sum()


def _steps(step: float, count: int) -> Thresholds:
    return tuple(k * step for k in range(count))


# Integer boxes often overlap by exactly 0.65 or 0.75, so the last bit of a threshold shows in the score.
NUMPY_OVERLAPS = _steps(0.05, 21)
MATLAB_OVERLAPS = tuple(k * 0.05 if k <= 10 else 1 - (20 - k) * 0.05 for k in range(21))
TORCH_OVERLAPS = tuple({13: 0.6500000000000001, 15: 0.7500000000000001}.get(k, k * 0.05) for k in range(21))
PIXEL_ERRORS = _steps(1.0, 51)

AUC = Metric("auc", "AUC", "success", "mean")
NORM_PRECISION = Metric("norm_precision", "P_norm", "norm_precision", 0.2)
PRECISION = Metric("precision", "P", "precision", 20)
AO = Metric("ao", "AO", "mean_overlap", "mean")


@dataclass(frozen=True)
class Protocol:
    """The defaults are the rules of LaSOT's MATLAB toolkit."""

    name: str = "official"
    title: str = "LaSOT's official toolkit"

    # Which result files are accepted
    cut_long_results: bool | tuple[str, ...] = True  # or only for the sequences named
    cut_truth_to_short_results: bool = False
    refuse_nan_and_negative: bool = False

    # What happens to the boxes before they are measured
    repair: Literal["none", "no_area", "no_area_or_all_nan", "zero_size"] = "no_area"  # rows that copy the one before
    first_frame: Literal["truth", "own", "dropped"] = "truth"
    round_boxes: bool = False
    clamp_to_image: bool = False
    last_frames: int | None = None  # only so many count, at the end of each sequence

    # Frames without a usable annotation
    absent: Literal["miss", "invalid", "scored", "dropped_if_covered"] = "miss"
    valid_truth: Literal["positive", "positive_size", "any"] = "positive"
    precision_hits: Literal["invalid", "invalid_normalized_only", "centre_not_positive"] = "invalid"

    # Measures
    overlap: Literal["inclusive", "continuous", "continuous_epsilon"] = "inclusive"
    centre_offset: int = -1
    normalize: Literal["centres", "centres_epsilon", "difference", "squares"] = "centres"
    overlap_thresholds: Thresholds = MATLAB_OVERLAPS
    overlap_ties_pass: bool = False
    error_thresholds: Thresholds = PIXEL_ERRORS
    norm_error_thresholds: Thresholds = tuple(k / 100 for k in range(51))

    # From curves to scores
    average: Literal["nonzero_sequences", "sequences", "frames"] = "nonzero_sequences"
    metrics: tuple[Metric, ...] = (AUC, NORM_PRECISION, PRECISION)  # the first one ranks
    extras: tuple[Metric, ...] = ()  # printed by the toolkit, but no part of the usual table

    @property
    def plotted_curves(self) -> list[str]:
        used = {metric.curve for metric in self.metrics}
        return [curve for curve in ("success", "norm_precision", "precision") if curve in used]

    def thresholds(self, curve: str) -> Thresholds:
        """The points of a curve. A plain average, such as the mean overlap, is a curve of one point."""
        return {
            "success": self.overlap_thresholds,
            "precision": self.error_thresholds,
            "norm_precision": self.norm_error_thresholds,
        }.get(curve, (0.0,))


LASOT = Protocol()
OWN_VIDEOS = replace(LASOT, title="LaSOT's rules, with boxes on the image's edge valid", valid_truth="positive_size")
PROBE = replace(
    OWN_VIDEOS,
    title=f"LaSOT's measures, on each scene's last {SCORED_FRAMES} frames",
    last_frames=SCORED_FRAMES,
    average="sequences",
)
OTB = replace(LASOT, title="OTB's MATLAB benchmark", repair="no_area_or_all_nan", metrics=(AUC, PRECISION))
PYTRACKING = Protocol(
    name="pytracking",
    title="pytracking",
    refuse_nan_and_negative=True,
    repair="zero_size",
    absent="invalid",
    precision_hits="invalid_normalized_only",
    overlap_thresholds=TORCH_OVERLAPS,
    average="sequences",
    extras=(Metric("op50", "OP50", "success", 0.5), Metric("op75", "OP75", "success", 0.75)),
)
OSTRACK = replace(PYTRACKING, name="ostrack", title="OSTrack's copy of pytracking", valid_truth="positive_size")
PYSOT = Protocol(
    name="pysot",
    title="pysot",
    cut_long_results=("monkey-17",),
    repair="none",
    first_frame="own",
    valid_truth="positive_size",
    precision_hits="centre_not_positive",
    overlap="continuous",
    normalize="centres_epsilon",
    overlap_thresholds=NUMPY_OVERLAPS,
    average="sequences",
)
GOT10K_ONE_PASS = Protocol(
    name="got10k",
    title="the got10k toolkit",
    cut_truth_to_short_results=True,
    repair="none",
    absent="scored",
    valid_truth="any",
    overlap="continuous_epsilon",
    normalize="difference",
    overlap_thresholds=NUMPY_OVERLAPS,
    norm_error_thresholds=_steps(0.01, 51),
    average="sequences",
    metrics=(AUC, replace(NORM_PRECISION, reading="mean"), PRECISION),
    extras=(Metric("norm_precision_at_020", "P_norm at 0.20", "norm_precision", 0.2),),
)
GOT10K = Protocol(
    title="GOT-10k's toolkit",
    cut_long_results=False,
    repair="none",
    first_frame="dropped",
    clamp_to_image=True,
    absent="dropped_if_covered",
    valid_truth="any",
    overlap="continuous_epsilon",
    overlap_thresholds=_steps(0.01, 101),
    average="frames",
    metrics=(AO, Metric("sr50", "SR0.5", "success", 0.5), Metric("sr75", "SR0.75", "success", 0.75)),
)
TRACKINGNET = Protocol(
    title="TrackingNet's devkit",
    repair="none",
    round_boxes=True,
    absent="scored",
    valid_truth="any",
    centre_offset=1,
    normalize="squares",
    overlap_thresholds=NUMPY_OVERLAPS,
    overlap_ties_pass=True,
    error_thresholds=_steps(2.5, 21),
    norm_error_thresholds=_steps(0.025, 21),
    average="sequences",
    metrics=tuple(replace(metric, reading="trapezoid") for metric in LASOT.metrics),
    extras=(Metric("coverage", "Coverage", "coverage", "mean"),),
)

_OFFICIAL = {"lasot": LASOT, "otb": OTB, "got10k": GOT10K, "trackingnet": TRACKINGNET, "probe": PROBE}


def find_protocol(name: str, dataset: Dataset) -> Protocol:
    """The rules by which the toolkit `name` scores `dataset`."""
    # pytracking excuses absent frames from P_norm by the dataset's name, which LaSOT's extension does not share.
    is_lasot = dataset.name == "lasot" and not dataset.split.startswith("ext")
    known = {
        "official": _OFFICIAL.get(dataset.name, OWN_VIDEOS),
        "pytracking": replace(PYTRACKING, absent="miss") if is_lasot else PYTRACKING,
        "ostrack": replace(OSTRACK, absent="miss") if is_lasot else OSTRACK,
        "pysot": PYSOT,
        "got10k": replace(GOT10K, name="got10k") if dataset.name == "got10k" else GOT10K_ONE_PASS,
        "trackingnet": replace(TRACKINGNET, name="trackingnet"),
    }
    if name.lower() not in known:
        raise InputError(f"There is no protocol {name!r}. Choose from: {', '.join(known)}, all.")
    return known[name.lower()]
