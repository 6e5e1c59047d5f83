"""Keeps lanes supplied with sequences, and replaces those that are lost. Cores, GPUs and clusters all go through it."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from time import sleep
from typing import Any

from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of, some_of
from evaltrack.running.backlog import STRIKES_TO_RUN_ALONE, Backlog
from evaltrack.running.hosts import Hosts, Link
from evaltrack.running.jobs import Failure, Job, Track, is_out_of_memory
from evaltrack.running.lane import Order, Report
from evaltrack.running.progress import beside_bars
from evaltrack.running.settings import Settings
from evaltrack.running.staffing import Site, Staffing, sites_of
from evaltrack.running.timing import Tally
from evaltrack.running.worker import EXIT_SECONDS, Lost
from evaltrack.trackers.spec import TrackerSpec

log = logging.getLogger("evaltrack")

POLL_SECONDS = 1.0  # for hosts that join
STARTS_ALLOWED = 3  # for a site whose lanes are killed before they are ready


@dataclass(eq=False)
class _Post:
    """A lane as the pool knows it."""

    site: Site
    link: Link
    seed: int | None = None  # that its tracker was ordered with
    asked: Future[Report] | None = None
    last: Report | None = None
    jobs: dict[str, Job] = field(default_factory=dict)
    frames_left: int = 0
    most_jobs: float = math.inf  # lowered when memory runs out


class Pool:
    """The lanes of one tracker. They serve one dataset or repetition after another, until `close`."""

    def __init__(self, spec: TrackerSpec, settings: Settings, hosts: Hosts, staffing: Staffing) -> None:
        self._spec, self._settings, self._hosts, self._staffing = spec, settings, hosts, staffing
        self._posts: list[_Post] = []
        self._proven: set[Site] = set()  # where the tracker has been built
        self._false_starts: Counter[Site] = Counter()
        self.environment: dict[str, Any] = {}  # the first lane's

    def track(
        self, jobs: list[Job], seed: int, tally: Tally, advance: Callable[[int], object]
    ) -> Iterator[Track | Failure]:
        """Each job's outcome as it ends. `advance` is told of frames that are done with, tracked or not."""
        self._backlog, self._tally = Backlog(jobs), tally
        left = self._frames_left()
        while self._backlog or any(post.jobs for post in self._posts):
            sites = sites_of(self._hosts.cores(), self._settings.devices)
            self._hire(sites)
            fair_share = self._frames_left() / max(sum(map(self._staffing.expected, sites)), 1)
            for post in self._posts:
                post.asked = post.asked or self._ask(post, seed, fair_share)
            if asked := [post.asked for post in self._posts if post.asked]:
                wait(asked, POLL_SECONDS, FIRST_COMPLETED)
            else:
                sleep(POLL_SECONDS)
            for post in [post for post in self._posts if post.asked and post.asked.done()]:
                yield from self._hear(post)
            advance(left - (left := self._frames_left()))

    def close(self) -> None:
        def end(post: _Post) -> None:
            post.link.close(0 if post.asked or self._spec.built_in else EXIT_SECONDS)

        with ThreadPoolExecutor(max(len(self._posts), 1)) as together:
            list(together.map(end, self._posts))
        self._posts = []

    def _frames_left(self) -> int:
        return self._backlog.frames + sum(post.frames_left for post in self._posts)

    def _hire(self, sites: list[Site]) -> None:
        """Each site gets a first lane before any gets a second."""
        counts = Counter(post.site for post in self._posts)
        openings = [(rank, site) for site in sites for rank in range(counts[site], self._staffing.wanted_now(site))]
        unclaimed = len(self._backlog) - sum(not post.jobs for post in self._posts)
        for _, site in sorted(openings, key=lambda opening: opening[0])[: max(unclaimed, 0)]:
            timeout = self._settings.timeout_for(self._spec)
            self._posts.append(_Post(site, self._hosts.start(site.host, self._staffing.threads(site), timeout)))

    def _ask(self, post: _Post, seed: int, fair_share: float) -> Future[Report] | None:
        site, settings = post.site, self._settings
        if post.seed != seed or not post.last:
            post.seed, post.last = seed, None
            cores = self._staffing.own_cores(site), site.cores
            return post.link.ask(Order(self._spec, site.device, settings.precision, seed, settings.batch, *cores))
        room = int(min(post.last.batch, post.most_jobs)) - len(post.jobs)
        jobs = self._backlog.take(list(post.jobs.values()), room, fair_share - post.frames_left)
        post.jobs |= {job.sequence: job for job in jobs}
        post.frames_left += sum(job.length for job in jobs)
        if not post.jobs:
            return None
        working = sum(bool(each.jobs) for each in self._posts)
        self._tally.note_work(post.last.environment, len(post.jobs), working, self._staffing.threads(site))
        return post.link.ask(jobs)

    def _hear(self, post: _Post) -> list[Track | Failure]:
        assert post.asked
        answer, post.asked = post.asked, None
        try:
            post.last = report = answer.result()
        except (Lost, InputError) as error:
            if not post.jobs:
                self._failed_to_start(post, error)
                return []
            if isinstance(error, Lost):
                return self._lose(post, error)
            raise
        self._proven.add(post.site)
        self.environment = self.environment or report.environment
        if report.footprint:
            self._staffing.footprints.setdefault(post.site, report.footprint)
        self._tally.meter.add(**report.spent)
        post.frames_left = report.frames_left
        starved = [each for each in report.outcomes if isinstance(each, Failure) and is_out_of_memory(each.message)]
        outcomes = [each for each in report.outcomes if each not in starved] if starved else report.outcomes
        held = len(post.jobs)
        for outcome in outcomes:
            del post.jobs[outcome.sequence]
        return outcomes + (self._make_room(post, starved, held) if starved else [])

    def _make_room(self, post: _Post, starved: list[Failure], held: int) -> list[Failure]:
        """The engine has tried smaller steps. That leaves fewer sequences in the lane, then fewer lanes."""
        jobs = [post.jobs.pop(failure.sequence) for failure in starved]
        if held > 1:
            post.most_jobs = min(held // 2, post.most_jobs)
            _warn(f"Memory ran out on {post.site}. Going on with batches of {post.most_jobs}.")
        elif self._has_company(post):
            self._retire(post, "Memory ran out.")
        else:
            return starved
        for job in jobs:
            self._backlog.put_back(job)
        return []

    def _lose(self, post: _Post, loss: Lost) -> list[Track | Failure]:
        self._dismiss(post)
        first, *others = jobs = list(post.jobs.values())
        if not others and (not loss.killed or self._backlog.is_suspect(first)):
            return [Failure(first.sequence, loss.frame, f"The tracker's process {loss.cause}.", loss.details)]
        _warn(f"A worker on {post.site} {loss.cause}. Trying again: {some_of(post.jobs)}.")
        for job in jobs:
            self._backlog.put_back(job, 1 if loss.killed else STRIKES_TO_RUN_ALONE)
        return []

    def _failed_to_start(self, post: _Post, error: Lost | InputError) -> None:
        """Ends the run, unless others show that the tracker itself is sound."""
        site = post.site
        if isinstance(error, Lost):
            self._false_starts[site] += 1
            if error.killed and self._false_starts[site] < STARTS_ALLOWED:
                self._dismiss(post)
                return
            error = InputError(f"The process that was creating {self._spec.source} {error.cause}.\n{error.details}")
        crowded = self._has_company(post) and (site in self._proven or is_out_of_memory(str(error)))
        bad_node = site.host and self._proven and len(self._posts) > 1
        if not (crowded or bad_node):
            raise InputError(f"On {site.host}: {error}") if site.host else error
        self._retire(post, str(error))

    def _has_company(self, post: _Post) -> bool:
        return any(other.site == post.site for other in self._posts if other is not post)

    def _retire(self, post: _Post, reason: str) -> None:
        self._dismiss(post)
        self._staffing.limits[post.site] = left = sum(other.site == post.site for other in self._posts)
        _warn(f"Going on with {count_of(left, 'worker')} on {post.site}. {reason}")

    def _dismiss(self, post: _Post) -> None:
        self._posts.remove(post)
        post.link.close(0)


def _warn(text: str) -> None:
    with beside_bars():
        log.warning(text)
