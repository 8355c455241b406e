"""Gather every task's results into the tables."""

from collections.abc import Callable, Iterator
from itertools import chain

import pandas as pd

from misrank.analysis import circuit_tables, discovery_tables, pair_tables
from misrank.analysis.cells import Row, TaskResult
from misrank.runtime.job import Job
from misrank.storage.analysis import read_bootstrap, read_pairs, read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.tables import FORMAT, write_table


def run(job: Job) -> None:
    results = [
        TaskResult(
            **task,
            entries=read_entries(job.inputs[f"{key}_circuits"]),
            scores=read_scores(job.input(f"{key}_scores")),
            pairs=read_pairs(job.input(f"{key}_pairs")),
            bootstrap=read_bootstrap(job.input(f"{key}_bootstrap")),
        )
        for key, task in job.settings["tasks"]
    ]
    bands = job.settings["bands"]

    def each_task(rows: Callable[[TaskResult], Iterator[Row]]) -> Iterator[Row]:
        return chain.from_iterable(map(rows, results))

    tables: dict[str, pd.DataFrame | Iterator[Row]] = {
        "circuits": each_task(circuit_tables.circuits),
        "scores": each_task(circuit_tables.scores),
        "anchors": each_task(circuit_tables.anchors),
        "bands": each_task(lambda result: circuit_tables.bands(result, bands)),
        "misranking": pair_tables.misranking(results),
        "misranking_by_band": pair_tables.misranking_by_band(results, bands),
        "misranked_pairs": pd.concat(map(pair_tables.misranked_pairs, results)),
        "deficits": pair_tables.deficits(results, job.settings["large_deficit_pp"]),
        "metric_errors": pair_tables.metric_errors(results),
        "metric_overlap": pair_tables.metric_overlap(results),
        "discovery": each_task(discovery_tables.methods),
        "discovery_runs": each_task(discovery_tables.runs),
        "discovery_misranking": pair_tables.discovery_misranking(results),
    }
    for name, rows in tables.items():
        write_table(job.outputs[name], rows)
    job.notes["output_format"] = FORMAT.stamp
