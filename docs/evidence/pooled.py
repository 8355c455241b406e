"""The archives, opened and worked out again from each prompt's scores, as one study."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

from misrank.analysis.cells import TaskResult
from misrank.core.seeding import stream
from misrank.paper.comparison import compare_figures
from misrank.paper.samples import TaskSample
from misrank.steps.write_tables import Settings
from misrank.storage.archive import unpack
from misrank.storage.circuits import read_entries
from misrank.storage.pairs import read_bootstrap, read_pairs
from misrank.storage.provenance import Ledger
from misrank.storage.scores import read_scores
from misrank.storage.tables import read_table
from misrank.workflow.recompute import remake
from studies import HERE, STUDIES

_POOLS = ["edit", "eap", "eap_ig"]
_STEPS = ["find_pairs", "bootstrap_pairs", "write_tables", "write_restoration_tables"]
_STEPS += ["requalify_pairs", "vary_greater_than", "vary_sample_size", "write_curves"]


class Evidence:
    def __init__(self, scratch: Path) -> None:
        self.folders = {n: scratch / n for n in STUDIES if (HERE / f"{n}.zip").exists()}
        for name, folder in self.folders.items():
            unpack(HERE / f"{name}.zip", folder)
            list(remake(folder, _STEPS))

    def names(self) -> list[str]:
        """Of the studies that have a pool at the paper's sizes."""
        return [name for name in self.folders if STUDIES[name].pools]

    def large(self, table: str) -> pd.DataFrame:
        """A table of every pool that was scored on many prompts."""
        by_study = (folder.glob(f"replication/*/*/{table}.csv") for folder in self.folders.values())
        paths = sorted(
            chain(*by_study), key=lambda path: (path.parts[-3], _POOLS.index(path.parts[-2]))
        )
        return pd.concat(map(read_table, paths), ignore_index=True)

    def table_of(self, name: str, table: str) -> pd.DataFrame:
        return read_table(self.folders[name] / f"tables/{table}.csv")

    def settings(self, name: str) -> Settings:
        return Settings(**Ledger(self.folders[name]).record("tables/misranking.csv")["settings"])

    def results(self, name: str) -> Iterator[TaskResult]:
        for key, task in self.settings(name).tasks:
            folder = self.folders[name] / "tasks" / key
            record = Ledger(self.folders[name]).record(f"tasks/{key}/pairs.h5")
            paths = [self.folders[name] / source["path"] for source in record["inputs"]]
            yield TaskResult(
                task.suite,
                task.task,
                task.weights,
                STUDIES[name].pools,
                read_entries(path for path in paths if path.suffix == ".json"),
                read_scores(folder / "scores.h5"),
                read_pairs(folder / "pairs.h5"),
                read_bootstrap(folder / "bootstrap.h5"),
            )

    def replication(self) -> pd.DataFrame:
        samples, weights = [], {}
        for name in self.names():
            settings = self.settings(name)
            for result in self.results(name):
                resampling = settings.resampling[result.suite]
                rng = stream(settings.seed, result.task, "replication")  # as the workflow's own
                sample = TaskSample(result.entries, result.scores, result.pairs, resampling, rng)
                sample.pools &= set(STUDIES[name].pools)
                samples.append((result.task, sample))
                weights[result.task] = result.weights
        cases, attempts = self.table("restoration"), self.table("restoration_attempts")
        rows = compare_figures(
            samples, weights, cases, attempts, resampling.confidence, settings.seed
        )
        return pd.DataFrame(rows)

    def table(self, table: str) -> pd.DataFrame:
        """At the paper's sizes. Each pool's rows are from the study that is its evidence."""
        parts = []
        for name in self.names():
            rows = self.table_of(name, table)
            parts.append(
                rows[rows["method"].isin(STUDIES[name].pools)] if "method" in rows else rows
            )
        return pd.concat([rows for rows in parts if len(rows)], ignore_index=True)
