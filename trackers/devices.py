"""`--device` and `--precision`, for trackers and training that run on PyTorch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import torch

from evaltrack.core.errors import InputError

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of these for a missing device
        reason = str(error).splitlines()[0][:200]
        raise InputError(f"--device {name} cannot be used here ({reason}). Try auto or cpu.") from error


def autocast(device: torch.device, precision: str) -> Callable[[], AbstractContextManager[None]]:
    """Makes contexts in which networks compute at `precision`."""
    if precision == "int8":
        raise InputError("--precision int8 is only for tracking with transt and int_transt. Try bf16 or fp32.")
    if precision not in PRECISIONS:
        raise InputError(f"Unknown --precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    return partial(_computing_at, device, precision)


@contextmanager
def _computing_at(device: torch.device, precision: str) -> Iterator[None]:
    # cuDNN's default is TF32, which is too coarse to give the official boxes.
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        reduced = precision != "fp32"
        with torch.autocast(device.type, PRECISIONS[precision] if reduced else None, enabled=reduced):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
