"""Our values for the paper's figures about restoration. Their intervals resample cases."""

from collections.abc import Container, Iterator

import numpy as np
import pandas as pd
from numpy.random import Generator

from misrank.analysis.restoration_tables import wilson
from misrank.paper.figures import Estimate, Figure
from misrank.tasks.registry import TASKS, suite_tasks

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


def measure(
    figure: Figure, cases: pd.DataFrame, attempts: pd.DataFrame, confidence: float, rng: Generator
) -> Estimate:
    own = attempts[(attempts["condition"] == "restore") & attempts["case"].isin(cases["case"])]
    if figure.level:
        own = own[own["level"] == float(figure.level)]
    confirmed = own[own["outcome"] == "confirmed"].drop_duplicates("case")
    if figure.measure in ("repaired", "repaired_on_validation"):
        found = confirmed if figure.measure == "repaired" else own[own["outcome"] != "failed"]
        count = found["case"].nunique()
        shares = count / len(cases), *wilson(count, len(cases), confidence)
        return Estimate(*(100 * value for value in shares))

    repaired = cases.loc[cases["case"].isin(confirmed["case"]), "deficit_pp"]
    values = {
        "deficit_before": cases["deficit_pp"],
        "repaired_deficit_before": repaired,
        "repaired_deficit_after": -repaired,
        "median_groups": confirmed["groups"].map(lambda names: len(names.split())),
        "median_edges": confirmed["edges"],
    }[figure.measure].to_numpy(float)
    if not len(values):
        return Estimate()
    sample = np.vstack([values, rng.choice(values, (_DRAWS, len(values)))])
    average = np.median if figure.measure.startswith("median") else np.mean
    ours = Estimate.of(average(sample, axis=1), confidence)
    if average is np.mean:  # cases that are all alike say nothing of the spread
        return ours.if_no_width(-100, 100)
    return ours.if_no_width(ours.ours - 0.5, ours.ours + 0.5)  # a count's own step
