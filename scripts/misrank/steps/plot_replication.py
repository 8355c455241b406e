"""Draw our misranking rates beside the paper's."""

import pandas as pd

from misrank.paper.plot import replication_figure
from misrank.report.style import save
from misrank.runtime.job import Job, StepSettings


def run(job: Job, settings: StepSettings) -> None:
    save(replication_figure(pd.read_csv(job.input("replication"))), *job.outputs.values())
