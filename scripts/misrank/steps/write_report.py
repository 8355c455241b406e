"""Put the findings, figures, tables and worst pairs on one offline page."""

from misrank.report.labels import task_label
from misrank.report.page import page
from misrank.report.worst_pairs import worst_pairs
from misrank.runtime.job import Job, StepSettings
from misrank.runtime.results import read_scored
from misrank.storage.prompts import read_texts
from misrank.storage.provenance import Ledger
from misrank.storage.tables import read_table


class Settings(StepSettings):
    tasks: dict[str, dict[str, str]]  # each one's labels
    titles: dict[str, str]
    captions: dict[str, str]  # of the curves and drawings, by their files' names


def run(job: Job, settings: Settings) -> None:
    tables = {path.stem: read_table(path) for path in job.inputs["tables"]}
    provenance = {name: Ledger(job.results).record(f"tables/{name}.csv") for name in tables}
    titles, worst = {job.results / name: own for name, own in settings.captions.items()}, {}
    for key, task in settings.tasks.items():
        title = task_label(settings.titles[task["task"]], task["weights"])
        titles |= {path: title for path in job.inputs["scatter"] if path.stem == key}
        misranked = tables["misranked_pairs"]
        if len(own := misranked[misranked["task"] == task["task"]]):
            texts = read_texts(job.input(f"{key}_prompts"), "test")
            worst[title] = worst_pairs(own, *read_scored(job, key), texts)
    summary = job.input("summary").read_text("utf-8")
    html = page(summary, tables, provenance, job.inputs, titles, worst)
    job.outputs["report"].write_text(html, encoding="utf-8")
