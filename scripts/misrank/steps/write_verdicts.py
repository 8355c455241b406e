"""Rank each user task's circuits, and say whether faithfulness agrees."""

import pandas as pd

from misrank.analysis.verdict import Comparison
from misrank.core.seeding import stream
from misrank.report.verdict import notes_text, verdict_text
from misrank.runtime.job import Job
from misrank.runtime.results import ResamplingSettings, read_scored
from misrank.storage.records import write_record
from misrank.storage.tables import write_table


def run(job: Job, settings: ResamplingSettings) -> None:
    texts = {}
    tables: dict[str, list[dict[str, object]]] = {"ranking": [], "verdicts": []}
    for key, task in settings.tasks.items():
        (entries, scores), prompts = read_scored(job, key), job.prompts(f"{key}_prompts")
        if "user" not in task.methods:
            texts[task.task] = notes_text(prompts.notes)
            continue
        rng = stream(task.seed, key, "bootstrap")
        comparison = Comparison(entries, scores, task.resampling, rng)
        ranking, verdicts = list(comparison.ranking()), list(comparison.verdicts())
        tables["ranking"] += [task.labels | row for row in ranking]
        tables["verdicts"] += [task.labels | row for row in verdicts]
        facts = {
            **{e.method: scores.q[scores.circuits.index(e.circuit.identity)] for e in entries},
            **{split: values.shape[-1] for split, values in scores.values.items()},
            "confidence": task.resampling.confidence,
            "semantic": prompts.semantic_agreement,
            "intact_accuracy": scores.intact_accuracy["test"],
        }
        frames = pd.DataFrame(ranking), pd.DataFrame(verdicts)
        texts[task.task] = verdict_text(*frames, facts, prompts.notes, task.seen)
    for name, rows in tables.items():
        write_table(job.outputs[name], rows)
    write_record(job.outputs["texts"], {"texts": texts})
