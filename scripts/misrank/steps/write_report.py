"""Put the findings, figures, tables and worst pairs on one offline page."""

from misrank.report.labels import task_label
from misrank.report.page import page
from misrank.report.worst_pairs import worst_pairs
from misrank.runtime.job import Job
from misrank.storage.analysis import read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_texts
from misrank.storage.provenance import FORMAT, Ledger
from misrank.storage.tables import read_table


def run(job: Job) -> None:
    ledger = Ledger(job.input("summary").parent)
    tables = {path.stem: read_table(path) for path in job.inputs["tables"]}
    provenance = {p.stem: FORMAT.read_json(ledger.record_path(p)) for p in job.inputs["tables"]}
    captions = {
        path.stem: " ".join(path.read_text("utf-8").split()) for path in job.inputs["captions"]
    }
    misranked, worst, titles = tables["misranked_pairs"], {}, {}
    for key, task in job.settings["tasks"].items():
        titles[key] = task_label(task["title"], task["weights"])
        if len(own := misranked[misranked["task"] == task["task"]]):
            entries, scores = (
                read_entries(job.inputs[f"{key}_circuits"]),
                read_scores(job.input(f"{key}_scores")),
            )
            worst[titles[key]] = worst_pairs(
                own, entries, scores, read_texts(job.input(f"{key}_prompts"), "test")
            )
    subjects = {
        "scatter": "faithfulness against quality, on {}",
        "bands": "misranking by edit band, for {}",
        "methods": "the methods side by side, for {}",
        "restoration": "the repair rate beside both controls",
    }
    figures = {
        kind: [
            (subject.format(titles.get(path.stem, path.stem)), path) for path in job.inputs[kind]
        ]
        for kind, subject in subjects.items()
    }
    html = page(
        job.input("summary").read_text("utf-8"), tables, captions, provenance, figures, worst
    )
    job.outputs["report"].write_text(html, encoding="utf-8")
