"""The short account that ends a run."""

from collections.abc import Mapping, Sequence

import pandas as pd

from misrank.interventions import INTERVENTIONS
from misrank.report.labels import METHOD_TITLES, PAIR_TYPES, counted, task_label


def summary(
    tables: Mapping[str, pd.DataFrame],
    metric: str,
    titles: Mapping[str, str],
    prompts: Mapping[str, int],
    seeds: int,
) -> str:
    misranking, anchors = tables["misranking"], tables["anchors"]
    cells = misranking[misranking["metric"] == metric]
    rates = [["Controlled edits", "pairs", "", *INTERVENTIONS]]
    edits = cells[cells["method"] == "edit"]
    for (suite, task, weights), own in edits.groupby(["suite", "task", "weights"], sort=False):
        if task != "all" or edits[edits["suite"] == suite]["task"].nunique() > 2:  # else a repeat
            rates += _rows(task_label(titles.get(str(task), f"All {suite}"), str(weights)), own)
    found = cells[(cells["task"] == "all") & ~cells["method"].isin(["edit", "all"])]
    for (suite, weights), pooled in found.groupby(["suite", "weights"], sort=False):
        rates += [[""] * 6, [task_label(f"Discovery, {suite}", str(weights)), *rates[0][1:]]]
        for method, own in pooled.groupby("method", sort=False):
            rates += _rows(METHOD_TITLES[str(method)], own)

    quality = [["", "reference Q", "empty Q", "full Q", "intact accuracy"]]
    for (task, weights), own in anchors.groupby(["task", "weights"], sort=False):
        q = own.groupby("anchor")["q"].first()
        shares = [q["reference"], q["empty"], q["full"], own["intact_accuracy"].iloc[0]]
        quality.append([task_label(titles[str(task)], str(weights)), *(f"{x:.1%}" for x in shares)])

    return (
        f"How often faithfulness ({metric}) prefers the worse of two equal-size circuits\n"
        f"{prompts['validation']} validation and {prompts['test']} test prompts, "
        f"{counted(seeds, 'seed')} a band. In brackets: how many the bootstrap supports.\n\n"
        f"{_table(rates)}\n\n{_table(quality)}\n\n"
        "R–C pairs the reference with a candidate, and C–C two candidates. Worse means lower Q:\n"
        "agreement with the intact model on the test prompts, under resampling.\n"
        f"{_restoration(tables['restoration_summary'], tables['restoration_cohort'])}"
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
            f"{_table(rows)}\n\nThe last two are controls: another prompt's signals, and "
            f"reversing a correct ranking.\n{notes}"
        )
    return f"\n{notes}"


def _rows(label: str, cells: pd.DataFrame) -> list[list[str]]:
    rows: list[list[str]] = []
    for pair_type, pair_label in PAIR_TYPES.items():
        own = cells[cells["pair_type"] == pair_type].set_index("intervention")
        rates = [_rate(own.loc[intervention].to_dict()) for intervention in INTERVENTIONS]
        rows.append(["" if rows else label, str(own["pairs"].iloc[0]), pair_label, *rates])
    return rows


def _rate(cell: Mapping[object, float]) -> str:
    supported = f"({cell['supported']})"
    return f"{cell['rate']:.1%} {supported:>6}" if cell["pairs"] else "no pairs"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )
