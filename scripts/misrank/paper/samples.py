"""A bootstrap over candidates as well as prompts, since the seeds are a sample too.

The last axis of every array holds the observed sample first, and then the draws.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from misrank.analysis.bootstrap import Resampling, resampled_means
from misrank.analysis.pairs import Pairs, flipped_apart, misranked, pools
from misrank.core.edits import Band, swap_count
from misrank.core.interventions import INTERVENTIONS
from misrank.core.inventory import Entry
from misrank.core.tolerance import Floats
from misrank.paper.figures import Figure
from misrank.scoring.scores import Scores


class PairSample(NamedTuple):
    weight: Floats  # [pair, draw]: how often the pair occurs
    misranked: Floats  # the same, or 0 where it is not misranked
    gap_pp: Floats
    noise: Floats  # 1 where chance alone would misrank it


class TaskSample:
    def __init__(
        self,
        entries: Sequence[Entry],
        scores: Scores,
        pairs: Pairs,
        resampling: Resampling,
        rng: Generator,
    ) -> None:
        tolerance, draws, _ = resampling

        def means(values: Floats) -> Floats:
            drawn = resampled_means(values, draws, rng)
            return np.concatenate([values.mean(-1, keepdims=True), drawn], axis=-1)

        self._metrics, self._pairs, self._tolerance = scores.metrics, pairs, tolerance
        self._q, self._f = means(scores.q_by_prompt), means(scores.values["validation"])
        index_of = {identity: index for index, identity in enumerate(scores.circuits)}
        # Each pool's candidates are redrawn within their band, as the seeds drew them.
        self._bands: dict[str, dict[int, list[int]]] = {}
        self._counts: dict[str, Floats] = {}  # [circuit, draw]
        self.seeds: dict[str, int] = {}  # by pool; the reference has none
        for method, pool in pools(entries).items():
            self.seeds[method] = len({e.seed for same in pool.values() for e in same} - {None})
            bands = self._bands[method] = {}
            for identity, (entry, *_) in sorted(pool.items()):
                bands.setdefault((entry.swaps or 0), []).append(index_of[identity])
            counts = self._counts[method] = np.zeros_like(self._q)
            for members in bands.values():
                size = len(members)
                counts[members, 0] = 1
                counts[members, 1:] = rng.multinomial(size, [1 / size] * size, draws).T
        self.pools = set(self._bands)
        self.test_prompts = scores.q_by_prompt.shape[1]
        self._size = next(len(entry.circuit) for entry in entries if entry.method == "reference")

    def mean_q(self, method: str, band: Band | None) -> Floats:
        """[draw], over a pool's distinct circuits. NaN if the band has none."""
        swaps = self._swaps(band)
        members = [
            i for k, of_band in self._bands[method].items() if swaps in (None, k) for i in of_band
        ]
        counts = self._counts[method][members]
        return share((counts * self._q[members]).sum(0), counts.sum(0))

    def cell(self, methods: Container[str], band: Band | None, figure: Figure) -> PairSample:
        """A candidate drawn twice has each of its pairs twice, and none with itself."""
        pairs, pair_type, metric = self._pairs, figure.pair_type, figure.metric
        groups = pairs.groups_of(methods, pair_type, self._swaps(band))
        chosen = np.isin(pairs.group, groups) & (metric in self._metrics)
        group, first, second = pairs.group[chosen], pairs.first[chosen], pairs.second[chosen]
        weight = np.empty((len(group), self._q.shape[1]))
        for index in groups:
            rows = group == index
            counts = self._counts[pairs.groups[index].method]
            weight[rows] = counts[second[rows]] * (counts[first[rows]] if pair_type == "C-C" else 1)
        if not len(group):
            return PairSample(weight, weight, weight, weight)
        f = self._f[INTERVENTIONS.index(figure.intervention), self._metrics.index(metric)]
        q_order, f_order = (self._tolerance.order(x[first], x[second]) for x in (self._q, f))
        gap_pp = 100 * np.abs(self._q[first] - self._q[second])
        noise = flipped_apart(q_order, f_order, q_order[:, :1], f_order[:, :1])
        return PairSample(
            weight, weight * misranked(q_order, f_order), gap_pp, noise.astype(np.float64)
        )

    def _swaps(self, band: Band | None) -> int | None:
        return None if band is None else swap_count(band, self._size)


def share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """Over the first axis, as if each value occurred as often as its weight says."""
    order = values.argsort(0)
    values = np.take_along_axis(values, order, 0)
    below = np.take_along_axis(weights, order, 0).cumsum(0)
    middle = np.stack([(below >= below[-1] / 2).argmax(0), (below > below[-1] / 2).argmax(0)])
    return np.where(below[-1] > 0, np.take_along_axis(values, middle, 0).mean(0), np.nan)
