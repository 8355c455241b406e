"""The pairs behind one row of a table of cells."""

from pathlib import Path

import numpy as np
import pandas as pd

from misrank.analysis.pair_tables import sides
from misrank.analysis.pairs import misranked
from misrank.core.edits import band_of, swap_count
from misrank.core.interventions import INTERVENTIONS
from misrank.core.inventory import GIVEN_POOLS, reference_of
from misrank.storage.audit import Lineage
from misrank.storage.circuits import read_entries
from misrank.storage.pairs import read_bootstrap, read_pairs
from misrank.storage.scores import read_scores

TABLES = ("misranking", "misranking_by_band", "discovery_misranking", "deficits", "metric_errors")
KEYS = ("suite", "task", "method", "band", "pair_type", "intervention", "metric")
_OUTCOMES = np.array(["misranked", "correct", "tie in F", "tie in Q", "tie in both"])


def pairs_behind(lineage: Lineage, cell: dict[str, str]) -> pd.DataFrame:
    """The misranked ones first, and the largest gaps in Q first among equals."""
    assert lineage.table.record
    parts = [
        _of_task(lineage.results / "tasks" / key, task["task"], task["methods"], cell)
        for key, task in lineage.table.record["settings"]["tasks"]
        if task["suite"] == cell["suite"] and cell["task"] in ("all", task["task"])
    ]
    pairs = pd.concat(parts).sort_values(["outcome", "gap_pp"], ascending=[True, False])
    return pairs.assign(outcome=_OUTCOMES[pairs["outcome"]])


def _of_task(folder: Path, name: str, methods: list[str], cell: dict[str, str]) -> pd.DataFrame:
    scores, pairs = read_scores(folder / "scores.h5"), read_pairs(folder / "pairs.h5")
    if "method" not in cell:
        methods = [method for method in methods if method not in GIVEN_POOLS]
    elif cell["method"] != "all":
        methods = [cell["method"]]
    swaps = None
    if "band" in cell:
        reference = reference_of(read_entries([folder / "circuits/reference.json"]))
        swaps = swap_count(band_of(cell["band"]), len(reference or ()))
    chosen = pairs.among(methods, cell["pair_type"], swaps)
    intervention = INTERVENTIONS.index(cell["intervention"])
    metric = scores.metrics.index(cell["metric"])
    q_order, f_order = pairs.q_order[chosen], pairs.f_order[intervention, metric][chosen]
    ties = (f_order == 0) + 2 * (q_order == 0)
    table = pd.DataFrame(sides(scores, pairs, intervention, metric, chosen))
    table.insert(4, "gap_pp", table.pop("deficit_pp").abs().where(q_order != 0, 0))
    table.insert(0, "method", [pairs.groups[group].method for group in pairs.group[chosen]])
    table.insert(0, "task", name)
    table["outcome"] = np.where(ties, ties + 1, ~misranked(q_order, f_order))
    supported = read_bootstrap(folder / "bootstrap.h5").supported[intervention, metric]
    return table.assign(supported=supported[chosen])
