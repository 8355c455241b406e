"""Set our figures beside the paper's."""

import pandas as pd

from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.paper import ranking, repairs
from misrank.paper.figures import Estimate, Figure, read_figures
from misrank.paper.samples import TaskSample
from misrank.report.labels import counted
from misrank.runtime.job import Job
from misrank.storage.analysis import read_pairs, read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.tables import FORMAT, read_table
from misrank.tasks.registry import TASKS, suite_tasks

# Ours, the kinds of weights behind it (none if it was not run), and how it falls short.
Found = tuple[Estimate, set[str], str]


def run(job: Job) -> None:
    tasks, confidence, seed = (job.settings[key] for key in ("tasks", "confidence", "seed"))
    restoration, attempts = (
        read_table(job.input(n)) for n in ("restoration", "restoration_attempts")
    )
    samples = {
        task: TaskSample(
            read_entries(job.inputs[f"{task}_circuits"]),
            read_scores(job.input(f"{task}_scores")),
            read_pairs(job.input(f"{task}_pairs")),
            Tolerance(**own["tolerance"]),
            own["draws"],
            stream(seed, task, "replication"),
        )
        for task, own in tasks.items()
    }

    def about_pairs(figure: Figure) -> Found:
        wanted = [figure.task] if figure.task else suite_tasks(figure.suite)
        methods = set(ranking.methods_of(figure))
        ran = [t for t in wanted if t in tasks and methods <= {"reference", *tasks[t]["methods"]}]
        if not ran or (sample := ranking.measure(figure, [samples[t] for t in ran])) is None:
            return Estimate(), set(), ""
        lacking = ", ".join(TASKS[task].title for task in wanted if task not in ran)
        weights = {tasks[task]["labels"]["weights"] for task in ran}
        return Estimate.of(sample, confidence), weights, lacking and f"; ours without {lacking}"

    def about_repairs(figure: Figure) -> Found:
        if (cases := repairs.cases_of(figure, restoration)).empty:
            return Estimate(), set(), ""
        ours = repairs.measure(figure, cases, attempts, confidence, stream(seed, figure.figure))
        caveat = f"; ours from {counted(len(cases), 'case')}"
        if lacking := ", ".join(repairs.lacking(figure, cases, tasks)):
            caveat += f", without {lacking}"
        return ours, set(cases["weights"]), caveat

    rows = []
    for figure in read_figures(job.input("figures")):
        ours, weights, caveat = (about_pairs if figure.method else about_repairs)(figure)
        status = "stand-in" if "stand-in" in weights else ours.status(float(figure.paper))
        row = {"figure": figure.figure + caveat, "paper": figure.paper, **ours._asdict()}
        rows.append(row | {"status": status if weights else "not run"})
    pd.DataFrame(rows).to_csv(job.outputs["replication"], index=False, lineterminator="\n")
    job.notes["output_format"] = FORMAT.stamp
