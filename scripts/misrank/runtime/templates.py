"""What the steps that draw prompts have in common."""

from misrank.models.architecture import Architecture
from misrank.runtime.job import Job
from misrank.tasks.base import Materials, build_task
from misrank.tasks.files.text import read_words
from misrank.tasks.splits import Dealer


def open_dealer(job: Job) -> Dealer:
    name, settings = job.wildcards["task"], job.settings
    architecture = Architecture.read(job.input("architecture"))
    tokenizer = job.input("tokenizer") if "tokenizer" in job.inputs else None
    words = {path.stem: read_words(path) for path in job.inputs["words"]}
    task = build_task(settings["builder"], Materials(name, architecture, tokenizer, words))
    return Dealer(task, name, settings["seed"], settings["donors"], settings["donor_draws"])
