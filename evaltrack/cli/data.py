import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evaltrack.cli import options
from evaltrack.cli.status import SOME_FAILED

Dataset = Annotated[str, Option("--dataset", metavar="NAME[=DIR]", help="A dataset from `evaltrack list`.")]


def check(
    dataset: Dataset,
    results: Annotated[
        str | None, Argument(metavar="[RESULTS]", help="A result folder or submission zip to check instead.")
    ] = None,
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
    quick: Annotated[bool, Option("--quick", help="Decode no frames, and so miss truncated ones.")] = False,
    as_json: options.Json = False,
) -> None:
    """List what is wrong with a dataset, results or a submission zip."""
    from evaltrack.api.check import check

    found = check(dataset, results, root=root, split=split, sequences=sequences, quick=quick)
    print(json.dumps({"format": 1, **asdict(found)}, indent=2) if as_json else found)
    if found.faults:
        raise typer.Exit(SOME_FAILED)


def download(
    dataset: Annotated[str, Option("--dataset", metavar="NAME[=DIR]", help="lasot, trackingnet or got10k.")],
    root: options.Root = None,
    split: options.Split = "test",
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="NAME", help="A LaSOT category (cat) or TrackingNet chunk (TRAIN_0). Repeatable."),
    ] = None,
    annotations_only: Annotated[
        bool, Option("--annotations-only", help="LaSOT's test annotations alone, which is enough for scoring.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="State the size and terms, and stop.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first, even at a terminal.")] = False,
) -> None:
    """Download a public benchmark. A rerun does only what is left."""
    from evaltrack.api.download import download

    def confirm() -> bool:
        return yes or not sys.stdin.isatty() or typer.confirm("Accept the terms and download?", err=True)

    folder = download(
        dataset, root=root, split=split, only=only, annotations_only=annotations_only, dry_run=dry_run, confirm=confirm
    )
    if folder:
        print(folder)


def convert(
    dataset: Annotated[str, Option("--dataset", metavar="NAME[=DIR]", help="lasot, got10k or trackingnet.")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="The store to build or add to.")],
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
) -> None:
    """Copy a benchmark into an LMDB store. A rerun does only what is left."""
    from evaltrack.api.convert import convert

    done = convert(dataset, out, root=root, split=split, sequences=sequences)
    print(done.path)
    if done.failures:
        raise typer.Exit(SOME_FAILED)
