"""Decides which of the results in a folder still stand. Nothing here changes a file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from evaltrack.core.errors import InputError
from evaltrack.core.run_record import RunRecord, WeightsInfo
from evaltrack.core.wording import some_of
from evaltrack.running.folder import RunFolder
from evaltrack.running.jobs import Job
from evaltrack.trackers.registry import TRACKERS
from evaltrack.trackers.spec import UNKNOWN_CODE


@dataclass(frozen=True)
class Reuse:
    superseded: set[str]  # sequences whose files have to go before any new result is saved
    earlier: RunRecord | None  # the record of the results that stay, if any do
    warnings: list[str]


def decide(folder: RunFolder, record: RunRecord, jobs: list[Job], overwrite: bool) -> Reuse:
    """Raises if there are results that may be neither reused nor replaced."""
    earlier, warnings = RunRecord.load(folder.path), []
    chosen = {job.sequence for job in jobs}
    known = chosen | set(folder.own_sequences())
    present = set(filter(folder.has_results, known))
    if earlier is None and (strangers := folder.other_results(known)):
        raise InputError(
            f"{folder.path} holds files that evaltrack did not write ({some_of(strangers)}), and new results "
            "would be mixed with them. Use another --name or --results."
        )
    if earlier is None or any(_differences(earlier, record)):
        if present and not overwrite:
            unrecorded = ["there is no run.json to say how they were made"]
            raise _refusal(folder, list(_differences(earlier, record)) if earlier else unrecorded)
        if others := sorted(present - chosen):  # one record speaks for the whole folder
            warnings.append(f"{folder.path}: the set-up has changed, so the results of {some_of(others)} go too.")
        return Reuse(known, None, warnings)
    kept = present - chosen if overwrite else present
    checked = [job for job in jobs if job.sequence in kept]
    if stale := [job.sequence for job in checked if folder.fingerprint(job.sequence) != job.fingerprint]:
        raise _refusal(folder, [f"data: they did not come from these frames and first boxes, for {some_of(stale)}"])
    if kept and earlier.code != record.code:
        warnings.append(f"{folder.path} has results from another version of {record.tracker}. --overwrite redoes them.")
    return Reuse(chosen - kept, earlier if kept else None, warnings)


def _refusal(folder: RunFolder, changes: list[str]) -> InputError:
    return InputError(
        f"{folder.path} holds results of a different set-up:\n"
        + "".join(f"  {change}\n" for change in changes)
        + "Nothing was changed. Keep both with another --name, or replace them with --overwrite."
    )


def _differences(old: RunRecord, new: RunRecord) -> Iterator[str]:
    before, now = _settings(old), _settings(new)
    for key in before | now:
        if before.get(key) != now.get(key):
            yield f"{key}: was {before.get(key, 'not set')}, is {now.get(key, 'not set')}"
    if (old.weights and old.weights.sha256) != (new.weights and new.weights.sha256):
        yield f"weights: were {_described(old.weights)}, are {_described(new.weights)}"
    # An upgrade of evaltrack should not cost hours of results, so built-in networks only get a warning.
    if old.tracker == new.tracker and old.code != new.code and not (new.tracker in TRACKERS and new.weights):
        unknown = any(str(record.code).startswith(UNKNOWN_CODE) for record in (old, new))
        yield "code: no file defines it, so it cannot be compared" if unknown else "code: the source has changed"


def _settings(record: RunRecord) -> dict[str, str]:
    return {
        "tracker": record.tracker,
        "precision": record.precision,
        "seed": str(record.seed),
        **{f"parameter {key}": json.dumps(value, sort_keys=True) for key, value in record.parameters.items()},
        **{f"the file given as {key}": f"sha256 {value[:12]}" for key, value in record.parameter_files.items()},
    }


def _described(weights: WeightsInfo | None) -> str:
    return f"{weights.label} (sha256 {weights.sha256[:12]})" if weights else "none"
