"""The files of one run on one dataset. Repetitions are counted from 0."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.files import is_clutter, write_text
from evaltrack.running.jobs import Failure, Job, Track

_SUFFIX = re.compile(r"_(time|confidence|\d{3})$")


class RunFolder:
    def __init__(self, path: Path, nested: bool) -> None:
        """`nested` is GOT-10k's layout: a subfolder for each sequence, and a number on the first repetition too."""
        self.path = path
        self.failures = path / "failures"
        self._inputs = path / ".inputs"
        self._nested = nested

    def check_names(self, sequences: list[str]) -> None:
        names = {name.casefold(): name for name in sequences}
        for name in sequences:
            for other in (names[name.casefold()], names.get(_SUFFIX.sub("", name).casefold(), name)):
                if other != name:
                    raise InputError(f"The sequences {name} and {other} would share a result file. Rename one.")

    def has_results(self, sequence: str) -> bool:
        return self._boxes(sequence, 0).exists() or self._boxes(sequence, 1).exists()

    def repetitions(self, sequence: str) -> int:
        return next(repetition for repetition in count() if not self._boxes(sequence, repetition).exists())

    def is_complete(self, job: Job, repetition: int) -> bool:
        times = _read_rows(self._file(job.sequence, "_time"))
        rows = _read_rows(self._boxes(job.sequence, repetition))
        return len(rows) == len(times) == job.length and times[-1].count(",") >= repetition

    def fingerprint(self, sequence: str) -> str | None:
        """That of the job which this sequence's results came from."""
        return next(iter(_read_rows(self._inputs / sequence)), None)

    def own_sequences(self) -> list[str]:
        """Those that evaltrack has written results for, in this run or an earlier one."""
        return sorted(path.name for path in self._inputs.glob("*") if not is_clutter(path.name))

    def other_results(self, known: set[str]) -> list[str]:
        """Files that look like results, of sequences other than these."""
        files = self.path.glob("*/*_001.txt" if self._nested else "*.txt")
        names = (path.stem for path in files if not is_clutter(path.name) and path.parent != self.failures)
        return sorted(name for name in names if name not in known and _SUFFIX.sub("", name) not in known)

    def save(self, track: Track, repetition: int) -> None:
        """The boxes go last, so that where they exist the rest does too."""
        sequence = track.sequence
        write_text(self._inputs / sequence, track.fingerprint + "\n")
        _write_column(self._file(sequence, "_time"), repetition, track.seconds, "{:.8f}")
        confidences = self._file(sequence, "_confidence")
        if confidences.exists() or not np.isnan(track.confidences).all():
            _write_column(confidences, repetition, track.confidences, "{:.6g}")
        write_text(self._boxes(sequence, repetition), format_boxes(track.boxes))

    def save_failure(self, failure: Failure) -> None:
        text = f"{failure}\n\n{failure.traceback}"
        write_text(self.failures / f"{failure.sequence}.log", text.encode(errors="replace").decode())

    def forget_failures(self, sequences: set[str]) -> None:
        for path in list(self.failures.glob("*.log")):
            if path.stem in sequences:
                path.unlink()
        with suppress(OSError):
            self.failures.rmdir()

    def remove(self, sequences: set[str]) -> None:
        """Every repetition of these sequences, and any submission made from them."""
        for path in sorted(self.path.glob("*/*.txt" if self._nested else "*.txt")):
            if path.stem in sequences or _SUFFIX.sub("", path.stem) in sequences:
                for stale in (self.submission(subset=False), self.submission(subset=True), path):
                    stale.unlink(missing_ok=True)
        for sequence in sequences:
            (self._inputs / sequence).unlink(missing_ok=True)
            with suppress(OSError):
                (self.path / sequence).rmdir()

    def submission(self, subset: bool) -> Path:
        return self.path.with_name(f"{self.path.name}{'.subset' if subset else ''}.zip")

    def _boxes(self, sequence: str, repetition: int) -> Path:
        return self._file(sequence, f"_{repetition + 1:03d}" if repetition or self._nested else "")

    def _file(self, sequence: str, suffix: str) -> Path:
        return (self.path / sequence if self._nested else self.path) / f"{sequence}{suffix}.txt"


def format_boxes(boxes: NDArray[np.float64]) -> str:
    """Commas and at most four decimals, which both servers take. Anything not finite is NaN."""
    rows = np.where(np.isfinite(boxes), boxes, np.nan).tolist()
    return "".join(",".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in row) + "\n" for row in rows)


def _read_rows(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").split() if path.is_file() else []


def _write_column(path: Path, column: int, values: NDArray[np.float64], style: str) -> None:
    """Times and confidences have a column for each repetition, as in the GOT-10k toolkit."""
    old = _read_rows(path)
    rows = [row.split(",") for row in old] if len(old) == len(values) else [[] for _ in values]
    for row, value in zip(rows, values.tolist(), strict=True):
        row.extend(["nan"] * (column + 1 - len(row)))
        row[column] = style.format(value)
    write_text(path, "".join(",".join(row) + "\n" for row in rows))
