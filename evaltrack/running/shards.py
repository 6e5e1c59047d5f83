"""`--shard I/N`: every job of an array works out the same split, with no need to talk to the others."""

import heapq
import re
from dataclasses import dataclass, replace

from evaltrack.core.errors import InputError
from evaltrack.dataset_adapters.sequence import Dataset, Sequence
from evaltrack.running.jobs import length_of


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """0/N is N/N, so that an array may count from 0 or from 1."""
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", str(text).strip())
        if not match or not int(match[2]) or int(match[1]) > int(match[2]):
            raise InputError(f"--shard {text} should be I/N, such as 3/8, with I from 1 to N (or from 0 to N-1).")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def of(self, dataset: Dataset) -> Dataset:
        """Longest first, each sequence goes to the shard with the fewest frames so far."""
        lengths = {sequence.name: _length(sequence, dataset) for sequence in dataset.sequences}
        loads, own = [(0, number) for number in range(1, self.count + 1)], set()
        for name in sorted(lengths, key=lambda name: (-lengths[name], name)):
            frames, number = loads[0]
            heapq.heapreplace(loads, (frames + lengths[name], number))
            if number == self.number:
                own.add(name)
        return replace(dataset, sequences=[sequence for sequence in dataset.sequences if sequence.name in own])


def _length(sequence: Sequence, dataset: Dataset) -> int:
    try:
        return length_of(sequence, dataset.labels_hidden)
    except (InputError, OSError):  # the shard that gets it reports the fault
        return 0
