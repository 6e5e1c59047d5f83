from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaltrack.cli import options


def pack(
    results: Annotated[str, Argument(metavar="RESULTS", help="One tracker's result folder, from any toolkit.")],
    dataset: Annotated[str, Option("--dataset", metavar="NAME[=DIR]", help="got10k or trackingnet.")],
    out: Annotated[Path, Option("--out", metavar="FILE.zip", help="The zip to write.")],
    root: options.Root = None,
    split: options.Split = "test",
    sequences: options.Sequences = None,
) -> None:
    """Check results and zip them for the GOT-10k or TrackingNet server."""
    from evaltrack.api.pack import pack

    print(pack(results, dataset, out, root=root, split=split, sequences=sequences))
