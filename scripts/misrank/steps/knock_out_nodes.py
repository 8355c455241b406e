"""Find the nodes whose loss parts a circuit most from the model, and what it then lacks."""

from misrank.examination.completeness import knock_out
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer, progress
from misrank.storage.examinations import write_result


def run(job: Job, settings: ModelSettings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    result = knock_out(scorer, circuit, progress())
    write_result(job.outputs["result"], result)
