from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from evaltrack.cli import options
from evaltrack.cli.score import AddRows, Attributes, Published, show_outcome
from evaltrack.cli.status import SOME_FAILED

Trackers = Annotated[
    list[str],
    Option(
        "--tracker",
        metavar="NAME[=WEIGHTS]",
        help="A tracker from `evaltrack list`, module:Class or file.py:Class. Repeat it to compare several.",
    ),
]
Weights = Annotated[Path | None, Option("--weights", metavar="FILE", help="Other weights, for a single tracker.")]
Names = Annotated[
    list[str] | None, Option("--name", metavar="NAME", help="The name in tables and folders; one for each tracker.")
]
Parameters = Annotated[
    list[str] | None,
    Option("--set", metavar="[NAME.]KEY=VALUE", help="A parameter for every tracker that takes it, or for one."),
]
Runs = Annotated[int, Option("--runs", metavar="N", help="Repeat with N seeds, for a tracker that is random.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Track again, replacing earlier results.")]
Batch = Annotated[
    int | None, Option("--batch", metavar="N", help="Sequences tracked together. Default: 8, or 32 on a GPU.")
]
Results = Annotated[Path, Option("--results", metavar="DIR", help="Where result files go.")]


def run(
    tracker: Trackers,
    dataset: options.Datasets,
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
    annotations: options.Annotations = None,
    weights: Weights = None,
    name: Names = None,
    parameters: Parameters = None,
    runs: Runs = 1,
    overwrite: Overwrite = False,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    batch: Batch = None,
    seed: options.Seed = 0,
    results: Results = Path("results"),
    reports: options.Reports = Path("reports"),
    protocol: options.Protocol = "official",
    baseline: options.Baseline = None,
    partial: options.Partial = False,
    attributes: Attributes = None,
    published: Published = False,
    add_rows: AddRows = None,
    as_json: options.Json = False,
) -> None:
    """Track, score, print the comparison table and write the report."""
    _run_and_show(**locals())


def _run_and_show(*, parameters: list[str] | None, as_json: bool, **arguments: Any) -> None:
    from evaltrack.api.run import run
    from evaltrack.trackers.selection import parse_settings

    outcome = run(set=parse_settings(parameters or []), **arguments)
    if as_json or outcome.evaluations:
        show_outcome(outcome, as_json)
    for each in outcome.runs:
        if each.submission and not as_json:
            print(f"Submission for {each.name} on {each.dataset.key}: {each.submission}")
    if not all(each.succeeded for each in outcome.runs):
        raise Exit(SOME_FAILED)
