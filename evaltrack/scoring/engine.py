"""From result files to each sequence's curves, under any protocol."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evaltrack.core.boxes import Boxes, has_area
from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.sequence import Sequence
from evaltrack.scoring.measures import Floats, Measures, Truth
from evaltrack.scoring.protocols import Metric, Protocol
from evaltrack.scoring.results import ResultFile, TrackerResults


class Refusal(InputError):
    """A protocol does not accept a result file, though another one might."""


@dataclass
class Scores:
    """One tracker under one protocol. Every score is a weighted mean over sequences, whatever the protocol."""

    results: TrackerResults
    protocol: Protocol
    totals: dict[str, Floats]  # curve -> (runs, sequences, points): frames that pass
    frames: Floats  # (runs, sequences): frames counted; 0 where a run lacks the sequence
    notices: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.results.name

    def curves(self, curve: str) -> tuple[Floats, Floats]:
        """Each sequence's curve, runs merged, and its weight in an average."""
        frames = self.frames.sum(axis=0)
        curves = self.totals[curve].sum(axis=0) / np.maximum(frames, 1)[:, None]
        if self.protocol.average == "frames" or curve == "coverage":
            return curves, frames
        if self.protocol.average == "nonzero_sequences" and curves.any():
            return curves, curves.any(axis=1).astype(np.float64)
        return curves, np.ones(len(frames))

    def by_sequence(self, metric: Metric) -> tuple[Floats, Floats]:
        """Each sequence's score, and its weight in an average."""
        curves, weights = self.curves(metric.curve)
        return curves @ metric.point_weights(self.protocol.thresholds(metric.curve)), weights

    def mean_curve(self, curve: str, members: np.ndarray | slice = slice(None)) -> Floats:
        curves, weights = self.curves(curve)
        return weighted_mean(curves[members], weights[members])

    def overall(self, metric: Metric) -> float:
        return float(weighted_mean(*self.by_sequence(metric)))

    def single_runs(self) -> list["Scores"]:
        """Each run that covers every sequence, by itself."""
        merged = self.frames.any(axis=0)
        return [
            replace(self, totals={curve: total[[run]] for curve, total in self.totals.items()}, frames=frames[None])
            for run, frames in enumerate(self.frames)
            if frames[merged].all()
        ]


@np.errstate(invalid="ignore")
def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """NaN where nothing has weight."""
    return weights @ values / weights.sum()


def score_trackers(sequences: list[Sequence], trackers: list[TrackerResults], protocol: Protocol) -> list[Scores]:
    return score_variants(sequences, trackers, protocol, [protocol])[0]


def score_variants(
    sequences: list[Sequence], trackers: list[TrackerResults], protocol: Protocol, variants: list[Protocol]
) -> list[list[Scores]]:
    """Scores by variant and tracker. `protocol` decides which files are accepted; each file is read once."""
    table = [[_empty_scores(results, variant, len(sequences)) for results in trackers] for variant in variants]
    oddities = [Oddities() for _ in trackers]
    for column, sequence in enumerate(sequences):
        truths = [Truth(sequence.labels, variant) for variant in variants]
        for row, results in enumerate(trackers):
            for run, boxes in read_runs(results, sequence, protocol, oddities[row]):
                for truth, scores in zip(truths, table, strict=True):
                    truth = fit_truth(truth, boxes)
                    _tally(scores[row], (run, column), truth, truth.measure(boxes))
    for scores in table:
        for tracker_scores, found in zip(scores, oddities, strict=True):
            tracker_scores.notices = found.notices(tracker_scores)
    return table


@dataclass
class Oddities:
    """What a protocol lets pass in silence, and a user should hear of."""

    long: list[str] = field(default_factory=list)
    short: list[str] = field(default_factory=list)
    without_box: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def notices(self, scores: Scores) -> list[str]:
        protocol, found = scores.protocol, []
        if self.long:
            found.append(f"surplus rows were cut, as {protocol.title} does, in {some_of(self.long)}")
        if self.short:
            found.append(
                f"only the frames that have a row were scored, as {protocol.title} does: {some_of(self.short)}"
            )
        if self.without_box:
            rule = "scores them as they stand" if protocol.repair == "none" else "repeats the box before them"
            if np.isnan(scores.overall(protocol.metrics[0])):
                rule = f"then has no {protocol.metrics[0].label}. Write 0,0,0,0 in place of NaN to count them as misses"
            frames = count_of(sum(self.without_box.values()), "frame")
            found.append(
                f"NaN or a box without area in {frames} ({some_of(list(self.without_box))}); {protocol.title} {rule}"
            )
        return [f"{scores.name}: {notice}." for notice in found]


def read_runs(
    results: TrackerResults, sequence: Sequence, protocol: Protocol, oddities: Oddities
) -> Iterator[tuple[int, Boxes]]:
    """The number and the boxes of each run that has the sequence, at a length that the protocol accepts."""
    for run, files in enumerate(results.runs):
        if file := files.get(sequence.name):
            boxes = _fit_length(file.read_boxes(), file, sequence, protocol, oddities)
            _check_boxes(boxes, file, sequence, protocol, oddities)
            yield run, boxes


def fit_truth(truth: Truth, boxes: Boxes) -> Truth:
    """`truth` itself, unless the protocol has let a short result through."""
    if len(boxes) == len(truth):
        return truth
    cut: dict[str, Any] = {
        name: value[: len(boxes)] for name, value in vars(truth.labels).items() if isinstance(value, np.ndarray)
    }
    return Truth(replace(truth.labels, **cut), truth.protocol)


def _fit_length(boxes: Boxes, file: ResultFile, sequence: Sequence, protocol: Protocol, oddities: Oddities) -> Boxes:
    needed = len(sequence.labels.boxes)
    if len(boxes) == needed:
        return boxes
    cut = protocol.cut_long_results
    counts = f"{sequence.name} ({len(boxes)} rows for {needed} frames)"
    if len(boxes) > needed and (cut if isinstance(cut, bool) else sequence.name in cut):
        oddities.long.append(counts)
        return boxes[:needed]
    if 0 < len(boxes) < needed and protocol.cut_truth_to_short_results:
        oddities.short.append(counts)
        return boxes
    raise Refusal(
        f"{file} has {count_of(len(boxes), 'row')}, but {sequence.name} has {needed} annotated frames, which cannot be "
        f"scored under {protocol.title}. Track that sequence again, with one row for every frame, the first included."
    )


def _check_boxes(boxes: Boxes, file: ResultFile, sequence: Sequence, protocol: Protocol, oddities: Oddities) -> None:
    lowest = boxes.min()
    if lowest > 0 or (boxes[:, 2].min() > 0 and boxes[:, 3].min() > 0 and not np.isnan(lowest)):
        return
    refused = np.isnan(boxes).any(axis=1) | (boxes[:, 2:] < 0).any(axis=1)
    if protocol.refuse_nan_and_negative and refused.any():
        raise Refusal(
            f"{file}, row {refused.argmax() + 1}: {protocol.title} refuses NaN and negative sizes "
            f"({count_of(refused.sum(), 'row')} of {sequence.name}). Write 0,0,0,0 there, or use --protocol official."
        )
    oddities.without_box[sequence.name] += int((~has_area(boxes)).sum())


def _empty_scores(results: TrackerResults, protocol: Protocol, sequences: int) -> Scores:
    shape = (len(results.runs), sequences)
    curves = {metric.curve for metric in protocol.metrics + protocol.extras}
    return Scores(
        results,
        protocol,
        {curve: np.zeros((*shape, len(protocol.thresholds(curve)))) for curve in curves},
        np.zeros(shape),
    )


def _tally(scores: Scores, place: tuple[int, int], truth: Truth, measures: Measures) -> None:
    protocol = truth.protocol
    counted = slice(None) if truth.counted.all() else truth.counted
    overlap = measures.overlap[counted]
    scores.frames[place] = len(overlap)
    for curve, totals in scores.totals.items():
        if curve == "success":
            # Above a threshold is below it once both are negated.
            thresholds = -np.array(protocol.overlap_thresholds[::-1])
            totals[place] = _count_below(-overlap, thresholds, protocol.overlap_ties_pass)[::-1]
        elif curve == "mean_overlap":
            totals[place] = overlap.sum()
        elif curve == "coverage":
            totals[place] = (measures.boxes.sum(axis=0) > 0).sum()
        else:
            errors = measures.error if curve == "precision" else measures.norm_error
            totals[place] = _count_below(errors[counted], np.array(protocol.thresholds(curve)), True)


@np.errstate(over="ignore")
def _count_below(values: Floats, thresholds: Floats, ties_too: bool) -> np.ndarray:
    """How many values lie below each of the evenly spaced `thresholds`. NaN lies below none.

    Arithmetic finds the nearest threshold, and one exact comparison with it settles the side. That is much quicker
    than sorting, and just as exact.
    """
    last = len(thresholds) - 1
    scale = last / (thresholds[-1] - thresholds[0])
    position = values * scale
    position += 0.5 - thresholds[0] * scale
    position[~(position < last)] = last
    position[position < 0] = 0
    nearest = position.astype(np.intp)
    limit = thresholds.take(nearest)
    nearest += ~(values <= limit if ties_too else values < limit)
    return np.bincount(nearest, minlength=last + 2)[:-1].cumsum()


def frames_per_second(results: TrackerResults, sequences: Iterable[Sequence], protocol: Protocol) -> float:
    """From the time files; NaN unless every sequence has one. GOT-10k averages rates, the others times."""
    files = [results.times.get(sequence.name) for sequence in sequences]
    if not all(files):
        return np.nan
    seconds = np.concatenate([file.read_numbers() for group in files for file in group or []])
    seconds = seconds[seconds > 0]
    if not len(seconds):
        return np.nan
    return float((1 / seconds).mean() if protocol.average == "frames" else 1 / seconds.mean())
