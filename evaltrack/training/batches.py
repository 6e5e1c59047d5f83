"""The stream of batches, which is the same from any step onwards however often a run is resumed."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from evaltrack.core.errors import InputError
from evaltrack.trackers.devices import PRECISIONS, autocast
from evaltrack.trackers.transt.architecture import STRIDE
from evaltrack.trackers.transt.backbone import Backbone
from evaltrack.training.machine import Machine
from evaltrack.training.objective import encode
from evaltrack.training.samples import Sample, Samples

MOST_REPLAY_BYTES = 2**31
MOST_CPU_ATTENTION = 4 * 1024**2  # pairs of tokens in one pass: four full-size frames, or about 3 GB


class Batches(Dataset[Sample | Exception]):
    """This process's share of each batch."""

    def __init__(self, samples: Samples, size: int, machine: Machine) -> None:
        if size < machine.processes:
            raise InputError(f"A batch of {size} cannot be shared among {machine.processes} processes. Raise --batch.")
        self.samples, self.size, self.machine = samples, size, machine

    def __getitem__(self, number: int) -> Sample | Exception:
        indices = range(number * self.size + self.machine.rank, (number + 1) * self.size, self.machine.processes)
        try:
            return default_collate([self.samples[index] for index in indices])
        except (InputError, OSError) as error:  # raised in a worker, it would reach the user wrapped in a traceback
            return error

    def split(self, batch: Sample, passes: int) -> list[Sample]:
        """Every process must make the same number of passes, though their shares may differ by one."""
        share = self.size // self.machine.processes
        if not passes and self.machine.device.type == "cpu":
            passes = math.ceil(
                share * self.samples.sampling.frames * self.samples.architecture.grid**4 / MOST_CPU_ATTENTION
            )
        passes = min(max(passes, 1), share)
        return [Sample(*parts) for parts in zip(*(field.tensor_split(passes) for field in batch), strict=True)]

    def crops(self, first: int) -> Iterator[Sample]:
        device = self.machine.device
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=itertools.count(first),
            num_workers=self.machine.workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=_use_one_thread,
        )
        for batch in loader:
            if isinstance(batch, Exception):
                raise batch
            yield Sample(*(part.to(device, non_blocking=True) for part in batch))

    def features(self, first: int, backbone: Backbone, then: Callable[[Sample], Sample]) -> Iterator[Sample]:
        """Through a frozen backbone, and `then` through whatever else is frozen."""
        folded, precision = backbone.folded(), autocast(self.machine.device, self.machine.precision)
        for batch in self.crops(first):
            with torch.no_grad(), precision():
                encoded = then(encode(folded, batch))
            yield encoded

    def with_replay(
        self, first_step: int, fresh: Callable[[int], Iterator[Sample]], channels: int, kept: int, replays: int
    ) -> Iterator[Sample]:
        """Each fresh batch, then `replays` drawn from the last `kept`, which cost neither loading nor the backbone."""
        architecture = self.samples.architecture
        tokens = self.samples.sampling.frames * architecture.grid**2 + (architecture.template_size // STRIDE) ** 2
        batch_bytes = self.size * tokens * channels * PRECISIONS[self.machine.precision].itemsize
        kept = max(min(kept, MOST_REPLAY_BYTES // batch_bytes), 1)
        first = max(first_step // (replays + 1) - kept, 0)
        recent: deque[Sample] = deque(maxlen=kept)
        for number, batch in enumerate(fresh(first), first):
            recent.append(batch)
            done = first_step - number * (replays + 1)  # of this batch's steps, before the run was resumed
            if done <= 0:
                yield batch
            for turn in range(max(done, 1), replays + 1):
                ages = np.random.default_rng([self.samples.seed, number, turn]).integers(
                    len(recent), size=len(batch.boxes)
                )
                yield default_collate([Sample(*(part[row] for part in recent[age])) for row, age in enumerate(ages)])


def _use_one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
