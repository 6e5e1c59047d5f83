import sys
from typing import Any

from tqdm import tqdm


def progress_bar(title: str, total: int, unit: str, delay: float = 0) -> "tqdm[Any]":
    """Shows the time left. In a job's log file, it updates twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=title,
        total=total,
        unit=f" {unit}",
        delay=delay,
        mininterval=interval,
        maxinterval=2 * interval,
        miniters=1,
        smoothing=0.05,
        file=sys.stderr,
    )


def beside_bars() -> Any:
    """A context in which to log without tearing a bar."""
    return tqdm.external_write_mode(file=sys.stderr)
