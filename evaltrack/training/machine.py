"""Where a run computes: its device and precision, its loader processes, and its place among `torchrun`'s processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from evaltrack.core.errors import InputError, unknown
from evaltrack.running.machine import usable_cores
from evaltrack.trackers.devices import choose_device, has_fast_bf16

LONGEST_WAIT = timedelta(hours=2)  # one process validates while the others wait; NCCL's own limit is 10 minutes


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: str
    workers: int
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        """Over all processes, each of which must call this."""
        if self.processes > 1:
            values = values.to(self.device)
            distributed.all_reduce(values)
        return values / self.processes

    def wait_for_all(self) -> None:
        self.mean(torch.zeros(1)).item()


@contextmanager
def open_machine(device_name: str, precision: str, workers: int | None) -> Iterator[Machine]:
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if processes > 1 and device_name.partition(":")[0] in ("auto", "cuda") and torch.cuda.is_available():
        device_name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"  # before any use, or each takes memory on the first GPU
    device = choose_device(device_name)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    if precision == "auto":
        precision = "bf16" if has_fast_bf16(device) else "fp32"
    if precision not in ("fp32", "bf16"):
        raise unknown("training precision", precision, ["auto", "fp32", "bf16"])

    cores = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    if workers is None:
        workers = min(cores - 1, max(cores // 4, 1) if device.type == "cpu" else 16)
    threads = torch.get_num_threads()
    torch.set_num_threads(max(min(threads, cores - workers), 1))
    if processes > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
    try:
        yield Machine(device, precision, workers, distributed.get_rank() if processes > 1 else 0, processes)
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"{device} ran out of memory. Split each batch with --set optimisation.passes=4, or lower --batch."
        ) from error
    finally:
        torch.set_num_threads(threads)
        if processes > 1:
            distributed.destroy_process_group()
