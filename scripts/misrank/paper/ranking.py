"""Our values for the paper's figures about circuits and pairs."""

from collections.abc import Sequence

import numpy as np

from misrank.core.edits import band_of
from misrank.core.tolerance import Floats, at_least
from misrank.paper.figures import Estimate, Figure
from misrank.paper.samples import PairSample, TaskSample, share, weighted_median
from misrank.tasks.registry import suite_tasks

LARGE_PP = 5  # the paper's threshold, whatever the study's own
Pools = Sequence[tuple[TaskSample, str]]  # each with its method


def pools_of(figure: Figure) -> dict[str, list[str]]:
    """The methods that the paper's figure covers, by task."""
    methods = (
        ["eap", "eap_ig", "acdc", "edge_sp"] if figure.method == "discovery" else [figure.method]
    )
    # Its clock stopped ACDC short of the reference's size on these, so they have no pairs there.
    capped = {("ioi", "acdc"), ("greater_than", "acdc")}
    tasks = [figure.task] if figure.task else suite_tasks(figure.suite)
    found = {task: [m for m in methods if (task, m) not in capped] for task in tasks}
    return {task: own for task, own in found.items() if own}


def measure(figure: Figure, pools: Pools, confidence: float) -> tuple[Estimate, float] | None:
    """With a misranking rate's noise rate. None if the study has no such circuits."""
    band = band_of(figure.band) if figure.band else None
    if figure.measure.endswith("_q") or figure.measure == "perfect_tasks":
        q = np.stack([100 * task.mean_q(method, band) for task, method in pools])
        if np.isnan(q).any():
            return None
        if figure.measure == "perfect_tasks":
            ours = Estimate.of(at_least(q, 100).sum(0) * 1.0, confidence)
            return ours.if_no_width(ours.ours - 0.5, ours.ours + 0.5), np.nan
        pooled = {"mean_q": q.mean(0), "lowest_q": q.min(0), "highest_q": q.max(0)}
        ours = Estimate.of(pooled[figure.measure], confidence)
        exact = ours.at_least_binomial(min(task.test_prompts for task, _ in pools), confidence)
        return ours.if_no_width(exact.low, exact.high), np.nan

    cells = [task.cell([method], band, figure) for task, method in pools]
    weight, misranked, gap_pp, noise = PairSample(*map(np.concatenate, zip(*cells, strict=True)))
    if not len(weight):
        return None

    def counted(part: Floats, whole: Floats) -> Estimate:
        ours = Estimate.of(100 * share(part.sum(0), whole.sum(0)), confidence)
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
        case _:
            raise ValueError(figure.measure)
    return Estimate.of(deficits, confidence).if_no_width(0, 100), np.nan
