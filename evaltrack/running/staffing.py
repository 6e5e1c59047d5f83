"""How many lanes each device gets, and how many threads each lane."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from evaltrack.running.jobs import Job
from evaltrack.running.lane import Footprint
from evaltrack.trackers.spec import TrackerSpec
from evaltrack.trackers.weights import Weights

FRAMES_WORTH_A_LANE, FRAMES_WORTH_A_LARGE_NETWORKS_LANE = 100, 10
LARGE_WEIGHTS = 20 * 2**20  # bytes: between the compact networks and a full-size TransT
LANES_ON_A_GPU = 4  # while one has the network running, the others crop


class Site(NamedTuple):
    """One device of one host, with its share of that host's cores."""

    host: str
    number: int
    device: str
    cores: int

    def __str__(self) -> str:
        return f"{self.device} on {self.host}" if self.host else self.device


def sites_of(cores: dict[str, int], devices: list[str]) -> list[Site]:
    return [
        Site(host, number, device, max(count // len(devices), 1))
        for number, device in enumerate(devices)
        for host, count in cores.items()
    ]


@dataclass
class Staffing:
    """Made from all of a command's jobs, done or not: threads decide the rounding, which a rerun must not change."""

    useful: int  # the lanes that the work can keep busy
    requested: bool
    built_in: bool
    footprints: dict[Site, Footprint] = field(default_factory=dict)
    limits: dict[Site, int] = field(default_factory=dict)  # learnt from failures

    @classmethod
    def of(cls, datasets: list[list[Job]], requested: int | None, spec: TrackerSpec) -> "Staffing":
        if requested is not None:
            return cls(max(min(requested, max(map(len, datasets))), 1), True, spec.built_in)
        lengths = [[job.length for job in jobs] for jobs in datasets if jobs]
        side_by_side = max((round(sum(each) / max(each)) for each in lengths), default=1)
        worth_a_lane = FRAMES_WORTH_A_LARGE_NETWORKS_LANE if _is_large(spec) else FRAMES_WORTH_A_LANE
        return cls(max(min(side_by_side, sum(map(sum, lengths)) // worth_a_lane), 1), False, spec.built_in)

    def planned(self, cores: int) -> int:
        """Lanes for a tracker that computes on these cores. One to a core is faster than threads in one lane."""
        return self.useful if self.requested else min(self.useful, cores)

    def own_cores(self, site: Site) -> int:
        return max(site.cores // self.planned(site.cores), 1)

    def threads(self, site: Site) -> int:
        most = os.environ.get("OMP_NUM_THREADS", "")
        return max(min(self.own_cores(site), int(most)), 1) if most.isdigit() else self.own_cores(site)

    def expected(self, site: Site) -> int:
        lanes = self.planned(site.cores)
        if not self.requested and (footprint := self.footprints.get(site)):
            lanes = min(lanes, footprint.copies)
            if footprint.on_gpu:  # a plug-in may need all of its memory
                lanes = min(lanes, LANES_ON_A_GPU if self.built_in else 1)
        return min(lanes, self.limits.get(site, lanes))

    def wanted_now(self, site: Site) -> int:
        """Most lanes wait until the first has shown what the tracker needs."""
        known = self.requested or site in self.footprints
        return self.expected(site) if known else min(self.expected(site), 2 if self.built_in else 1)


def _is_large(spec: TrackerSpec) -> bool:
    """By its weights, since a measured speed would differ from run to run. Models from the hub are all large."""
    if isinstance(spec.weights, Weights):
        return spec.weights.path.stat().st_size > LARGE_WEIGHTS
    return spec.weights is not None
