"""Put the findings, figures, tables and worst pairs on one offline page."""

from misrank.report.page import page
from misrank.report.worst_pairs import worst_pairs
from misrank.runtime.job import Job, StepSettings
from misrank.storage.analysis import read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_texts
from misrank.storage.provenance import Ledger
from misrank.storage.tables import read_table


class Settings(StepSettings):
    tasks: dict[str, str]  # the name of each key
    titles: dict[str, str]  # of each key


def run(job: Job, settings: Settings) -> None:
    tables = {path.stem: read_table(path) for path in job.inputs["tables"]}
    provenance = {name: Ledger(job.results).record(f"tables/{name}.csv") for name in tables}
    misranked, worst = tables["misranked_pairs"], {}
    for key, name in settings.tasks.items():
        if len(own := misranked[misranked["task"] == name]):
            entries = read_entries(job.inputs[f"{key}_circuits"])
            scores = read_scores(job.input(f"{key}_scores"))
            texts = read_texts(job.input(f"{key}_prompts"), "test")
            worst[settings.titles[key]] = worst_pairs(own, entries, scores, texts)
    summary = job.input("summary").read_text("utf-8")
    html = page(summary, tables, provenance, job.inputs, settings.titles, worst)
    job.outputs["report"].write_text(html, encoding="utf-8")
