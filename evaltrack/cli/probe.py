from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaltrack.cli import options, run

Dials = Annotated[
    list[str] | None,
    Option(
        "--dial",
        metavar="NAME[=LEVELS]",
        help="distractors, likeness, deformation, speed, occlusion, occlusion_time, lighting or out_of_view, "
        "with its own levels or yours, as in speed=6,30,45. Repeatable. Default: all.",
    ),
]
Scenes = Annotated[int, Option("--scenes", metavar="N", help="Scenes at each level. More give shorter intervals.")]
SaveScenes = Annotated[
    Path | None,
    Option("--save-scenes", metavar="DIR", help="Also store the scenes, as a folder dataset. Needs no --tracker."),
]


def probe(
    tracker: run.Trackers = [],  # noqa: B006 (typer makes a new list)
    dial: Dials = None,
    scenes: Scenes = 8,
    seed: options.Seed = 0,
    save_scenes: SaveScenes = None,
    weights: run.Weights = None,
    name: run.Names = None,
    parameters: run.Parameters = None,
    runs: run.Runs = 1,
    overwrite: run.Overwrite = False,
    device: run.Devices = "auto",
    precision: options.Precision = "fp32",
    batch: run.Batch = None,
    workers: run.Workers = None,
    timeout: run.Timeout = None,
    shard: run.Shard = None,
    cluster: run.Cluster = None,
    results: run.Results = Path("results"),
    reports: options.Reports = Path("reports"),
    baseline: options.Baseline = None,
    partial: options.Partial = False,
    as_json: options.Json = False,
) -> None:
    """Find what breaks a tracker: turn up one difficulty at a time in generated scenes."""
    _probe_and_show(**locals())


def _probe_and_show(*, tracker: list[str], parameters: list[str] | None, as_json: bool, **arguments: Any) -> None:
    from evaltrack.api.probe import probe

    run.conclude(probe(tracker or None, set=parameters, **arguments), as_json)
