"""Write the short account that ends a run."""

from misrank.report.summary import summary
from misrank.steps.job import Job
from misrank.storage.tables import read_table


def run(job: Job) -> None:
    text = summary({name: read_table(job.input(name)) for name in job.inputs}, **job.settings)
    job.outputs["summary"].write_text(text, encoding="utf-8")
