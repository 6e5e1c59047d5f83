"""The options of a run that concern tracking."""

from dataclasses import dataclass

from evaltrack.core.errors import InputError
from evaltrack.running.shards import Shard
from evaltrack.trackers.spec import TrackerSpec

PLUG_IN_TIMEOUT = 300.0  # seconds; some trackers compile their kernels on the first frame
LONGEST_TIMEOUT = 1_000_000


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    precision: str = "fp32"
    seed: int = 0
    batch: int | None = None
    runs: int = 1
    overwrite: bool = False
    workers: int | None = None
    timeout: float | None = None
    shard: Shard | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        for option, value, least, most in (
            ("--runs", self.runs, 1, 999),  # three digits in file names
            ("--batch", self.batch, 1, 999),
            ("--workers", self.workers, 0, 999),
            ("--timeout", self.timeout, 0, LONGEST_TIMEOUT),
        ):
            if value is not None and not least <= value <= most:
                raise InputError(f"{option} must be from {least} to {most:,}, not {value}.")
        if not all(self.devices):
            raise InputError(f"--device {self.device} should be one device or a list, such as cuda:0,cuda:1.")
        if self.workers == 0 and self.needs_workers:
            raise InputError("--workers 0 tracks in this process, so it allows one device, no --cluster or --timeout.")

    @property
    def devices(self) -> list[str]:
        return [name.strip() for name in str(self.device).split(",")]

    @property
    def needs_workers(self) -> bool:
        return bool(self.workers or self.timeout or self.cluster or len(self.devices) > 1)

    def timeout_for(self, spec: TrackerSpec) -> float:
        """0 is no limit."""
        return (0 if spec.built_in else PLUG_IN_TIMEOUT) if self.timeout is None else self.timeout
