"""Score a circuit, its complement, and random circuits of its size."""

from misrank.examination.behaviour import behaviour
from misrank.models.tokens import read_tokenizer
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer, progress
from misrank.storage.examinations import write_result


def run(job: Job, settings: ModelSettings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    result = behaviour(scorer, circuit, read_tokenizer(job.input("tokenizer")), progress())
    write_result(job.outputs["result"], result)
