"""`evaltrack.download`."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from evaltrack.core.errors import InputError, unknown
from evaltrack.dataset_adapters import downloads, lasot_toolkit
from evaltrack.dataset_adapters.registry import DATASETS, default_roots, take_split

log = logging.getLogger("evaltrack")


def download(
    dataset: str,
    *,
    root: str | Path | None = None,
    split: str = "test",
    only: str | Iterable[str] | None = None,
    annotations_only: bool = False,
    dry_run: bool = False,
    confirm: Callable[[], object] | None = None,
) -> Path | None:
    """Fetch a public benchmark, and give its root; None where nothing could or should be fetched.

    `only` names LaSOT's categories or TrackingNet's chunks. `confirm` is asked once size and terms are stated.
    """
    spec, split = take_split(dataset, split)
    name, _, own_root = spec.partition("=")
    parts = [only] if isinstance(only, str) else list(only or ())
    _check(name, split, parts, annotations_only)
    if own_root and root:
        raise InputError(f"Both --dataset {spec} and --root {root} say where {name} goes. Give one of them.")
    usual = [place.expanduser() for place in default_roots(name)]
    folder = Path(own_root or root or next(filter(Path.exists, usual), usual[0])).expanduser().absolute()
    if name == "got10k":
        print(downloads.GOT10K_STEPS.format(root=folder))
        return None

    fetch: Callable[[], None]
    if annotations_only:
        statement, needed = lasot_toolkit.STATEMENT.format(root=folder), not (folder / "annos").exists()
        fetch = partial(lasot_toolkit.download_annotations, folder)
    else:
        plan = downloads.plan(name, folder, split, parts)
        statement, needed, fetch = str(plan), bool(plan.items), plan.carry_out
    if not needed:
        log.info(f"{folder} has these files already. `evaltrack check` tells whether they are whole.")
        return folder
    log.warning(statement)
    if dry_run or (confirm and not confirm()):
        return None
    fetch()
    return folder


def _check(name: str, split: str, parts: list[str], annotations_only: bool) -> None:
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    entry = DATASETS[name]
    if name not in (*downloads.REPOSITORIES, "got10k"):
        raise InputError(f"evaltrack does not download {name}. {entry.source or 'It is generated when it is used.'}")
    if split not in entry.splits:
        raise unknown(f"{name} split", split, entry.splits)
    if annotations_only and ((name, split) != ("lasot", "test") or parts):
        raise InputError("--annotations-only serves for the whole test split of lasot alone.")
