from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from evaltrack.cli import options
from evaltrack.cli.score import AddRows, Attributes, Published, show_outcome
from evaltrack.cli.status import SOME_FAILED

if TYPE_CHECKING:
    from evaltrack.api.run import RunOutcome

Trackers = Annotated[
    list[str],
    Option(
        "--tracker",
        metavar="NAME[=WEIGHTS]",
        help="A tracker from `evaltrack list`, module:Class or file.py:Class. Repeat it to compare several.",
    ),
]
Weights = Annotated[
    Path | None,
    Option("--weights", metavar="FILE", help="Other weights, for a single tracker; for sam2, a folder or hub name."),
]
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
    int | None,
    Option("--batch", metavar="N", help="Sequences that a worker tracks together. Default: the tracker's choice."),
]
Devices = Annotated[
    str, Option("--device", metavar="NAME[,NAME]", help="auto, cpu, cuda, cuda:1, or several: cuda:0,cuda:1.")
]
Workers = Annotated[
    int | None,
    Option("--workers", metavar="N", help="Processes for each device; 0 tracks in this one. Default: to suit."),
]
Timeout = Annotated[
    float | None,
    Option("--timeout", metavar="SECONDS", help="The longest that a step may take; 0 is no limit. Plug-ins: 300."),
]
Shard = Annotated[
    str | None, Option("--shard", metavar="I/N", help="Track one of N parts with equal frames, and score nothing.")
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Track on a Dask scheduler's workers; local starts one.")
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
    device: Devices = "auto",
    precision: options.Precision = "fp32",
    batch: Batch = None,
    workers: Workers = None,
    timeout: Timeout = None,
    shard: Shard = None,
    cluster: Cluster = None,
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

    conclude(run(set=parameters, **arguments), as_json)


def conclude(outcome: "RunOutcome", as_json: bool) -> None:
    if as_json or outcome.evaluations:
        show_outcome(outcome, as_json)
    for each in outcome.runs:
        if each.submission and not as_json:
            print(f"Submission for {each.name} on {each.dataset.key}: {each.submission}")
    if not all(each.succeeded for each in outcome.runs):
        raise Exit(SOME_FAILED)
