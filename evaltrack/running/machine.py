"""What this process may use of its machine, which in a container or a batch job is less than the machine has."""

import math
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

import psutil

CONTROL_GROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas)])


def room_for_copies() -> int:
    """How many processes like this one fit in memory, with half of what is free kept for their peaks."""
    own = psutil.Process().memory_info().rss
    limits = [limit[0] - own for limit in _limits("memory", "memory.max", "memory.limit_in_bytes")]
    return 1 + max(min([psutil.virtual_memory().available, *limits]), 0) // (2 * own)


def has_opened_gpu() -> bool:
    """Whichever library did so."""
    return "/dev/nvidia" in _read(Path("/proc/self/maps"))


def describe(device: str | None) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", _read(Path("/proc/cpuinfo")))
    found: dict[str, Any] = {
        "python": platform.python_version(),
        **{name: str(sys.modules[name].__version__) for name in ("numpy", "cv2", "torch") if name in sys.modules},
        "platform": platform.platform(),
        "cpu": model[1] if model else platform.machine(),
        "cores": usable_cores(),
        "device": device,
    }
    if device and device.startswith("cuda") and (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        found["gpu"] = torch.cuda.get_device_name(device)
    return found


def _limits(controller: str, *files: str) -> list[list[int]]:
    """The numbers in these files, for each Linux control group (version 1 or 2) that limits this process."""
    found = []
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                words = " ".join(_read(CONTROL_GROUPS / controllers / group / file) for file in files).split()
                if words and all(map(str.isdigit, words)):  # "max" and -1 stand for no limit
                    found.append([int(word) for word in words])
    return found


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
