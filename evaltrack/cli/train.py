import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evaltrack.cli import options

Tracker = Annotated[str, Option("--tracker", metavar="NAME", help="transt, int_transt or lstm.")]
Out = Annotated[Path, Option("--out", metavar="FILE", help="The weights to write, such as mine.safetensors.")]
Preset = Annotated[
    str | None, Option("--preset", metavar="NAME", help="compact, quick or paper. Default: that of --init, or compact.")
]
Init = Annotated[
    str | None,
    Option("--init", metavar="FILE", help="Start from these weights: ours, an official transt.pth, or `shipped`."),
]
Control = Annotated[
    bool, Option("--control", help="Give transt the training that int_transt would get, without the circuits.")
]
Minutes = Annotated[float | None, Option("--minutes", metavar="N", help="Fit the schedule to this much time.")]
Steps = Annotated[int | None, Option("--steps", metavar="N", help="Fit the schedule to this many steps.")]
Batch = Annotated[int | None, Option("--batch", metavar="N", help="Samples in a step, over all processes.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the preset.")]
Precision = Annotated[str, Option("--precision", metavar="NAME", help="fp32, bf16, or auto for the faster.")]
Workers = Annotated[int | None, Option("--workers", metavar="N", min=0, help="Processes that prepare samples.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Start again, replacing the weights and any checkpoint.")]


def train(
    tracker: Tracker,
    dataset: options.Datasets,
    out: Out,
    preset: Preset = None,
    init: Init = None,
    control: Control = False,
    minutes: Minutes = None,
    steps: Steps = None,
    batch: Batch = None,
    settings: Settings = None,
    root: options.Root = None,
    split: options.Split = "train",
    sequences: options.Sequences = None,
    device: options.Device = "auto",
    precision: Precision = "auto",
    workers: Workers = None,
    seed: options.Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train TransT, InT+TransT or the LSTM tracker. Repeat the command to resume."""
    _train_and_show(**locals())


def _train_and_show(*, settings: list[str] | None, **arguments: Any) -> None:
    from evaltrack.api.train import train

    trained = train(set=settings, **arguments)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, one process speaks for all
        return
    record = trained.record
    auc = record["last"].get("validation_auc")
    score = "" if auc is None else f"; AUC {100 * auc:.1f} on held-out videos"
    print(f"{trained.weights}: {record['steps']} steps in {record['minutes']} minutes{score}. Log: {trained.folder}")
