import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from evaltrack.cli import options
from evaltrack.cli import train as training
from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="PathTracker: follow one of many identical dots.")

Videos = Annotated[int, Option("--videos", metavar="N", min=1, help="How many videos.")]
Frames = Annotated[int, Option("--frames", metavar="N", help="The length of each video.")]
Lengths = Annotated[
    list[int] | None, Option("--frames", metavar="N", help="Video length; repeat it to mix several. Default: 32.")
]
Distractors = Annotated[int, Option("--distractors", metavar="N", help="As the paper counts them: 1, 14, 25, ...")]
Crowds = Annotated[list[int] | None, Option("--distractors", metavar="N", help="Repeatable. Default: 1, 14 and 25.")]
Speed = Annotated[float, Option("--speed", metavar="K", help="1 is the paper's: about 0.3 pixels a frame.")]
Strict = Annotated[bool, Option("--strict", help="Remove the original task's shortcuts, such as marker distance.")]
Archive = Annotated[Path | None, Option("--out", metavar="FILE", help="The NumPy archive to write, such as a.npz.")]
Gif = Annotated[Path | None, Option("--gif", metavar="FILE", help="Write a preview of the first four videos.")]
Attention = Annotated[Path | None, Option("--attention", metavar="FILE", help="Draw InT's attention into this GIF.")]
Replace = Annotated[bool, Option("--overwrite", help="Replace files that exist.")]
Network = Annotated[
    str, Option("--model", metavar="NAME", help="int, a lesion such as int_tanh, convgru, r3d or r3d_no_stride.")
]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="NAME|FILE", help="int (shipped; the default), sort, or trained weights. Repeatable."),
]
Preset = Annotated[
    str | None, Option("--preset", metavar="NAME", help="compact or paper. Default: that of --init, or compact.")
]
Init = Annotated[str | None, Option("--init", metavar="FILE", help="Start from these weights, or `shipped`.")]


@app.command()
def generate(
    out: Archive = None,
    gif: Gif = None,
    videos: Videos = 20_000,
    frames: Frames = 32,
    distractors: Distractors = 14,
    speed: Speed = 1.0,
    strict: Strict = False,
    split: options.Split = "test",
    seed: options.Seed = 0,
    overwrite: Replace = False,
) -> None:
    """Write videos to a NumPy archive, or a few to a GIF."""
    _generate_and_show(**locals())


@app.command()
def train(
    out: training.Out,
    model: Network = "int",
    preset: Preset = None,
    frames: Lengths = None,
    distractors: Distractors = 14,
    speed: Speed = 1.0,
    strict: Strict = False,
    init: Init = None,
    minutes: training.Minutes = None,
    steps: training.Steps = None,
    batch: training.Batch = None,
    settings: training.Settings = None,
    device: options.Device = "auto",
    precision: training.Precision = "auto",
    seed: options.Seed = 0,
    overwrite: training.Overwrite = False,
) -> None:
    """Train InT, one of its lesions or a baseline. Repeat the command to resume."""
    _train_and_show(**locals())


@app.command()
def evaluate(
    model: Models = None,
    frames: Frames = 32,
    videos: Videos = 2000,
    distractors: Crowds = None,
    speed: Speed = 1.0,
    strict: Strict = False,
    split: options.Split = "test",
    seed: options.Seed = 0,
    attention: Attention = None,
    device: options.Device = "auto",
    overwrite: Replace = False,
    as_json: options.Json = False,
) -> None:
    """Print accuracies beside the marker-distance shortcut and the published figures."""
    _evaluate_and_show(**locals())


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _generate_and_show(*, videos: int, **arguments: Any) -> None:
    from evaltrack.pathtracker.export import PREVIEWED, generate

    out, gif = arguments["out"], arguments["gif"]
    if not (out or gif):
        raise InputError("Say what to write: --out FILE.npz, --gif FILE.gif, or both.")
    generate(videos if out else min(videos, PREVIEWED), **arguments)
    for path, count in (out, videos), (gif, min(videos, PREVIEWED)):
        if path:
            print(f"{path}: {count_of(count, 'video')} of {arguments['frames']} frames")


def _train_and_show(*, settings: list[str] | None, **arguments: Any) -> None:
    from evaltrack.api.pathtracker import train

    trained = train(set=settings, **_given(arguments))
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        record = trained.record
        score = f"{100 * record['last']['validation_accuracy']:.1f}% right on held-out videos"
        print(
            f"{trained.weights}: {record['steps']} steps in {record['minutes']} minutes; {score}. Log: {trained.folder}"
        )


def _evaluate_and_show(*, as_json: bool, **arguments: Any) -> None:
    from evaltrack.pathtracker.evaluation import evaluate

    results = evaluate(**_given(arguments))
    print(json.dumps(results.as_json(), indent=2) if as_json else results)
