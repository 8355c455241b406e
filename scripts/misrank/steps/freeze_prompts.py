"""Draw a task's prompts, splits and donors, once."""

from misrank.runtime.job import Job
from misrank.runtime.templates import open_dealer
from misrank.storage.prompts import write_prompts


def run(job: Job) -> None:
    dealer = open_dealer(job)
    prompts = dealer.freeze({name: job.settings[name] for name in ("validation", "test", "bank")})
    write_prompts(job.outputs["prompts"], prompts, dealer.task.decode)
