"""Run a circuit without each node, and without the edges that a gradient picks."""

from misrank.examination.minimality import leave_out
from misrank.runtime.job import Job
from misrank.steps.shared.examining import RunAllSettings, circuits_of, open_scorer, progress
from misrank.storage.examinations import write_result


def run(job: Job, settings: RunAllSettings) -> None:
    scorer, (circuit,) = open_scorer(job, settings), circuits_of(job)
    result = leave_out(scorer, circuit, settings.run_all, progress())
    write_result(job.outputs["result"], result)
