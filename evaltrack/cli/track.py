from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evaltrack.cli import options

OUT = Path("results/videos")

Video = Annotated[Path, Argument(metavar="VIDEO", help="A video file, or a folder of frames.")]
Tracker = Annotated[
    str, Option("--tracker", metavar="NAME", help="A tracker from `evaltrack list`, module:Class or file.py:Class.")
]
Box = Annotated[
    str, Option("--box", metavar="X,Y,W,H", help="The object in the first frame: left, top, width, height in pixels.")
]
Out = Annotated[Path, Option("--out", metavar="DIR|FILE.mp4", help="Where the video goes.")]
Weights = Annotated[Path | None, Option("--weights", metavar="FILE", help="Other weights for the tracker.")]
Parameters = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the tracker.")]
Fps = Annotated[float | None, Option("--fps", metavar="N", help="Frames a second. Default: the video's own, or 30.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Results = Annotated[
    list[str] | None,
    Argument(metavar="[RESULTS]...", help="Result folders or zips, or files of boxes for --video; PATH or NAME=PATH."),
]
Dataset = Annotated[str | None, Option("--dataset", metavar="NAME[=DIR]", help="A dataset from `evaltrack list`.")]
Sequences = Annotated[list[str] | None, Option("--sequences", metavar="GLOB", help="Only these. Repeatable.")]
OwnVideo = Annotated[Path | None, Option("--video", metavar="VIDEO", help="Your own footage, in place of --dataset.")]


def track(
    video: Video,
    tracker: Tracker,
    box: Box,
    out: Out = OUT,
    weights: Weights = None,
    parameters: Parameters = None,
    fps: Fps = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    seed: options.Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Follow one object in your own video; write its boxes, and the video with them drawn."""
    _track_and_show(**locals())


def _track_and_show(*, parameters: list[str] | None, **arguments: Any) -> None:
    from evaltrack.api.track import track

    tracked = track(set=parameters, **arguments)
    print(*filter(None, (tracked.boxes, tracked.video)), sep="\n")


def render(
    results: Results = None,
    dataset: Dataset = None,
    root: options.Root = None,
    split: options.Split = "test",
    sequences: Sequences = None,
    video: OwnVideo = None,
    out: Out = OUT,
    fps: Fps = None,
    overwrite: Overwrite = False,
) -> None:
    """Write videos of sequences with trackers' results and the ground truth drawn."""
    from evaltrack.api.track import render

    chosen: dict[str, Any] = {"video": video, "root": root, "split": split, "sequences": sequences}
    print(*render(results or [], dataset, out=out, fps=fps, overwrite=overwrite, **chosen), sep="\n")
