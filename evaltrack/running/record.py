"""What a run's results depend on, and how that differs from an earlier run's."""

import json
import os
import platform
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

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


def describe(spec: TrackerSpec, settings: Settings) -> RunRecord:
    files = {key: value for key, value in spec.parameters.items() if isinstance(value, str | Path)}
    return RunRecord(
        spec.source,
        spec.weights.info if spec.weights else None,
        json.loads(json.dumps(spec.parameters, default=_plain)),  # as they will be when read back
        settings.precision,
        settings.seed,
        code=spec.code,
        parameter_files={key: sha256(Path(path)) for key, path in files.items() if os.path.isfile(path)},  # noqa: PTH113
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def environment(engine: Engine) -> dict[str, Any]:
    loaded = {name: str(sys.modules[name].__version__) for name in ("numpy", "cv2", "torch") if name in sys.modules}
    found = {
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


def differences(old: RunRecord, new: RunRecord, *, compare_code: bool) -> Iterator[str]:
    before, now = _compared(old), _compared(new)
    for key in dict.fromkeys([*before, *now]):
        if before.get(key) != now.get(key):
            yield f"{key}: was {before.get(key, 'not set')}, is {now.get(key, 'not set')}"
    if (old.weights and old.weights.sha256) != (new.weights and new.weights.sha256):
        was, is_ = (
            f"{each.label} (sha256 {each.sha256[:12]})" if each else "none" for each in (old.weights, new.weights)
        )
        yield f"weights: were {was}, are {is_}"
    if compare_code and old.tracker == new.tracker and old.code != new.code:
        unknown = any(str(record.code).startswith("unknown") for record in (old, new))
        yield "code: " + (
            "cannot be compared, as no file defines it" if unknown else "the tracker's source has changed"
        )


def _compared(record: RunRecord) -> dict[str, str]:
    return {
        "tracker": record.tracker,
        "precision": record.precision,
        "seed": str(record.seed),
        **{f"parameter {key}": json.dumps(value, sort_keys=True) for key, value in record.parameters.items()},
        **{f"the file given as {key}": f"sha256 {value[:12]}" for key, value in record.parameter_files.items()},
    }
