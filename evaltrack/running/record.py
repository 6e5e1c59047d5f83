"""What a run's results depend on, as it goes into `run.json`."""

import json
import os
import platform
import sys
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.files import sha256
from evaltrack.core.run_record import RunRecord
from evaltrack.running.engine import Engine
from evaltrack.trackers.spec import TrackerSpec


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    precision: str = "fp32"
    seed: int = 0
    batch: int | None = None
    runs: int = 1
    overwrite: bool = False

    def __post_init__(self) -> None:
        for option, value in (("--runs", self.runs), ("--batch", self.batch)):
            if value is not None and not 1 <= value <= 999:  # runs have three digits in file names
                raise InputError(f"{option} must be from 1 to 999, not {value}.")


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


def environment(engine: Engine) -> dict[str, Any]:
    loaded: dict[str, Any] = {
        name: str(sys.modules[name].__version__) for name in ("numpy", "cv2", "torch") if name in sys.modules
    }
    found: dict[str, Any] = {
        "evaltrack": version("evaltrack"),
        "python": platform.python_version(),
        **loaded,
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "device": engine.device,
        "batch": engine.batch,
    }
    if engine.device and engine.device.startswith("cuda") and "torch" in sys.modules:
        found["gpu"] = sys.modules["torch"].cuda.get_device_name(engine.device)
    return found


def continued(earlier: RunRecord, now: dict[str, Any]) -> RunRecord:
    """The record of a folder that is added to, perhaps on another machine."""
    if now.items() <= earlier.environment.items():
        return earlier
    return replace(earlier, environment=earlier.environment | {"continued_with": now})
