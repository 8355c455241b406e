"""Is misranking under resampling real? Noise fades as prompts are added, and a true reversal stays.

The prompts must have rings as donors, so that whole rings are independent of each other.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.random import Generator

from misrank.analysis.betting import Bet, Standard
from misrank.analysis.bootstrap import Resampling, bootstrap
from misrank.analysis.cells import Row, TaskResult
from misrank.analysis.evidence import unit_means
from misrank.analysis.pairs import find_pairs
from misrank.analysis.verdict import Verdicts
from misrank.core.inventory import Entry
from misrank.report.labels import METHOD_TITLES
from misrank.report.style import GREY, INTERVENTION_COLOURS, add_legend, new_figure, tidy
from misrank.scoring.scores import Scores
from misrank.tasks.frozen import FrozenPrompts
from misrank.tasks.registry import TASKS

PARTS = (20, 10, 5, 2, 1)  # into which each split is cut
_DRAWS = 200  # for each part's noise rate


def rates(
    result: TaskResult, method: str, prompts: FrozenPrompts, how: Resampling, rng: Generator
) -> Iterator[Row]:
    """Under `resample` and `kl`, for R–C and C–C pairs together: the means over disjoint parts."""
    entries, scores = _pool(result, method), result.scores
    metrics = [scores.metrics.index(name) for name in ("kl", "agreement")]
    rings = {}  # by split: [1, metric, circuit, ring], in a random order
    for name, values in scores.values.items():
        unit = prompts.splits[name].units(prompts.donors)
        means = np.array([[unit_means(own, unit) for own in values[scores.baseline[0], metrics]]])
        rings[name] = rng.permutation(means, axis=-1)
    for count in PARTS:
        found = []
        for part in range(count):
            parts = {name: own[..., part::count] for name, own in rings.items()}
            sample = Scores(scores.circuits, ["kl", "agreement"], parts, {})
            pairs = find_pairs(entries, sample, how.tolerance)
            noise = bootstrap(sample, pairs, how._replace(draws=_DRAWS), rng).noise[0, 0].sum()
            found.append([pairs.misranked[0, 0].mean(), noise / len(pairs.group)])
        rate, noise_rate = np.transpose(found)
        yield result.labels | {
            "method": method,
            "prompts": len(prompts.splits["test"]) // count,
            "samples": count,
            "pairs": len(pairs.group),
            "rate": rate.mean(),
            "lowest_rate": rate.min(),
            "highest_rate": rate.max(),
            "noise_rate": noise_rate.mean(),
        }


def verdicts(
    result: TaskResult, method: str, prompts: FrozenPrompts, how: Resampling, rng: Generator
) -> Iterator[Row]:
    """The pool and the reference, judged as `misrank compare` would judge them as files."""
    circuits = {entry.circuit.identity: entry.circuit for entry in _pool(result, method)}
    scores, standard = result.scores, Standard(how.confidence, margin=0.02)
    agreement = np.hstack([values[scores.baseline] for values in scores.values.values()])
    units = dict(zip(scores.circuits, unit_means(agreement, prompts.units()), strict=True))
    decisions: list[Row] = [
        {"first": a, "second": b, "rows_needed": pd.NA, "prompts_needed": pd.NA}
        | {"outcome": Bet(units[a] - units[b], standard, len(circuits)).outcome}
        for a, b in combinations(circuits, 2)
    ]
    judge = Verdicts(circuits, {own: len(own) for own in circuits.values()}, scores, how, rng)
    unit = prompts.splits["validation"].units(prompts.donors)
    table = pd.DataFrame(judge.verdicts(decisions, unit)).query("metric == 'kl'")
    for intervention, own in table.groupby("intervention", sort=False):
        against = own[own["verdict"] == "misranks"]
        yield result.labels | {
            "method": method,
            "intervention": intervention,
            "pairs": len(own),
            "decided": (own["decision"] == "better").sum(),
            "same": (own["decision"] == "same").sum(),
            "agrees": (own["verdict"] == "agrees").sum(),
            "misleads": len(against),
            "largest_deficit_pp": 100 * against["q_gap"].max(),
        }


def _pool(result: TaskResult, method: str) -> list[Entry]:
    return [entry for entry in result.entries if entry.method in ("reference", method)]


def sample_size_figure(table: pd.DataFrame) -> Figure:
    pools, colour = table.groupby(["task", "method"], sort=False), INTERVENTION_COLOURS["resample"]
    columns = min(3, len(pools))
    rows = -(-len(pools) // columns)
    figure = new_figure(1 + 1.6 * rows, "Does misranking under resample fade with more prompts?")
    for place, ((task, method), own) in enumerate(pools):
        axes, x = figure.add_subplot(rows, columns, place + 1), own["prompts"]
        ends = 100 * own["lowest_rate"], 100 * own["highest_rate"]
        axes.fill_between(x, *ends, color=colour, alpha=0.15, lw=0)
        axes.plot(x, 100 * own["rate"], "o-", color=colour, ms=3.5)
        axes.plot(x, 100 * own["noise_rate"], "s--", color=GREY, ms=3)
        axes.set(xscale="log", ylim=(0, None), xlabel="prompts a split", ylabel="pairs (%)")
        axes.set_xticks(x, [f"{count:,}" for count in x])
        axes.minorticks_off()
        tidy(axes, title=f"{TASKS[str(task)].title}: {METHOD_TITLES[str(method)]}")
    key = {
        "misranked by kl, with the samples' range": Line2D([], [], color=colour, marker="o", ms=4),
        "noise rate": Line2D([], [], color=GREY, marker="s", ms=3, ls="--"),
    }
    add_legend(figure, key)
    return figure
