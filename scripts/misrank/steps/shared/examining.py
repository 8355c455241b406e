"""What the steps of `examine` that run the model have in common."""

from misrank.core.circuit import Circuit
from misrank.examination.runner import Report
from misrank.runtime.job import Job, ModelSettings, Progress
from misrank.scoring.in_memory import Scorer
from misrank.steps.shared.models import open_model


class RunAllSettings(ModelSettings):
    run_all: bool


def open_scorer(job: Job, settings: ModelSettings) -> Scorer:
    return Scorer(open_model(job, settings), job.prompts(), job.batch_size)


def circuits_of(job: Job) -> list[Circuit]:
    return [entry.circuit for entry in job.entries()]


def progress() -> Report:
    return Progress(1, "circuit").reach
