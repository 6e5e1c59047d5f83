"""Reads a submission zip as its server will, which is far less forgiving than `evaltrack score`."""

import io
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.dataset_adapters.sequence import Dataset
from evaltrack.dataset_adapters.zips import Zip
from evaltrack.running.submission import Entry, review

MAX_MEMBER_BYTES = 2**20  # the longest test video takes a quarter of this at full precision

_REPACK = "`evaltrack pack` writes the zip that the server wants."


def check_upload(path: Path, dataset: Dataset, notes: list[str], faults: list[str]) -> None:
    try:
        upload = _Upload(Zip(path))
    except InputError as error:
        faults.append(str(error))
        return
    read = upload.got10k_entry if dataset.name == "got10k" else upload.trackingnet_entry
    faults += review(dataset, read, strict=True).faults
    if unused := [name for name in upload.names if name not in upload.used]:
        notes.append(f"{count_of(len(unused), 'file')} in the zip served no sequence here: {some_of(unused)}")
    if dataset.name == "trackingnet" and (nested := sorted(name for name in upload.used if "/" in name)):
        notes.append(f"The server asks for a flat zip, though its published code would find {some_of(nested)}")


class _Upload:
    def __init__(self, archive: Zip) -> None:
        self._archive = archive
        self.names = [name for name in archive.names() if "__MACOSX" not in name]
        self.used: set[str] = set()
        self._by_sequence = defaultdict(list)
        for name in self.names:
            if match := re.search(r"([^/\\]+?)(_\d{1,3}|_time)?\.txt$", name[-300:], re.IGNORECASE):
                self._by_sequence[match[1]].append(name)

    def got10k_entry(self, sequence: str) -> Entry:
        own = f"{sequence}/{sequence}"
        # The toolkit takes anything that matches `_[0-9]*.txt` for a further run, `_001 copy.txt` included.
        runs = [name for name in self.names if name.startswith(own) and re.fullmatch(r"_\d.*\.txt", name[len(own) :])]
        times = [name for name in self._by_sequence[sequence] if name == f"{own}_time.txt"]
        self.used.update(runs, times)
        if f"{own}_001.txt" not in runs and (others := self._by_sequence[sequence]) and others != times:
            raise InputError(f"the server looks for {own}_001.txt, and the zip has {some_of(others)}. {_REPACK}")
        if len(set(runs)) < len(runs) or len(times) > 1 or any(not name[len(own) + 1 : -4].isdigit() for name in runs):
            raise InputError(f"the zip has a repeated or stray file among {some_of(runs + times)}. Remove it.")
        return Entry({name: self._boxes(name) for name in runs}, {name: self._table(name).ravel() for name in times})

    def trackingnet_entry(self, sequence: str) -> Entry:
        """The server takes the one member whose path contains the file's name; with none or several, zeros."""
        matches = [name for name in self.names if f"{sequence}.txt" in name]
        self.used.update(matches)
        if len(matches) > 1:
            raise InputError(f"the server would match {some_of(matches)}, and so score it as zeros. Keep one.")
        return Entry({name: self._boxes(name) for name in matches}, {})

    def _boxes(self, name: str) -> NDArray[np.float64]:
        table = self._table(name)
        if table.size and table.shape[1] != 4:
            raise InputError(f"{name} has {table.shape[1]} numbers in a row, not x,y,w,h. {_REPACK}")
        return table.reshape(-1, 4)

    def _table(self, name: str) -> NDArray[np.float64]:
        text = self._archive.read(name, MAX_MEMBER_BYTES).decode(errors="replace")
        try:
            return np.loadtxt(io.StringIO(text), delimiter=",", comments=None, ndmin=2) if text.strip() else np.empty(0)
        except ValueError as error:
            cause = str(error).partition(";")[0].rstrip(".")
            raise InputError(f"{name} is not plain numbers between commas ({cause}). {_REPACK}") from error
