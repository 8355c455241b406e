"""Our values for the paper's figures about circuits and pairs."""

from collections.abc import Sequence

import numpy as np

from misrank.core.edits import band_of
from misrank.core.tolerance import Floats, at_least
from misrank.paper.figures import Figure
from misrank.paper.samples import PairSample, TaskSample, share, weighted_median

LARGE_PP = 5  # the paper's threshold, whatever the study's own


def methods_of(figure: Figure) -> list[str]:
    return ["eap", "eap_ig", "acdc", "edge_sp"] if figure.method == "discovery" else [figure.method]


def measure(figure: Figure, tasks: Sequence[TaskSample]) -> Floats | None:
    """[observed and draws], in per cent or points. None if the study has no such circuits."""
    band = band_of(figure.band) if figure.band else None
    if figure.measure in ("mean_q", "lowest_q", "highest_q"):
        q = np.stack([100 * task.mean_q(figure.method, band) for task in tasks])
        pooled = {"mean_q": q.mean(0), "lowest_q": q.min(0), "highest_q": q.max(0)}
        return None if np.isnan(q).any() else pooled[figure.measure]

    weight, misranked, gap_pp, _ = _pooled(figure, tasks)
    if not len(weight):
        return None
    match figure.measure:
        case "rate":
            return 100 * share(misranked.sum(0), weight.sum(0))
        case "mean_deficit":
            return share((misranked * gap_pp).sum(0), misranked.sum(0))
        case "median_deficit":
            return weighted_median(gap_pp, misranked)
        case "large_share":
            return 100 * share((misranked * at_least(gap_pp, LARGE_PP)).sum(0), misranked.sum(0))
    raise ValueError(figure.measure)


def noise_rate(figure: Figure, tasks: Sequence[TaskSample]) -> float:
    """In per cent. Only a misranking rate has one."""
    return 100 * _pooled(figure, tasks).noise[:, 1:].mean() if figure.measure == "rate" else np.nan


def _pooled(figure: Figure, tasks: Sequence[TaskSample]) -> PairSample:
    band = band_of(figure.band) if figure.band else None
    cells = [task.cell(methods_of(figure), band, figure) for task in tasks]
    return PairSample(*map(np.concatenate, zip(*cells, strict=True)))
