"""The numbers that the pages quote, by the names that their templates use."""

from typing import Any

import pandas as pd

from misrank.analysis.pairs import misranked
from misrank.core.interventions import INTERVENTIONS
from misrank.core.levels import HEAD
from misrank.report.labels import METHOD_TITLES
from misrank.storage.searches import read_searches
from misrank.tasks.registry import SHAPES
from pooled import Evidence


def of_many_prompts(rates: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each task and method."""
    keys = ["task", "method"]
    counts = pairs[keys].assign(
        decided=pairs["decision"] == "better",
        same=pairs["decision"] == "same",
        agrees=pairs["verdict"] == "agrees",
        misleads=pairs["verdict"] == "misleads",
    )
    few, all_ = (
        rates.query(condition).set_index(keys) for condition in ("prompts == 100", "samples == 1")
    )
    wrong = pairs[misranked(pairs["q_gap"], pairs["f_gap"])].set_index(keys)
    deficit_pp = 100 * wrong["q_gap"].abs().groupby(keys).max()
    pools = all_.assign(rate_on_100=few["rate"], deficit_pp=deficit_pp)
    return pools.join(counts.groupby(keys).sum()).reset_index()


def open_gates(evidence: Evidence) -> list[int]:
    """For each seed on Acronym, the heads whose gate Edge-SP leaves more than half open."""
    paths = evidence.folders["edge_sp_acronym"].glob("tasks/acronym/discovery/edge_sp/*.h5")
    searches = (read_searches(path, SHAPES["gpt2"].graph, HEAD) for path in paths)
    return [int((record.values > 0).sum()) for seeds in searches for record in seeds.values()]


def quoted(evidence: Evidence, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    def of_tasks(name: str) -> pd.DataFrame:
        return evidence.table(name).query("task != 'all'")

    keys = ["suite", "method", "intervention"]
    cells = of_tasks("misranking").query("metric == 'kl'")
    cells = cells.assign(noise=cells["noise_rate"] * cells["pairs"])
    tasks = cells.groupby([*keys, "task"])[["pairs", "misranked", "supported", "noise"]].sum()
    rates, pools = (tasks["misranked"] / tasks["pairs"]).groupby(keys), tasks.groupby(keys).sum()
    pools = pools.assign(
        rate=pools["misranked"] / pools["pairs"],
        noise_rate=pools["noise"] / pools["pairs"],
        lowest=rates.min(),
        highest=rates.max(),
        tasks=tasks.reset_index("task")["task"].groupby(keys).agg(list),
        survive=tables["counterfactual_q"].query("metric == 'kl'").groupby(keys)["survive"].sum(),
    )
    regret = of_tasks("regret").query("suite == 'human'").groupby(["metric", "intervention"])
    repairs = evidence.table("restoration_summary").query("level == 'any' and pair_type == 'all'")
    smallest = evidence.table("restoration_summary").query(
        "level == '0.1' and pair_type == intervention == 'all' and condition == 'restore'"
    )
    return {
        "interventions": INTERVENTIONS,
        "methods": {m: title for m, title in METHOD_TITLES.items() if m in set(cells["method"])},
        "pools": pools.to_dict("index"),
        "large": of_many_prompts(tables["sample_size"], tables["sample_size_pairs"]),
        "regret": regret["regret_pp"].agg(["mean", "max", "size"]).sort_values("mean"),
        "repairs": repairs.set_index(["suite", "intervention", "condition"]).to_dict("index"),
        "smallest": smallest.set_index("suite").to_dict("index"),
        "edge_sp_losses": evidence.table_of("edge_sp_acronym", "misranked_pairs").query(
            "method == 'edge_sp' and intervention == 'resample' and metric == 'kl'"
        ),
        "open_gates": open_gates(evidence),
        "stand_ins": evidence.table("stand_ins"),
    }
