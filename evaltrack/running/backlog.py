"""The sequences that no lane holds, and which of them a lane should get."""

from bisect import bisect_right, insort
from collections import Counter
from operator import attrgetter

from evaltrack.running.jobs import Job

STRIKES_TO_RUN_ALONE = 2

_length = attrgetter("length")


class Backlog:
    def __init__(self, jobs: list[Job]) -> None:
        self._waiting = sorted(jobs, key=_length)
        self._suspects: list[Job] = []
        self._strikes: Counter[str] = Counter()
        self.frames = sum(map(_length, jobs))

    def __len__(self) -> int:
        return len(self._waiting) + len(self._suspects)

    def take(self, held: list[Job], room: int, allowance: float) -> list[Job]:
        """For a lane with these jobs, `room` for more, and `allowance` frames short of its fair share of the work.

        The longest go first, so that none is left to run alone at the end. An empty lane always gets one.
        """
        taken: list[Job] = []
        if self._suspects and not held:
            taken.append(self._suspects.pop())
        elif not any(map(self.is_suspect, held)):
            while self._waiting and len(taken) < room:
                fitting = bisect_right(self._waiting, allowance, key=_length) if held or taken else len(self._waiting)
                if not fitting:
                    break
                taken.append(self._waiting.pop(fitting - 1))
                allowance -= taken[-1].length
        self.frames -= sum(map(_length, taken))
        return taken

    def put_back(self, job: Job, strikes: int = 0) -> None:
        """A job that may have ended its lane gets the next one to itself, so that it can cost no other."""
        self._strikes[job.sequence] += strikes
        insort(self._suspects if self.is_suspect(job) else self._waiting, job, key=_length)
        self.frames += job.length

    def is_suspect(self, job: Job) -> bool:
        return self._strikes[job.sequence] >= STRIKES_TO_RUN_ALONE
