"""Trackers that other packages offer through entry points. None is imported until it is used."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

from evaltrack.core.entry_points import offered
from evaltrack.trackers.registry import TRACKERS

GROUP = "evaltrack.trackers"
_NAME = re.compile(r"\w[\w.-]{0,99}")
_TARGET = re.compile(r"(\w[\w.]*)\s*:\s*([\w.]+)\s*(\[.*\])?")


@dataclass(frozen=True)
class Installed:
    name: str
    package: str
    target: str  # module:Class
    obstacle: str | None  # what is seen to keep it from running, short of importing it


def installed_trackers() -> list[Installed]:
    points = offered(GROUP)
    found = []
    for package, point in points:
        parts = _TARGET.fullmatch(point.value)
        target = f"{parts[1]}:{parts[2]}" if parts else point.value
        rivals = [owner for owner, other in points if other.name == point.name and other.value != point.value]
        rivals += ["evaltrack"] * (point.name in TRACKERS)
        obstacle: str | None
        if not parts:
            obstacle = f"its entry point, {target}, should be module:Class"
        elif rivals:
            obstacle = f"{rivals[0]} has a tracker of that name too; write --tracker {target}"
        elif not _NAME.fullmatch(point.name):
            obstacle = f"a name has only letters, digits and _ . -; write --tracker {target}"
        else:
            obstacle = None if _is_there(parts[1]) else f"its module {parts[1]} is missing"
        found.append(Installed(point.name, package, target, obstacle))
    return found


def _is_there(module: str) -> bool:
    try:
        return find_spec(module.partition(".")[0]) is not None  # looking deeper would import the package
    except ValueError:  # imported already, by other means
        return True
