"""The `score` and `report` commands."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evaltrack.cli import options

if TYPE_CHECKING:
    from evaltrack.analysis.outcome import Outcome

log = logging.getLogger(__name__)

Results = Annotated[
    list[str],
    Argument(
        metavar="RESULTS...",
        help="Folders or zips of result files from any toolkit, as PATH or NAME=PATH. Those of one NAME are merged.",
    ),
]
Attributes = Annotated[
    Path | None, Option("--attributes", metavar="FILE.csv", help="Your own attributes, by sequence.")
]
Published = Annotated[bool, Option("--published", help="Add the scores that papers report.")]
AddRows = Annotated[
    Path | None,
    Option("--add-rows", metavar="FILE.csv", help="Add scores from elsewhere: tracker, dataset, metric, value."),
]


def score(
    results: Results,
    dataset: options.Datasets,
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
    annotations: options.Annotations = None,
    protocol: options.Protocol = "official",
    baseline: options.Baseline = None,
    partial: options.Partial = False,
    attributes: Attributes = None,
    published: Published = False,
    add_rows: AddRows = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Score result files and compare the trackers."""
    _call_and_show("score", **locals())


def report(
    results: Results,
    dataset: options.Datasets,
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
    annotations: options.Annotations = None,
    protocol: options.Protocol = "official",
    baseline: options.Baseline = None,
    partial: options.Partial = False,
    attributes: Attributes = None,
    published: Published = False,
    add_rows: AddRows = None,
    reports: options.Reports = Path("reports"),
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Score result files, and write a report with tables, figures and failure analysis."""
    _call_and_show("report", **locals())


def _call_and_show(function: str, *, as_json: bool, **arguments: Any) -> None:
    from evaltrack.api import score as api

    show_outcome(getattr(api, function)(**arguments), as_json)


def show_outcome(outcome: "Outcome", as_json: bool) -> None:
    """Print the tables, or the JSON, and say where the report is."""
    if as_json:
        print(json.dumps(outcome.to_json(), allow_nan=False))
    else:
        from evaltrack.reporting.terminal import outcome_text

        encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows has no Δ
        print(outcome_text(outcome).encode(encoding, errors="replace").decode(encoding))
    if outcome.report_path:
        log.info(f"Report: {outcome.report_path}")
