"""The sentences that open a report: what is best, which scores to trust, and how sure that is."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from misrank.core.wording import counted, joined, some_of
from misrank.report.grids import Grid, Status, misleads, task_counts

Q = "quality Q, or how often it matches the model on held-out prompts,"
_MOST_NAMED = 3


def best(decisions: pd.DataFrame, titles: Mapping[str, str], noun: str) -> str:
    """To follow "With a model on a task,". `titles` has the contestants, from the highest Q."""
    rows, many = decisions.to_dict("records"), f"{len(titles):,} {noun}s"
    decided = [row for row in rows if row["outcome"] in ("first", "second")]
    if all(row["outcome"] == "same" for row in rows):
        both = joined(list(titles.values())) if len(titles) == 2 else f"all {many}"
        return (
            f"{both} are equally good: each one's {Q} is the same to within "
            f"{100 * rows[0]['margin']:g} points."
        )
    if len(rows) == 1:
        a, b, gap, *_ = led(rows[0], titles)
        if decided:
            return f"{a} is better than {b}: its {Q} is {gap:.1f} points higher."
        lead = f"leads by only {gap:.1f} points" if gap >= 0.05 else "is level with the other's"
        return f"neither {a} nor {b} is known to be better: the first one's {Q} {lead}."
    winners = [row[row["outcome"]] for row in decided]
    for name in (name for name in titles if winners.count(name) == len(titles) - 1):
        own = (led(row, titles)[2] for row in decided if row[row["outcome"]] == name)
        return (
            f"{titles[name]} is the best of the {many}: its {Q} is at least {min(own):.1f} points "
            "above each other's."
        )
    beaten = {row["second" if row["outcome"] == "first" else "first"] for row in decided}
    left = [title for name, title in titles.items() if name not in beaten]
    unbeaten = f", and {joined(left, _MOST_NAMED)} are unbeaten" * (len(left) > 1 and bool(decided))
    unbeaten = f", though {left[0]} is unbeaten" if len(left) == 1 else unbeaten
    return f"none of the {many} is known to be the best by its {Q[:-1]}{unbeaten}."


def alone(row: Mapping[Any, Any]) -> str:
    return (
        f"{row['name']} is the only circuit: its {Q} is {row['q']:.1%}, where random circuits of "
        f"its size have {row['random_q']:.1%}."
    )


def leaders(q: pd.DataFrame) -> str:
    """`q` has the mean Q of each kind of circuit, with a row for each task by its label."""
    top = q.max(axis=1).to_dict()
    tied = {task: list(q.columns[own >= top[task] - 1e-9]) for task, own in q.iterrows()}
    kinds = {t: joined(own) if len(own) < 3 else "several kinds alike" for t, own in tied.items()}
    parts = []
    for kind in dict.fromkeys(kinds.values()):
        tasks = [task for task in kinds if kinds[task] == kind]
        if len(tasks) == len(q) <= 4:
            parts.append(f"{kind} ({joined([f'{top[task]:.0%}' for task in tasks])})")
        elif len(tasks) > _MOST_NAMED:
            parts.append(f"{kind} on {len(tasks)} tasks")
        else:
            parts.append(f"{kind} on {joined([f'{task} ({top[task]:.0%})' for task in tasks])}")
    return f"a circuit's {Q} is highest on average for {', and for '.join(parts)}."


def trust(grid: Grid, example: str = "") -> str:
    good, bad = _scores(grid, "agrees"), _scores(grid, "misleads")
    if good and bad:
        return f"Here you can trust {good}, but not {bad}{example}."
    if bad:
        return (
            f"No faithfulness score is shown to be reliable here, and don't trust {bad}{example}."
        )
    if good:
        rest = any(mark.status != "agrees" for mark in grid.values())
        return f"Here you can trust {good}{', and no score is shown to mislead' * rest}."
    return "No faithfulness score is shown to be reliable or to mislead: all is within noise."


def _scores(grid: Grid, status: Status) -> str:
    """Such as "every metric under mean, and ld and pd under zero"."""
    metrics, interventions = (list(dict.fromkeys(own)) for own in zip(*grid, strict=True))
    chosen = {
        name: [m for m in metrics if (m, name) in grid and grid[m, name].status == status]
        for name in interventions
    }
    if len(grid) > 1 and sum(map(len, chosen.values())) == len(grid):
        return "any faithfulness score" if status == "misleads" else "every faithfulness score"
    whole, word = ("any metric", "or") if status == "misleads" else ("every metric", "and")
    parts = []
    for own, names in groupby(filter(chosen.get, interventions), chosen.__getitem__):
        which = whole if own == metrics and len(own) > 1 else joined(own, word=word)
        parts.append(f"{which} under {joined(list(names), word='or')}")
    return (", nor " if status == "misleads" else ", and ").join(parts)


def contrast(misranking: pd.DataFrame, labels: Mapping[str, str]) -> str:
    """The worst that a metric does on a task, beside the best metric there."""
    keys = ["intervention", "metric"]
    counts = pd.concat(
        {key: task_counts(own) for key, own in misranking.groupby(keys, sort=False)}, names=keys
    )
    if (bad := counts[[misleads(own) for _, own in counts.iterrows()]]).empty:
        return ""
    worst: Any = (bad["supported"] / bad["pairs"]).idxmax()
    intervention, metric, task = worst
    rivals = counts.xs((intervention, task), level=("intervention", "task"))
    rival: Any = (rivals["correct"] - rivals["misranked"]).idxmax()
    wrong, pairs = rivals["misranked"], rivals["pairs"]
    where = f" where {rival} misranks {wrong[rival]:,}" * bool(2 * wrong[rival] <= wrong[metric])
    on = f"on {labels[task]} " * (len(labels) > 1)
    return (
        f": {on}under {intervention}, {metric} misranks {wrong[metric]:,} of {pairs[metric]:,} "
        f"pairs of circuits{where}"
    )


def sureness(decisions: pd.DataFrame, titles: Mapping[str, str], confidence: float) -> str:
    """A row's `caveat` says what would decide it, and what other donors say."""
    rows, level = decisions.to_dict("records"), f"{100 * confidence:g}%"
    if all(row.get("same_computation") for row in rows):
        return "That is certain, since under resampling they run the same computation."
    prompts = counted(max(row["prompts"] for row in rows), "prompt")
    if len(rows) == 1:
        *_, low, high = led(rows[0], titles)
        ends = f"between {low:z.1f} and {high:z.1f} points"
        return f"On {prompts}, we are {level} sure that the gap in Q is {ends}. {rows[0]['caveat']}"
    order = list(titles)
    open_ = [row for row in rows if row["outcome"] == "undecided"]
    text = (
        f"On {prompts}, {len(rows) - len(open_):,} of the {len(rows):,} pairs are decided, and we "
        f"are {level} sure of all those together."
    )
    if not open_:
        return text
    row = min(open_, key=lambda row: sorted(map(order.index, (row["first"], row["second"]))))
    a, b, *_ = led(row, titles)
    return f"{text} {a} against {b} is open. {row['caveat']}"


def observed(grid: Grid, confidence: float) -> str:
    marks = list(grid.values())
    if not (wrong := sum(mark.wrong for mark in marks)):
        return "The lead in Q is observed and not tested."
    supported = sum(int(mark.rows["supported"].sum()) for mark in marks if len(mark.rows))
    return (
        f"The lead in Q is observed and not tested, and {supported:,} of all {wrong:,} "
        f"misrankings are beyond noise, at {100 * confidence:g}% confidence."
    )


def setting(tasks: Sequence[tuple[str, str]]) -> str:
    """From each task's model and prompts."""
    by_model: dict[str, list[str]] = {}
    for model, prompts in tasks:
        by_model.setdefault(model, []).append(prompts)
    parts = [
        f"{model} on {joined(own) if len(own) <= 4 else counted(len(own), 'task')}"
        for model, own in by_model.items()
    ]
    return f"With {some_of(parts, _MOST_NAMED)},"


def led(
    row: Mapping[Any, Any], titles: Mapping[str, str], prefix: str = ""
) -> tuple[str, str, float, float, float]:
    """The leader, the other, and the lead with its interval, in points."""
    a, b = titles[row["first"]], titles[row["second"]]
    gap, low, high = (100 * row[f"{prefix}gap{end}"] for end in ("", "_low", "_high"))
    return (b, a, -gap, -high, -low) if gap < 0 else (a, b, gap, low, high)
