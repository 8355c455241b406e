"""Score what several circuits have in common."""

from misrank.examination.behaviour import core_runs
from misrank.runtime.job import Job, ModelSettings
from misrank.steps.shared.examining import circuits_of, open_scorer
from misrank.storage.examinations import write_result


def run(job: Job, settings: ModelSettings) -> None:
    result = core_runs(open_scorer(job, settings), circuits_of(job))
    write_result(job.outputs["result"], result)
