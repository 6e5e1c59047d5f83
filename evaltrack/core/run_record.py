"""`run.json`: how the results in a folder were produced. Running writes it; scoring reads it if it is there."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.files import write_text

FILE_NAME = "run.json"
FORMAT_VERSION = 2  # 1 had no timings


@dataclass(frozen=True)
class WeightsInfo:
    label: str  # what tables show, such as "compact (shipped)" or a file name
    sha256: str
    trained_on: list[str] | None = None  # such as ["got10k-train"]; None where the file does not say


@dataclass(frozen=True)
class RunRecord:
    tracker: str
    weights: WeightsInfo | None
    parameters: dict[str, Any]
    precision: str
    seed: int
    environment: dict[str, Any] = field(default_factory=dict)  # versions, device, batch: told, never compared
    code: str | None = None  # a hash of the tracker's source
    parameter_files: dict[str, str] = field(default_factory=dict)  # hashes of the files that parameters name
    dataset: str | None = None  # with its split, such as "demo-val": two datasets can share their sequences' names
    timings: list[dict[str, Any]] = field(default_factory=list)  # one for each pass that was tracked to its end

    @property
    def largest_batch(self) -> int:
        """Above 1, time files hold amortised times: each frame has an equal share of its step's."""
        return max(each.get("batch") or 1 for each in (self.environment, self.environment.get("continued_with", {})))

    def save(self, folder: Path) -> None:
        write_text(folder / FILE_NAME, json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "RunRecord | None":
        path = folder / FILE_NAME
        return cls.parse(path.read_bytes(), str(path)) if path.is_file() else None

    @classmethod
    def parse(cls, data: bytes, source: str) -> "RunRecord":
        try:
            fields = json.loads(data)
            if fields.pop("format") > FORMAT_VERSION:
                raise InputError(f"{source} was written by a newer evaltrack. Upgrade evaltrack to read it.")
            weights = fields.pop("weights")
            return cls(weights=weights and WeightsInfo(**weights), **fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{source} is not a run record ({error!r}). Restore it or remove it.") from error
