"""Resample a task's prompts, to see which misrankings are more than noise."""

from misrank.analysis.bootstrap import bootstrap
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.runtime.job import Job
from misrank.storage.analysis import read_pairs, read_scores, write_bootstrap


def run(job: Job) -> None:
    settings = job.settings
    result = bootstrap(
        read_scores(job.input("scores")),
        read_pairs(job.input("pairs")),
        Tolerance(settings["atol"], settings["rtol"]),
        settings["draws"],
        settings["confidence"],
        stream(settings["seed"], job.wildcards["task"], "bootstrap"),
    )
    write_bootstrap(job.outputs["bootstrap"], result)
