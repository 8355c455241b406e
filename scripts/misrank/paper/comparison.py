"""The rows of replication.csv: each figure that the paper states, beside ours."""

from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.random import Generator

from misrank.analysis.cells import Row
from misrank.analysis.restoration_tables import wilson
from misrank.core.edits import band_of
from misrank.core.seeding import stream
from misrank.core.tolerance import Floats, at_least
from misrank.core.wording import counted, joined
from misrank.paper.figures import FIGURES, Figure, FigureEstimate
from misrank.paper.samples import PairSample, TaskSample, share, weighted_median
from misrank.tasks.registry import TASKS, suite_tasks

LARGE_PP = 5  # the paper's threshold, whatever the study's own
SEEDS = 10  # of each of the paper's pools
Pools = Sequence[tuple[TaskSample, str]]  # each with its method


def pools_of(figure: Figure) -> dict[str, list[str]]:
    """The methods that the paper's figure covers, by task."""
    methods = (
        ["eap", "eap_ig", "acdc", "edge_sp"] if figure.method == "discovery" else [figure.method]
    )
    # Its clock stopped ACDC short of the reference's size on these, so they have no pairs there.
    capped = {("ioi", "acdc"), ("greater_than", "acdc")}
    tasks = [figure.task] if figure.task else suite_tasks(figure.suite)
    by_task = {task: [m for m in methods if (task, m) not in capped] for task in tasks}
    return {task: uncapped for task, uncapped in by_task.items() if uncapped}


def _ranking_figure(
    figure: Figure, pools: Pools, confidence: float
) -> tuple[FigureEstimate, float] | None:
    """With a misranking rate's noise rate. None if the study has no such circuits."""
    band = band_of(figure.band) if figure.band else None
    if figure.measure.endswith("_q") or figure.measure == "perfect_tasks":
        q = np.stack([100 * task.mean_q(method, band) for task, method in pools])
        if np.isnan(q).any():
            return None
        if figure.measure == "perfect_tasks":
            ours = FigureEstimate.of(at_least(q, 100).sum(0) * 1.0, confidence)
            return ours.if_no_width(ours.ours - 0.5, ours.ours + 0.5), np.nan
        pooled = {"mean_q": q.mean(0), "lowest_q": q.min(0), "highest_q": q.max(0)}
        ours = FigureEstimate.of(pooled[figure.measure], confidence)
        exact = ours.at_least_binomial(min(task.test_prompts for task, _ in pools), confidence)
        return ours.if_no_width(exact.low, exact.high), np.nan

    cells = [task.cell([method], band, figure) for task, method in pools]
    weight, misranked, gap_pp, noise = PairSample(*map(np.concatenate, zip(*cells, strict=True)))
    if not len(weight):
        return None

    def counted(part: Floats, whole: Floats) -> FigureEstimate:
        ours = FigureEstimate.of(100 * share(part.sum(0), whole.sum(0)), confidence)
        return ours.at_least_binomial(whole[:, 0].sum(), confidence)

    match figure.measure:
        case "rate":
            return counted(misranked, weight), 100 * noise[:, 1:].mean()
        case "large_share":
            return counted(misranked * at_least(gap_pp, LARGE_PP), misranked), np.nan
        case "mean_deficit":
            deficits = share((misranked * gap_pp).sum(0), misranked.sum(0))
        case "median_deficit":
            deficits = weighted_median(gap_pp, misranked)
            # Even the range of so few pairs misses the median too often, so nothing bounds it.
            if 0 < misranked[:, 0].sum() < 1 - np.log2(1 - confidence):
                return FigureEstimate(float(deficits[0]), 0, 100), np.nan
        case _:
            raise ValueError(figure.measure)
    return FigureEstimate.of(deficits, confidence).if_no_width(0, 100), np.nan


_DRAWS = 10_000
_SUITES = {"human": "the human suite", "interpbench": "InterpBench"}


def cases_of(figure: Figure, restoration: pd.DataFrame) -> pd.DataFrame:
    """The rows of restoration.csv that a figure is about."""
    cases = restoration[(restoration["condition"] == "restore") & (restoration["suite"] != "user")]
    for column in ("suite", "pair_type", "intervention") if len(cases) else ():
        if wanted := getattr(figure, column):
            cases = cases[cases[column] == wanted]
    return cases


def lacking(figure: Figure, cases: pd.DataFrame, ran: Container[str]) -> Iterator[str]:
    """What the paper's figure covers and ours does not: suites with no case, and tasks not run."""
    for suite in [figure.suite] if figure.suite else _SUITES:
        if suite in set(cases["suite"]):
            yield from (TASKS[task].title for task in suite_tasks(suite) if task not in ran)
        else:
            yield _SUITES[suite]


def _repair_figure(
    figure: Figure, cases: pd.DataFrame, attempts: pd.DataFrame, confidence: float, rng: Generator
) -> FigureEstimate:
    tried = attempts[(attempts["condition"] == "restore") & attempts["case"].isin(cases["case"])]
    if figure.level:
        tried = tried[tried["level"] == float(figure.level)]
    confirmed = tried[tried["outcome"] == "confirmed"].drop_duplicates("case")
    if figure.measure in ("repaired", "repaired_on_validation"):
        successes = (
            confirmed if figure.measure == "repaired" else tried[tried["outcome"] != "failed"]
        )
        count = successes["case"].nunique()
        shares = count / len(cases), *wilson(count, len(cases), confidence)
        return FigureEstimate(*(100 * value for value in shares))

    repaired = cases.loc[cases["case"].isin(confirmed["case"]), "deficit_pp"]
    values = {
        "deficit_before": cases["deficit_pp"],
        "repaired_deficit_before": repaired,
        "repaired_deficit_after": -repaired,
        "median_groups": confirmed["groups"].map(lambda names: len(names.split())),
        "median_edges": confirmed["edges"],
    }[figure.measure].to_numpy(float)
    if not len(values):
        return FigureEstimate()
    sample = np.vstack([values, rng.choice(values, (_DRAWS, len(values)))])
    average = np.median if figure.measure.startswith("median") else np.mean
    ours = FigureEstimate.of(average(sample, axis=1), confidence)
    if average is np.mean:  # cases that are all alike say nothing of the spread
        return ours.if_no_width(-100, 100)
    return ours.if_no_width(ours.ours - 0.5, ours.ours + 0.5)  # a count's own step


# Ours, the kinds of weights behind it (none if it was not run), and how it falls short.
OurFigure = tuple[FigureEstimate, set[str], str]


def compare_figures(
    samples: Sequence[tuple[str, TaskSample]],
    weights: Mapping[str, str],
    restoration: pd.DataFrame,
    attempts: pd.DataFrame,
    confidence: float,
    seed: int,
) -> Iterator[Row]:
    """A task may have several samples, from several studies. Each pool is taken from its first."""
    pools = {
        (task, method): sample for task, sample in reversed(samples) for method in sample.pools
    }
    noise: dict[Figure, float] = {}

    def about_pairs(figure: Figure) -> OurFigure:
        wanted = pools_of(figure)
        ran = [task for task, methods in wanted.items() if all((task, m) in pools for m in methods)]
        chosen = [(pools[task, method], method) for task in ran for method in wanted[task]]
        if not (result := ran and _ranking_figure(figure, chosen, confidence)):
            return FigureEstimate(), set(), ""
        ours, noise[figure] = result
        caveats = []
        if absent := [TASKS[task].title for task in wanted if task not in ran]:
            caveats.append(f"without {joined(absent, len(absent), 'or')}")
        if any(0 < sample.seeds[method] < SEEDS for sample, method in chosen):
            caveats.append("with fewer seeds")
        caveat = f"; ours {', and '.join(caveats)}" if caveats else ""
        return ours, {weights[task] for task in ran}, caveat

    def about_repairs(figure: Figure) -> OurFigure:
        if (cases := cases_of(figure, restoration)).empty:
            return FigureEstimate(), set(), ""
        ours = _repair_figure(figure, cases, attempts, confidence, stream(seed, figure.figure))
        caveat = f"; ours from {counted(len(cases), 'case')}"
        if absent := ", ".join(lacking(figure, cases, weights)):
            caveat += f", without {absent}"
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
