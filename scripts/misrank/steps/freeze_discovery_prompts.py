"""Draw each seed's discovery prompts, which all methods share and no other split holds."""

from dataclasses import replace

from misrank.runtime.job import Job
from misrank.runtime.templates import open_dealer
from misrank.storage.prompts import read_prompts, write_prompts


def run(job: Job) -> None:
    dealer, frozen = open_dealer(job), read_prompts(job.input("prompts"))
    size = job.settings["prompts"]
    splits = {str(seed): dealer.discovery(frozen, seed, size) for seed in job.settings["seeds"]}
    write_prompts(job.outputs["prompts"], replace(frozen, splits=splits), dealer.task.decode)
