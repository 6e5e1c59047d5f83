"""`evaltrack.score` and `evaltrack.report`."""

import logging
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaltrack.analysis.evaluation import Evaluation, dataset_title
from evaltrack.analysis.gaps import score_with_gaps
from evaltrack.analysis.groups import OwnAttributes, dataset_attributes
from evaltrack.analysis.outcome import DatasetOutcome, Outcome
from evaltrack.analysis.published import LITERATURE, QuotedRow, read_quoted_rows
from evaltrack.core.errors import InputError, unknown
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.registry import open_datasets
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.scoring.engine import Refusal, frames_per_second, score_trackers
from evaltrack.scoring.protocols import TOOLKITS, Protocol, find_protocol
from evaltrack.scoring.results import TrackerResults
from evaltrack.scoring.rows import find_trackers, sequences_without_results

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def score(
    results: PathLike | Iterable[PathLike],
    dataset: str | Dataset | Iterable[str | Dataset],
    *,
    root: PathLike | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
    annotations: PathLike | None = None,
    protocol: str = "official",
    baseline: str | None = None,
    partial: bool = False,
    attributes: PathLike | None = None,
    published: bool = False,
    add_rows: PathLike | None = None,
    seed: int = 0,
) -> Outcome:
    """Score folders or zips of results, each given as `PATH` or `NAME=PATH`. The options are the command's."""
    datasets = open_datasets(dataset, root=root, split=split, sequences=sequences, annotations=annotations)
    scorable = [own for own in datasets if not own.labels_hidden]
    if not scorable:
        raise InputError(_hidden_labels(datasets[0]))

    own_attributes = _read_own_attributes(Path(attributes), scorable) if attributes else None
    quoted = _read_quoted(datasets, published, Path(add_rows) if add_rows else None)
    arguments = [results] if isinstance(results, str | os.PathLike) else list(results)
    found = dict(zip((own.key for own in datasets), find_trackers(arguments, datasets), strict=True))
    names = list(dict.fromkeys(tracker.name for own in scorable for tracker in found[own.key]))
    if baseline is not None and baseline not in names:
        raise unknown("baseline", baseline, names)

    outcomes = []
    for own in datasets:
        outcome = DatasetOutcome(own, [], [row for row in quoted if row.is_about(own)])
        if own.labels_hidden:
            log.warning(_hidden_labels(own))
        else:
            _evaluate(outcome, found[own.key], protocol, baseline or names[0], partial, own_attributes, seed)
        outcomes.append(outcome)
    return Outcome(outcomes)


def report(
    results: PathLike | Iterable[PathLike],
    dataset: str | Dataset | Iterable[str | Dataset],
    *,
    reports: PathLike = "reports",
    **options: Any,
) -> Outcome:
    """`score`, with the same options, and then write the report under `reports`."""
    outcome = score(results, dataset, **options)

    from evaltrack.reporting.writer import write_reports  # matplotlib takes a while to import

    outcome.report_path = write_reports(outcome, Path(reports).expanduser())
    return outcome


def _evaluate(
    outcome: DatasetOutcome,
    trackers: list[TrackerResults],
    protocol: str,
    baseline: str,
    partial: bool,
    own_attributes: OwnAttributes | None,
    seed: int,
) -> None:
    dataset = outcome.dataset
    every = protocol.lower() == "all"
    first, *others = [find_protocol(name, dataset) for name in (TOOLKITS if every else [protocol])]
    missing = sequences_without_results(trackers, dataset, partial)
    dataset = replace(dataset, sequences=[own for own in dataset.sequences if own.name not in missing])
    groups = dataset_attributes(dataset)
    groups += own_attributes.groups(dataset, beside=groups) if own_attributes else []
    names = [tracker.name for tracker in trackers]
    if baseline not in names:
        log.warning(f"{baseline} has no results for {dataset_title(dataset)}, so the baseline there is {names[0]}.")

    evaluation = Evaluation(
        dataset,
        score_trackers(dataset.sequences, trackers, first),
        baseline=names.index(baseline) if baseline in names else 0,
        seed=seed,
        attribute_groups=groups,
        speeds=[_speed(tracker, dataset, first) for tracker in trackers],
        missing=missing,
        quoted=outcome.quoted,
    )
    outcome.evaluations.append(evaluation)
    for scores in evaluation.trackers:
        for notice in scores.notices:
            log.warning(notice)

    for rules in others:
        try:
            scored, gaps = score_with_gaps(dataset.sequences, trackers, first, rules)
        except Refusal as refusal:
            outcome.refusals[rules.name] = str(refusal)
            log.warning(f"No score under {rules.name}. {refusal}")
        else:
            outcome.evaluations.append(replace(evaluation, trackers=scored, gaps=gaps, quoted=[]))


def _speed(tracker: TrackerResults, dataset: Dataset, protocol: Protocol) -> float:
    try:
        return frames_per_second(tracker, dataset.sequences, protocol)
    except InputError as error:
        log.warning(f"{tracker.name} is shown without its speed. {error}")
        return math.nan


def _hidden_labels(dataset: Dataset) -> str:
    return (
        f"The labels of {dataset.name} {dataset.split} are hidden, so only its server can score it. "
        f"`evaltrack pack RESULTS --dataset {dataset.name} --out FILE.zip` makes the submission"
        + ("; --split val can be scored here." if dataset.name == "got10k" else ".")
    )


def _read_own_attributes(path: Path, datasets: list[Dataset]) -> OwnAttributes:
    own = OwnAttributes.read(path)
    known = {sequence.name for dataset in datasets for sequence in dataset.sequences}
    strangers = sorted(own.sequences - known)
    if len(strangers) == len(own.sequences):
        raise InputError(f"{path} names none of the sequences. Use the dataset's names, such as {min(known)}.")
    if strangers:
        log.warning(f"{path} names {count_of(len(strangers), 'sequence')} not scored here: {some_of(strangers)}.")
    return own


def _read_quoted(datasets: list[Dataset], published: bool, add_rows: Path | None) -> list[QuotedRow]:
    added = read_quoted_rows(add_rows) if add_rows else []
    if elsewhere := sorted({row.dataset for row in added if not any(map(row.is_about, datasets))}):
        log.warning(f"{add_rows} has rows for {some_of(elsewhere)}, which no --dataset names; they are not shown.")
    literature = read_quoted_rows(LITERATURE, published=True) if published else []
    for dataset in datasets if published else []:
        if not any(row.is_about(dataset) for row in literature):
            log.warning(f"There are no published scores for {dataset_title(dataset)}.")
    return added + literature
