"""Set our figures beside the paper's."""

import pandas as pd

from misrank.core.seeding import stream
from misrank.paper.comparison import compare_figures
from misrank.paper.samples import TaskSample
from misrank.runtime.job import Job
from misrank.runtime.results import ResamplingSettings
from misrank.storage.analysis import read_pairs, read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.tables import read_table


def run(job: Job, settings: ResamplingSettings) -> None:
    samples = {
        key: TaskSample(
            read_entries(job.inputs[f"{key}_circuits"]),
            read_scores(job.input(f"{key}_scores")),
            read_pairs(job.input(f"{key}_pairs")),
            task.tolerance,
            task.draws,
            stream(settings.seed, key, "replication"),
        )
        for key, task in settings.tasks.items()
    }
    weights = {key: task.weights for key, task in settings.tasks.items()}
    cases, attempts = (read_table(job.input(n)) for n in ("restoration", "restoration_attempts"))
    rows = compare_figures(samples, weights, cases, attempts, settings.confidence, settings.seed)
    pd.DataFrame(rows).to_csv(job.outputs["replication"], index=False, lineterminator="\n")
