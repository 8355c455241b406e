"""Resample a task's prompts, to see which misrankings are more than noise."""

from misrank.analysis.bootstrap import bootstrap
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.runtime.job import Job, StepSettings
from misrank.storage.analysis import read_pairs, read_scores, write_bootstrap


class Settings(StepSettings):
    tolerance: Tolerance
    draws: int
    confidence: float
    seed: int


def run(job: Job, settings: Settings) -> None:
    result = bootstrap(
        read_scores(job.input("scores")),
        read_pairs(job.input("pairs")),
        settings.tolerance,
        settings.draws,
        settings.confidence,
        stream(settings.seed, job.wildcards["task"], "bootstrap"),
    )
    write_bootstrap(job.outputs["bootstrap"], result)
