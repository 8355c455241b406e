"""The rows of replication.csv: each figure that the paper states, beside ours."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from misrank.analysis.cells import Row
from misrank.core.seeding import stream
from misrank.core.wording import counted
from misrank.paper import ranking, repairs
from misrank.paper.figures import FIGURES, Estimate, Figure
from misrank.paper.samples import TaskSample
from misrank.tasks.registry import TASKS

# Ours, the kinds of weights behind it (none if it was not run), and how it falls short.
Found = tuple[Estimate, set[str], str]


def compare_figures(
    samples: Sequence[tuple[str, TaskSample]],
    weights: Mapping[str, str],
    restoration: pd.DataFrame,
    attempts: pd.DataFrame,
    confidence: float,
    seed: int,
) -> Iterator[Row]:
    """A task may have several samples, from several studies. Each pool is taken from its first."""
    pools = {(task, method): own for task, own in reversed(samples) for method in own.pools}
    noise: dict[Figure, float] = {}

    def about_pairs(figure: Figure) -> Found:
        wanted = ranking.pools_of(figure)
        ran = [task for task, own in wanted.items() if all((task, m) in pools for m in own)]
        chosen = [(pools[task, method], method) for task in ran for method in wanted[task]]
        if not (found := ran and ranking.measure(figure, chosen, confidence)):
            return Estimate(), set(), ""
        ours, noise[figure] = found
        lacking = ", ".join(TASKS[task].title for task in wanted if task not in ran)
        return ours, {weights[task] for task in ran}, lacking and f"; ours without {lacking}"

    def about_repairs(figure: Figure) -> Found:
        if (cases := repairs.cases_of(figure, restoration)).empty:
            return Estimate(), set(), ""
        ours = repairs.measure(figure, cases, attempts, confidence, stream(seed, figure.figure))
        caveat = f"; ours from {counted(len(cases), 'case')}"
        if lacking := ", ".join(repairs.lacking(figure, cases, weights)):
            caveat += f", without {lacking}"
        return ours, set(cases["weights"]), caveat

    for figure in FIGURES:
        ours, kinds, caveat = (about_pairs if figure.method else about_repairs)(figure)
        status = ours.status(float(figure.paper), figure.in_points)
        yield {
            "figure": figure.figure + caveat,
            "paper": figure.paper,
            **ours._asdict(),
            "status": "stand-in" if "stand-in" in kinds else status if kinds else "not run",
            "noise_rate": noise.get(figure),
            "shaped_conventions": figure.shaped_conventions,
        }
