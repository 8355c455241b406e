"""The short account that ends a run."""

from collections.abc import Mapping, Sequence

import pandas as pd

from misrank.interventions import INTERVENTIONS
from misrank.report.labels import PAIR_TYPES, task_label


def summary(
    misranking: pd.DataFrame,
    anchors: pd.DataFrame,
    metric: str,
    titles: Mapping[str, str],
    prompts: Mapping[str, int],
    seeds: int,
) -> str:
    cells = misranking[(misranking["metric"] == metric) & (misranking["method"] == "edit")]
    rates = [["", "pairs", "", *INTERVENTIONS]]
    for (suite, task, weights), own in cells.groupby(["suite", "task", "weights"], sort=False):
        if task == "all" and cells[cells["suite"] == suite]["task"].nunique() == 2:
            continue  # it would repeat the suite's only task
        label = task_label(titles.get(str(task), f"All {suite}"), str(weights))
        for pair_type, pair_label in PAIR_TYPES.items():
            row = own[own["pair_type"] == pair_type].set_index("intervention")
            counts = [str(row["pairs"].iloc[0]), pair_label]
            rates.append([label, *counts, *(_rate(row.loc[i].to_dict()) for i in INTERVENTIONS)])
            label = ""

    quality = [["", "reference Q", "empty Q", "full Q", "intact accuracy"]]
    for (task, weights), own in anchors.groupby(["task", "weights"], sort=False):
        q = own.groupby("anchor")["q"].first()
        shares = [q["reference"], q["empty"], q["full"], own["intact_accuracy"].iloc[0]]
        quality.append([task_label(titles[str(task)], str(weights)), *(f"{x:.1%}" for x in shares)])

    return (
        f"How often faithfulness ({metric}) prefers the worse of two equal-size circuits\n"
        f"{prompts['validation']} validation and {prompts['test']} test prompts, {seeds} "
        f"seed{'s' * (seeds != 1)} a band. In brackets: how many the bootstrap supports.\n\n"
        f"{_table(rates)}\n\n{_table(quality)}\n\n"
        "R–C pairs the reference with an edit of it, and C–C two edits. Worse means lower Q:\n"
        "agreement with the intact model on the test prompts, under resampling.\n"
    )


def _rate(cell: Mapping[object, float]) -> str:
    supported = f"({cell['supported']})"
    return f"{cell['rate']:.1%} {supported:>6}" if cell["pairs"] else "no pairs"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
