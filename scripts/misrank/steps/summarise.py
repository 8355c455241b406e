"""Write the short account that ends a run."""

from misrank.report.summary import summary
from misrank.runtime.job import Job, StepSettings
from misrank.storage.records import read_record
from misrank.storage.tables import read_table


class Settings(StepSettings):
    metric: str
    titles: dict[str, str]
    weights: dict[str, str]
    seeds: int


def run(job: Job, settings: Settings) -> None:
    tables = {name: read_table(job.input(name)) for name in job.inputs if name != "texts"}
    texts = [read_record(path)["texts"] for path in job.inputs["texts"]]
    text = summary(tables, texts, **dict(settings))
    job.outputs["summary"].write_text(text, encoding="utf-8")
