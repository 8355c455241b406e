"""The rows of replication.csv: each figure that the paper states, beside ours."""

from collections.abc import Iterator, Mapping

import pandas as pd

from misrank.analysis.cells import Row
from misrank.core.seeding import stream
from misrank.core.wording import counted
from misrank.paper import ranking, repairs
from misrank.paper.figures import FIGURES, Estimate, Figure
from misrank.paper.samples import TaskSample
from misrank.tasks.registry import TASKS, suite_tasks

# Ours, the kinds of weights behind it (none if it was not run), and how it falls short.
Found = tuple[Estimate, set[str], str]


def compare_figures(
    samples: Mapping[str, TaskSample],
    weights: Mapping[str, str],
    restoration: pd.DataFrame,
    attempts: pd.DataFrame,
    confidence: float,
    seed: int,
) -> Iterator[Row]:
    noise: dict[Figure, float] = {}

    def about_pairs(figure: Figure) -> Found:
        wanted = [figure.task] if figure.task else suite_tasks(figure.suite)
        methods = set(ranking.methods_of(figure))
        ran = [task for task in wanted if task in samples and methods <= samples[task].pools]
        if not ran or (sample := ranking.measure(figure, [samples[t] for t in ran])) is None:
            return Estimate(), set(), ""
        lacking = ", ".join(TASKS[task].title for task in wanted if task not in ran)
        noise[figure] = ranking.noise_rate(figure, [samples[task] for task in ran])
        kinds = {weights[task] for task in ran}
        return Estimate.of(sample, confidence), kinds, lacking and f"; ours without {lacking}"

    def about_repairs(figure: Figure) -> Found:
        if (cases := repairs.cases_of(figure, restoration)).empty:
            return Estimate(), set(), ""
        ours = repairs.measure(figure, cases, attempts, confidence, stream(seed, figure.figure))
        caveat = f"; ours from {counted(len(cases), 'case')}"
        if lacking := ", ".join(repairs.lacking(figure, cases, samples)):
            caveat += f", without {lacking}"
        return ours, set(cases["weights"]), caveat

    for figure in FIGURES:
        ours, kinds, caveat = (about_pairs if figure.method else about_repairs)(figure)
        status = "stand-in" if "stand-in" in kinds else ours.status(float(figure.paper))
        row = {"figure": figure.figure + caveat, "paper": figure.paper, **ours._asdict()}
        yield row | {"status": status if kinds else "not run", "noise_rate": noise.get(figure)}
