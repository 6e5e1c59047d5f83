"""`evaltrack.probe`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evaltrack.api.run import RunOutcome, run
from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.scenes import storage
from evaltrack.dataset_adapters.scenes.probe import DEFAULT_SCENES, open_probe

log = logging.getLogger("evaltrack")

_FOR_BENCHMARKS = {
    "dataset",
    "root",
    "split",
    "sequences",
    "annotations",
    "protocol",
    "attributes",
    "published",
    "add_rows",
}


def probe(
    tracker: Any = None,
    *,
    dial: str | Iterable[str] | None = None,
    scenes: int = DEFAULT_SCENES,
    seed: int = 0,
    save_scenes: str | Path | None = None,
    **options: Any,
) -> RunOutcome:
    """Run trackers on the same generated scenes while one difficulty at a time is turned up, and write the report.

    `dial` is one or a list of `NAME` or `NAME=LEVEL,LEVEL,...`; by default, all. `tracker` and the other options are
    `run`'s. The outcome's `levels` and `half_scores` hold the curves. With `save_scenes`, no tracker is needed.
    """
    if unfit := sorted(_FOR_BENCHMARKS & options.keys()):
        raise InputError(f"A probe makes its own scenes and scores them by its own rules. Leave out {some_of(unfit)}.")
    dataset = open_probe(dial, scenes, seed)
    if save_scenes is not None:
        frames = count_of(sum(scene.length for scene in dataset.scenes.values()), "frame")
        log.info(f"Saving {frames} in {save_scenes}.")
        storage.save_scenes(dataset.scenes, Path(save_scenes).expanduser())
        if tracker is None:
            return RunOutcome([])
    return run(tracker, dataset, seed=seed, **options)
