"""Take out what a circuit can spare on the validation prompts, and test what is left."""

from misrank.examination.minimality import trim
from misrank.examination.results import LeftOut
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer, progress
from misrank.storage.examinations import read_result, write_result


class Settings(ModelSettings):
    margin: float


def run(job: Job, settings: Settings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    left_out = read_result(job.input("left_out"), LeftOut)
    result = trim(scorer, circuit, left_out, settings.margin, progress())
    write_result(job.outputs["result"], result)
