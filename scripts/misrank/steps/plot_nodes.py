"""Draw an examined circuit's nodes by layer, and by the position at which they matter."""

from misrank.report.node_figure import node_figure
from misrank.report.node_map import NodeMap
from misrank.report.style import save
from misrank.runtime.job import Job, StepSettings
from misrank.storage.tables import read_table


class Settings(StepSettings):
    name: str  # of the circuit
    title: str


def run(job: Job, settings: Settings) -> None:
    tables = {name: read_table(job.input(name)) for name in job.inputs}
    figure = node_figure(NodeMap.of(tables, settings.name), f"{settings.name}: {settings.title}")
    save(figure, job.outputs["figure"], job.outputs["pdf"])
