"""Options that several commands share, so that each is spelled and explained once."""

from pathlib import Path
from typing import Annotated

from typer import Option

Datasets = Annotated[
    list[str],
    Option("--dataset", metavar="NAME[=DIR]", help="A dataset from `evaltrack list`. Repeat it for several."),
]
Root = Annotated[
    Path | None,
    Option("--root", metavar="DIR", help="The dataset. Default: $EVALTRACK_DATA/<dataset>, then ./data/<dataset>."),
]
Split = Annotated[str, Option("--split", metavar="NAME", help="The part of the dataset, such as test, val or train.")]
Sequences = Annotated[
    list[str] | None,
    Option("--sequences", metavar="GLOB", help="Only sequences whose names match; labelled as a subset. Repeatable."),
]
Annotations = Annotated[
    Path | None,
    Option("--annotations", metavar="DIR", help="A copy of the LaSOT toolkit, for the attribute flags."),
]
Protocol = Annotated[
    str,
    Option(
        "--protocol",
        metavar="NAME",
        help="Scoring rules: official, pytracking, ostrack, pysot, got10k, trackingnet or all.",
    ),
]
Baseline = Annotated[
    str | None, Option("--baseline", metavar="NAME", help="The tracker to compare with. Default: the first.")
]
Partial = Annotated[bool, Option("--partial", help="Score the sequences that have results even if some are missing.")]
Reports = Annotated[Path, Option("--reports", metavar="DIR", help="Where reports go.")]
Device = Annotated[str, Option("--device", metavar="NAME", help="auto, cpu, cuda, cuda:1, ...")]
Precision = Annotated[
    str, Option("--precision", metavar="NAME", help="The network's arithmetic: fp32, bf16, fp16 or int8.")
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seeds everything random.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]
