"""If a circuit's worst knock-out may pass, run all the others on the test prompts too."""

from misrank.examination.completeness import confirm
from misrank.examination.results import KnockOuts
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer
from misrank.storage.examinations import read_result, write_result


class Settings(ModelSettings):
    margin: float
    confidence: float


def run(job: Job, settings: Settings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    knocked = read_result(job.input("knock_outs"), KnockOuts)
    result = confirm(scorer, circuit, knocked, settings.margin, settings.confidence)
    write_result(job.outputs["result"], result)
