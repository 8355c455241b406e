"""Draw a task's prompts, splits and donors, once."""

from misrank.models.architecture import Architecture
from misrank.steps.job import Job
from misrank.storage.prompts import write_prompts
from misrank.storage.text import read_words
from misrank.tasks.build import build_task
from misrank.tasks.splits import Dealer


def run(job: Job) -> None:
    settings = job.settings
    bos = Architecture.read(job.input("architecture")).bos_token_id
    words = {path.stem: read_words(path) for path in job.inputs["words"]}
    task = build_task(settings["builder"], job.input("tokenizer"), bos, words)
    dealer = Dealer(
        task, job.wildcards["task"], settings["seed"], settings["donors"], settings["donor_draws"]
    )
    prompts = dealer.freeze({split: settings[split] for split in ("validation", "test", "bank")})
    write_prompts(job.outputs["prompts"], prompts, task.decode)
