"""Draw faithfulness against quality, for one task."""

from misrank.report.scatter import scatter_figure
from misrank.report.style import save
from misrank.runtime.job import Job
from misrank.storage.tables import read_table


def run(job: Job) -> None:
    tables = {name: read_table(job.input(name)) for name in job.inputs}
    own = {name: table[table["task"] == job.settings["task"]] for name, table in tables.items()}
    save(scatter_figure(job.settings["title"], **own), job.outputs["figure"])
