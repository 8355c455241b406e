"""How long the rest of a run will take, from the work that is left and the speed seen so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from statistics import fmean
from typing import NamedTuple

_OVERHEAD = 0.4  # seconds, of any job
_SPEED = 0.2  # a job's time over its estimate, which is cautious, until some have run


class Work(NamedTuple):
    title: str
    kind: Hashable  # jobs of one kind take about equally long
    estimate: Callable[[], float | None]  # in seconds. None while its inputs are not there to tell


class Forecast:
    def __init__(self, jobs: Mapping[str, Work], cores: int) -> None:
        self.jobs, self._cores = jobs, cores
        self.started: dict[str, float] = {}  # when, for the jobs that are running
        self.shares: dict[str, float] = {}
        self.took: dict[str, float] = {}
        self._estimates: dict[Hashable, float | None] = {}

    def finish(self, job: str, now: float) -> None:
        self.took[job] = now - self.started.pop(job, now)

    @property
    def unfinished(self) -> list[Work]:
        return [work for job, work in self.jobs.items() if job not in self.took]

    @property
    def is_partial(self) -> bool:
        """Whether the last forecast left out a job whose model or prompts were still to be made."""
        return any(self._estimates.get(work.kind) is None for work in self.unfinished)

    def seconds_left(self, now: float) -> float:
        running, took = {job: now - start for job, start in self.started.items()}, dict(self.took)
        whole = {j: t / self.shares[j] for j, t in running.items() if self.shares.get(j, 0) > 0.1}
        seen = defaultdict(list)
        for job, seconds in (took | whole).items():
            seen[self.jobs[job].kind].append(seconds)
        for work in {work.kind: work for work in self.jobs.values()}.values():
            if self._estimates.get(work.kind) is None:
                self._estimates[work.kind] = work.estimate()
        typical = {kind: fmean(own) for kind, own in seen.items()}
        long = [kind for kind in typical if (self._estimates[kind] or 0) > 10]
        estimated = sum(self._estimates[kind] or 0 for kind in long)
        speed = sum(typical[kind] for kind in long) / estimated if long else _SPEED
        left = [0.0]
        for job, work in self.jobs.items():
            if job not in took:
                guess = _OVERHEAD + speed * (self._estimates[work.kind] or 0)
                total, spent = whole.get(job, typical.get(work.kind, guess)), running.get(job, 0)
                left.append(max(total - spent, spent / 5 * (job not in whole)))
        return max(sum(left) / self._cores, *left)
