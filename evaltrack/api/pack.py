"""`evaltrack.pack`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from evaltrack.core.errors import InputError
from evaltrack.core.wording import some_of
from evaltrack.dataset_adapters.registry import open_dataset
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.running.submission import Entry, server_for, write_submission
from evaltrack.scoring.results import TrackerResults
from evaltrack.scoring.rows import find_trackers


def pack(
    results: str | Path,
    dataset: str | Dataset,
    out: str | Path,
    *,
    root: str | Path | None = None,
    split: str = "test",
    sequences: str | Iterable[str] | None = None,
) -> Path:
    """Check one tracker's results, from any toolkit, and write them as the zip that the dataset's server wants."""
    out = Path(out).expanduser()
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise InputError(f"--out {out} should name a zip file, such as submission.zip.")
    if isinstance(dataset, str):
        dataset = open_dataset(dataset, root=root, split=split, sequences=sequences)
    server_for(dataset)
    [trackers] = find_trackers([results], [dataset])
    if len(trackers) > 1:
        raise InputError(f"{results} holds several trackers: {some_of([t.name for t in trackers])}. Give one's folder.")
    write_submission(dataset, partial(read_entry, trackers[0]), out)
    return out


def read_entry(results: TrackerResults, sequence: str) -> Entry:
    return Entry(
        runs={str(run[sequence]): run[sequence].read_boxes() for run in results.runs if sequence in run},
        times={str(file): file.read_numbers() for file in results.times.get(sequence, [])},
    )
