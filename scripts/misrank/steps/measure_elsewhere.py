"""Read a further prompt file, and score the circuits on it."""

from dataclasses import replace
from functools import partial

from misrank.engine.likelihood import log_probabilities
from misrank.examination.behaviour import elsewhere
from misrank.inputs.prompts import Reading, ask_about_spaces, read_file
from misrank.models.tokens import read_tokenizer
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer, progress
from misrank.storage.examinations import write_result


class Settings(ModelSettings):
    reading: Reading


def run(job: Job, settings: Settings) -> None:
    scorer, tokenizer = open_scorer(job, settings), read_tokenizer(job.input("tokenizer"))
    path, reading, shape = job.input("also"), settings.reading, job.architecture()
    likelihood = partial(log_probabilities, scorer.model, batch_size=job.batch_size)
    spaced = ask_about_spaces(path, reading, tokenizer, shape, likelihood)
    prompts = read_file(path, job.optional("seen"), reading, tokenizer, shape, spaced).frozen
    result = elsewhere(replace(scorer, prompts=prompts), circuits_of(job), progress())
    write_result(job.outputs["result"], result)
