"""Draw the circuits of a task's curves, at the share of the recommended one."""

from misrank.core.circuit import Circuit
from misrank.core.scored import Ranking
from misrank.report.drawing import Side
from misrank.runtime.job import Job
from misrank.steps.shared.drawings import DrawingSettings, save_drawings
from misrank.storage.sweeps import read_sweeps
from misrank.storage.tables import read_table


class Settings(DrawingSettings):
    task: str = ""
    q_level: float = 0  # which the records of earlier releases hold


def run(job: Job, settings: Settings) -> None:
    share: float = 1
    ranking: Ranking = "magnitude"
    if path := job.optional("recommendation"):
        for row in read_table(path).to_dict("records"):
            if row["task"] == settings.task:
                share = row["share"]
                ranking = "signed" if row["ranking"] == "signed" else "magnitude"
    sides = []
    for place, title in enumerate(settings.titles):
        source = read_sweeps(job.inputs[f"circuit_{place}"])[0].source
        if isinstance(source, Circuit):
            sides.append(Side(title, source))
        else:
            top = source.on_curve(max(int(share * source.count), source.smallest), ranking)
            sides.append(Side(title, top, source.of(top)))
    save_drawings(job, sides)
