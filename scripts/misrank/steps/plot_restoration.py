"""Draw the repair rate beside both controls."""

from misrank.report.restoration import restoration_figure
from misrank.report.style import save
from misrank.runtime.job import Job, StepSettings
from misrank.storage.tables import read_table


def run(job: Job, settings: StepSettings) -> None:
    save(restoration_figure(read_table(job.input("restoration_summary"))), *job.outputs.values())
