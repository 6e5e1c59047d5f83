"""Where a tracker's score goes, frame by frame, and each time that it loses the target."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evaltrack.analysis.groups import target_speed
from evaltrack.core.boxes import Flags
from evaltrack.dataset_adapters.sequence import Dataset, Labels
from evaltrack.scoring.engine import Oddities, Scores, fit_truth, read_runs, weighted_mean
from evaltrack.scoring.measures import Floats, Truth

LOST = 0.1  # overlap below this
HELD = 0.3  # overlap at or above this
MIN_FRAMES = 5  # visible frames in a row, for a loss or a recovery to count
JUMP_FRAMES = 3  # a jump goes from held to lost within this many visible frames
LOOK_BACK = 10  # frames that count as just before a loss
FAST = 0.2  # box diagonals in one frame
SIZE_CHANGE = 1.5  # ratio of the largest to the smallest width, or height, just before
MOSTLY_COVERED = 3  # GOT-10k's cover label for less than 45% visible

PARTS = {
    "absent": "target absent",
    "lost": "target lost",
    "position": "loose position",
    "size": "loose size",
    "ceiling": "metric's ceiling",
}
EVENTS = {
    "occlusion": "occlusion",
    "out_of_view": "out of view",
    "absence": "absence",
    "fast_motion": "fast motion",
    "size_change": "size change",
}


@dataclass(frozen=True)
class Loss:
    sequence: str
    run: int  # from 1
    start: int  # frame, from 1
    frames: int  # visible ones, until the recovery or the end
    kind: Literal["jump", "drift"]
    preceded_by: tuple[str, ...]  # keys of EVENTS
    recovered_after: int | None  # frames; None if it never did


@dataclass
class TrackerFailures:
    parts: dict[str, float] = field(default_factory=dict)  # they add up to one minus the score
    losses: list[Loss] = field(default_factory=list)
    overlaps: dict[str, NDArray[np.float16]] = field(default_factory=dict)  # first run, for plots; NaN where absent

    @np.errstate(invalid="ignore")
    def timeline(self, sequence: str, points: int) -> tuple[Floats, Floats]:
        """Frame numbers and overlaps, averaged down to at most `points`."""
        overlap = self.overlaps[sequence].astype(np.float64)
        seen = ~np.isnan(overlap)
        step = -(-len(overlap) // points)
        starts = np.arange(0, len(overlap), step)
        totals = np.add.reduceat(np.where(seen, overlap, 0), starts)
        return starts.astype(np.float64) + (step + 1) / 2, totals / np.add.reduceat(seen, starts, dtype=np.int64)


@dataclass(frozen=True)
class Failures:
    trackers: list[TrackerFailures]
    event_rates: dict[str, float]  # the share of all visible frames that each event precedes, to judge the losses by


def analyse_failures(dataset: Dataset, trackers: list[Scores]) -> Failures:
    protocol = trackers[0].protocol
    found = [TrackerFailures() for _ in trackers]
    shortfall = np.zeros((len(trackers), len(dataset.sequences), len(PARTS)))
    event_frames: dict[str, int] = {}
    visible_frames = 0
    for column, sequence in enumerate(dataset.sequences):
        whole_truth = Truth(sequence.labels, protocol)
        visible = sequence.labels.visible & ~whole_truth.unreachable
        events = recent_events(sequence.labels, dataset.attributes.get(sequence.name, frozenset()))
        visible_frames += int(visible.sum())
        for event, recent in events.items():
            event_frames[event] = event_frames.get(event, 0) + int((recent & visible).sum())

        for row, (scores, failures) in enumerate(zip(trackers, found, strict=True)):
            for run, boxes in read_runs(scores.results, sequence, protocol, Oddities()):
                truth = fit_truth(whole_truth, boxes)
                boxes, seen = truth.as_measured(boxes), visible[: len(boxes)]
                overlap = truth.overlap(boxes)
                shortfall[row, column] += split_shortfall(truth, boxes, overlap, seen)
                overlap = np.where(seen, np.fmax(overlap, 0), np.nan)
                failures.losses += find_losses(overlap, events, sequence.name, run + 1)
                failures.overlaps.setdefault(sequence.name, overlap.astype(np.float16))

    for scores, failures, totals in zip(trackers, found, shortfall, strict=True):
        shares = totals / np.maximum(scores.frames.sum(axis=0), 1)[:, None]
        _, weights = scores.by_sequence(protocol.metrics[0])
        failures.parts = dict(zip(PARTS, weighted_mean(shares, weights).tolist(), strict=True))
    rates = {event: event_frames[event] / max(visible_frames, 1) for event in EVENTS if event in event_frames}
    return Failures(found, rates)


@np.errstate(all="ignore")
def split_shortfall(truth: Truth, boxes: Floats, overlap: Floats, visible: Flags) -> list[float]:
    """What the counted frames lack of a full score, summed by PARTS.

    A loose box is mended in two steps, position and size. Each costs what its step gains, averaged over both orders.
    """
    protocol, metric = truth.protocol, truth.protocol.metrics[0]
    thresholds = np.array(protocol.overlap_thresholds)
    earned_by_rank = np.append(0, metric.point_weights(protocol.overlap_thresholds).cumsum())

    def earned(overlap: Floats) -> Floats:
        if metric.curve == "mean_overlap":
            return overlap.clip(0)
        return earned_by_rank[thresholds.searchsorted(overlap, "right" if protocol.overlap_ties_pass else "left")]

    overlap = np.fmax(overlap, -1)
    size = boxes[2:]
    surplus = (size - truth.size) / 2
    centred = truth.overlap(np.vstack([truth.boxes[:2] - surplus, size]))
    resized = truth.overlap(np.vstack([boxes[:2] + surplus, truth.size]))
    actual = earned(overlap)
    if_centred = earned(np.fmax(centred, overlap))
    best = np.maximum(earned(np.ones(1)), if_centred)  # success needs more than each threshold, the last of them 1

    position = ((if_centred - actual + best - earned(np.fmax(resized, 0))) / 2).clip(0, best - actual)

    present = truth.counted & visible
    lost, loose = present & (overlap < LOST), present & (overlap >= LOST)
    return [
        (1 - actual)[truth.counted & ~visible].sum(),
        (best - actual)[lost].sum(),
        position[loose].sum(),
        (best - actual - position)[loose].sum(),
        (1 - best)[present].sum(),
    ]


@np.errstate(all="ignore")
def recent_events(labels: Labels, attributes: frozenset[str]) -> dict[str, Flags]:
    """For each event that the labels can show, whether it happened in each frame or just before."""
    happening = {"fast_motion": target_speed(labels) > FAST}
    visible = labels.visible
    unexplained = ~visible
    occluded = labels.occluded if labels.cover is None else labels.cover <= MOSTLY_COVERED
    for event, flags in (("occlusion", occluded), ("out_of_view", labels.out_of_view)):
        if flags is not None:
            happening[event] = flags
            unexplained = unexplained & ~flags
    if unexplained.any():
        # LaSOT's toolkit has one flag for both, but a sequence with only one of the two attributes leaves no doubt.
        causes = attributes & {"FOC", "OV"}
        event = "absence" if len(causes) != 1 else "occlusion" if "FOC" in causes else "out_of_view"
        happening[event] = happening.get(event, unexplained) | unexplained

    recent = {event: _over_recent_frames(np.logical_or, flags) for event, flags in happening.items()}
    sides = np.where(visible, labels.boxes[:, 2:].T, np.nan)
    ratios = _over_recent_frames(np.fmax, sides) / _over_recent_frames(np.fmin, sides)
    recent["size_change"] = np.fmax(*ratios) > SIZE_CHANGE
    return recent


def _over_recent_frames(combine: np.ufunc, series: np.ndarray) -> np.ndarray:
    """Each frame, along the last axis, combined with the LOOK_BACK before it. Each pass doubles the span."""
    combined, span = series.copy(), 1
    while step := min(span, LOOK_BACK + 1 - span):
        combined[..., step:] = combine(combined[..., step:], combined[..., :-step])
        span += step
    return combined


def find_losses(overlap: Floats, events: dict[str, Flags], sequence: str, run: int) -> Iterator[Loss]:
    """`overlap` is NaN where the target is absent. Those frames neither begin a loss nor end one."""
    frames = np.flatnonzero(~np.isnan(overlap))
    seen = overlap[frames]
    recoveries = _starts_of_stretches(seen >= HELD)
    end = 0
    for start in _starts_of_stretches(seen < LOST):
        if start < end:
            continue
        following = recoveries.searchsorted(start)
        recovered = following < len(recoveries)
        end = recoveries[following] if recovered else len(seen)
        yield Loss(
            sequence,
            run,
            start=int(frames[start]) + 1,
            frames=int(end - start),
            kind="jump" if (seen[max(start - JUMP_FRAMES, 0) : start] >= HELD).any() else "drift",
            preceded_by=tuple(event for event in EVENTS if event in events and events[event][frames[start]]),
            recovered_after=int(frames[end] - frames[start]) if recovered else None,
        )


def _starts_of_stretches(flags: Flags) -> NDArray[np.intp]:
    """Where `flags` begins to hold for MIN_FRAMES, or until the end."""
    padded = np.concatenate([[False], flags, [False]])
    starts, ends = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).T
    return starts[(ends - starts >= MIN_FRAMES) | (ends == len(flags))]


@dataclass(frozen=True)
class LossSummary:
    per_run: float
    sequences: int  # with at least one loss
    jumps: float  # this and the following are shares of the losses
    recovered: float
    preceded_by: dict[str, float]
    median_recovery: float  # frames

    @classmethod
    def of(cls, losses: list[Loss], runs: float) -> "LossSummary":
        def share(count: int) -> float:
            return count / len(losses) if losses else np.nan

        recoveries = [loss.recovered_after for loss in losses if loss.recovered_after is not None]
        return cls(
            per_run=len(losses) / runs,
            sequences=len({loss.sequence for loss in losses}),
            jumps=share(sum(loss.kind == "jump" for loss in losses)),
            recovered=share(len(recoveries)),
            preceded_by={event: share(sum(event in loss.preceded_by for loss in losses)) for event in EVENTS},
            median_recovery=float(np.median(recoveries)) if recoveries else np.nan,
        )
