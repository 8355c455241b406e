"""What the steps that gather several tasks' results have in common."""

from misrank.analysis.cells import TaskResult
from misrank.core.tolerance import Tolerance
from misrank.runtime.job import Job, StepSettings
from misrank.storage.analysis import read_bootstrap, read_pairs, read_scores
from misrank.storage.circuits import read_entries


class TaskLabels(StepSettings):
    suite: str
    task: str
    weights: str
    methods: list[str]

    @property
    def labels(self) -> dict[str, str]:
        return {"suite": self.suite, "task": self.task, "weights": self.weights}


class TaskSettings(TaskLabels):
    tolerance: Tolerance
    draws: int


class ResamplingSettings(StepSettings):
    tasks: dict[str, TaskSettings]
    seed: int
    confidence: float


def read_result(job: Job, key: str, task: TaskLabels) -> TaskResult:
    return TaskResult(
        **task.labels,
        methods=task.methods,
        entries=read_entries(job.inputs[f"{key}_circuits"]),
        scores=read_scores(job.input(f"{key}_scores")),
        pairs=read_pairs(job.input(f"{key}_pairs")),
        bootstrap=read_bootstrap(job.input(f"{key}_bootstrap")),
    )
