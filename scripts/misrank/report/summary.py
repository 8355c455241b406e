"""The short account that ends a run."""

from collections.abc import Mapping, Sequence

import pandas as pd

from misrank.core.interventions import INTERVENTIONS
from misrank.core.inventory import GIVEN_POOLS
from misrank.core.wording import counted
from misrank.report.labels import METHOD_TITLES, PAIR_TYPES, task_label, text_table


def summary(
    tables: Mapping[str, pd.DataFrame],
    texts: Sequence[Mapping[str, str]],
    metric: str,
    titles: Mapping[str, str],
    weights: Mapping[str, str],
    seeds: int,
) -> str:
    """`texts` holds what there is to say about each task's circuits, and then its curves."""
    labels = {task: task_label(titles[task], weights[task]) for task in titles}
    parts = [
        f"{labels[task]}\n\n{text}" if len(titles) > 1 or labels[task] != task else text
        for own in texts
        for task, text in own.items()
        if text
    ]
    if not tables:  # there are only curves
        return "\n".join(parts)
    misranking = tables["misranking"]
    if not misranking["method"].isin(["user", "all"]).all():
        cells = misranking[misranking["metric"] == metric]
        parts.append(_study(cells, tables["anchors"], metric, titles, seeds))
        parts.append(_regret(tables["regret"], metric, titles))
    parts.append(_restoration(tables["restoration_summary"], tables["restoration_cohort"]))
    return "\n".join(filter(None, parts))


def _study(
    cells: pd.DataFrame, anchors: pd.DataFrame, metric: str, titles: Mapping[str, str], seeds: int
) -> str:
    rates = [["Controlled edits", "pairs", "", *(x for i in INTERVENTIONS for x in (i, "noise"))]]
    edits = cells[cells["method"] == "edit"]
    for (suite, task, weights), own in edits.groupby(["suite", "task", "weights"], sort=False):
        if task != "all" or edits[edits["suite"] == suite]["task"].nunique() > 2:  # else a repeat
            rates += _rows(task_label(titles.get(str(task), f"All {suite}"), str(weights)), own)
    found = cells[(cells["task"] == "all") & ~cells["method"].isin([*GIVEN_POOLS, "all"])]
    for (suite, weights), pooled in found.groupby(["suite", "weights"], sort=False):
        rates += [
            [""] * len(rates[0]),
            [task_label(f"Discovery, {suite}", str(weights)), *rates[0][1:]],
        ]
        for method, own in pooled.groupby("method", sort=False):
            rates += _rows(METHOD_TITLES[str(method)], own)

    rates = rates[2:] if edits.empty and len(rates) > 1 else rates

    sizes = "" if edits.empty else f"Edits have {counted(seeds, 'seed')} a band. "

    quality = [["", "prompts", "reference Q", "empty Q", "full Q", "intact accuracy"]]
    for (task, weights), own in anchors.groupby(["task", "weights"], sort=False):
        q = own.groupby("anchor")["q"].first()
        shares = [q.get("reference"), q["empty"], q["full"], own["intact_accuracy"].iloc[0]]
        counts = "{validation_prompts} + {test_prompts}".format_map(own.iloc[0])
        shown = ("" if pd.isna(share) else f"{share:.1%}" for share in shares)
        quality.append([task_label(titles[str(task)], str(weights)), counts, *shown])

    return (
        f"How often faithfulness ({metric}) prefers the worse of two equal-size circuits\n"
        f"{sizes}In brackets: how many the bootstrap supports.\n"
        "Noise is the rate that chance would give if faithfulness and Q truly agreed. It runs low\n"
        "for very close circuits, so a rate just above it is no finding.\n\n"
        f"{text_table(rates)}\n\n{text_table(quality)}\n\n"
        "R–C pairs the reference with a candidate, and C–C two candidates. Worse means lower Q:\n"
        "agreement with the intact model on the test prompts, under resampling. Prompts are\n"
        "counted as validation + test.\n"
    )


def _regret(table: pd.DataFrame, metric: str, titles: Mapping[str, str]) -> str:
    if table.empty or (table := table[table["metric"] == metric]).empty:
        return ""
    rows = [["", "circuits", *INTERVENTIONS]]
    for _, own in table.groupby(["task", "method", "size"], sort=False):
        first = own.iloc[0]
        task = task_label(titles[first["task"]], first["weights"])
        form = "{regret_pp:z.1f} ({regret_low_pp:z.0f} to {regret_high_pp:z.0f})"
        costs = map(form.format_map, own.to_dict("records")[: len(INTERVENTIONS)])
        rows.append([f"{task}, {METHOD_TITLES[first['method']]}", str(first["circuits"]), *costs])
    return (
        f"Regret: the points of Q lost by choosing a pool's best circuit by {metric}, and not by\n"
        f"agreement under resampling. In brackets: its bootstrap interval.\n\n{text_table(rows)}\n"
    )


def _restoration(rates: pd.DataFrame, cohort: pd.DataFrame) -> str:
    if cohort.empty:
        return ""
    rows = [["Rankings flipped by restoration", "own signals", "wrong prompt", "correct pair"]]
    notes = ""
    for (suite, weights), quotas in cohort.groupby(["suite", "weights"], sort=False):
        label, taken = task_label(str(suite), str(weights)), quotas["taken"].sum()
        if taken:
            whole = rates[["intervention", "pair_type"]].eq("all").all(axis=1)
            own = rates[whole & (rates["suite"] == suite) & (rates["level"] == "any")]
            rows.append([label, *map("{} of {}".format, own["flipped"], own["cases"])])
        if quotas["shortfall"].any():
            notes += (
                f"{label}: {taken} of the {quotas['wanted'].sum()} cases wanted could be found.\n"
            )
    if len(rows) > 1:
        notes = (
            f"{text_table(rows)}\n\nThe last two are controls: another prompt's signals, and "
            f"reversing a correct ranking.\n{notes}"
        )
    return notes


def _rows(label: str, cells: pd.DataFrame) -> list[list[str]]:
    rows: list[list[str]] = []
    for pair_type, pair_label in PAIR_TYPES.items():
        own = cells[cells["pair_type"] == pair_type].set_index("intervention")
        if len(own):  # the pool `across` has no reference
            rates = [x for name in INTERVENTIONS for x in _rate(own.loc[name].to_dict())]
            rows.append(["" if rows else label, str(own["pairs"].iloc[0]), pair_label, *rates])
    return rows


def _rate(cell: Mapping[object, float]) -> tuple[str, str]:
    if not cell["pairs"]:
        return "no pairs", ""
    supported = f"({cell['supported']})"
    return f"{cell['rate']:.1%} {supported:>4}", f"{cell['noise_rate']:.1%}"
