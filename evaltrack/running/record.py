"""What a run's results depend on, as it goes into `run.json`."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evaltrack.core.files import sha256
from evaltrack.core.run_record import RunRecord
from evaltrack.running.settings import Settings
from evaltrack.trackers.spec import TrackerSpec


def describe(spec: TrackerSpec, settings: Settings, dataset_key: str) -> RunRecord:
    files = {key: value for key, value in spec.parameters.items() if isinstance(value, str | Path)}
    return RunRecord(
        spec.source,
        spec.weights.info if spec.weights else None,
        json.loads(json.dumps(spec.parameters, default=_plain)),  # as they will be when read back
        settings.precision,
        settings.seed,
        code=spec.code,
        dataset=dataset_key,
        parameter_files={key: sha256(Path(path)) for key, path in files.items() if os.path.isfile(path)},  # noqa: PTH113
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def digest(record: RunRecord) -> str:
    return hashlib.sha256(json.dumps(asdict(record), sort_keys=True).encode()).hexdigest()[:16]


def continued(record: RunRecord, machine: dict[str, Any], batch: int) -> RunRecord:
    """The record of a folder that is added to, perhaps on another machine. It keeps the largest batch used there."""
    now = {"evaltrack": version("evaltrack"), **machine}
    environment = record.environment or now
    if not now.items() <= environment.items():
        environment = environment | {"continued_with": now}
    return replace(record, environment=environment | {"batch": max(batch, record.largest_batch)})
