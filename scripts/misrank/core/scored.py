"""A score for each component, from which a circuit of any size can be taken."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from misrank.core.circuit import Circuit, pruned
from misrank.core.graph import Graph
from misrank.core.levels import Level
from misrank.core.seen import Seen
from misrank.core.tolerance import Floats

Ranking = Literal["magnitude", "signed"]
RANKINGS: tuple[Ranking, ...] = get_args(Ranking)


@dataclass(frozen=True, eq=False)
class ScoredGraph:
    graph: Graph
    level: Level
    # [component]. NaN ranks last. Infinity is always kept and never counted, as MIB treats a node
    # that has no score.
    scores: Floats
    smallest: int = 0  # a search that was cut short has no order among this many at the top
    seen: Seen = frozenset()
    input_score: float = math.nan  # MIB's node-level graphs rank `input` too

    def top(self, size: int, ranking: Ranking) -> Circuit:
        """Ties break by name."""
        kept = np.isposinf(self.scores)
        order = np.lexsort((self._by_name, -self._priority(ranking)))
        kept[order[: kept.sum() + size]] = True
        return Circuit(self.graph, self.level, kept, self.seen)

    @property
    def count(self) -> int:
        """What the shares of a curve are shares of."""
        return int((~np.isposinf(self.scores)).sum()) + (not math.isnan(self.input_score))

    def on_curve(self, size: int, ranking: Ranking) -> Circuit:
        """If `input` is ranked, it takes up a place, and a circuit without it is empty."""
        if math.isnan(self.input_score):
            return self.top(size, ranking)
        priority = self._priority(ranking)[~np.isposinf(self.scores)]
        of_input = abs(self.input_score) if ranking == "magnitude" else self.input_score
        if (priority > of_input).sum() < size:
            return self.top(size - 1, ranking)
        return Circuit(self.graph, self.level, np.zeros(len(self.scores), bool), self.seen)

    def live_top(self, size: int) -> Circuit:
        """As far down the ranking by magnitude as gives at most `size`, without the dead ones."""

        def live(count: int) -> Circuit:
            return pruned(self.top(count, "magnitude"))

        # A longer list never has fewer live components.
        counts = range(len(self.scores) + 1)
        return live(bisect_right(counts, size, key=lambda count: len(live(count))) - 1)

    def tied(self, size: int, ranking: Ranking) -> int:
        """How many of the top ones rank no higher than the best that is left out."""
        descending = -np.sort(-self._priority(ranking)[~np.isposinf(self.scores)])
        return int(np.isin(descending[:size], descending[size : size + 1]).sum())

    def of(self, circuit: Circuit) -> dict[str, float]:
        """The scores that a circuit's components have, by name."""
        is_scored = circuit.kept & np.isfinite(self.scores)
        return dict(
            zip(self._names[is_scored].tolist(), self.scores[is_scored].tolist(), strict=True)
        )

    def _priority(self, ranking: Ranking) -> Floats:
        scores = np.abs(self.scores) if ranking == "magnitude" else self.scores
        return np.where(np.isnan(scores), -np.inf, scores)

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self.level.names(self.graph))

    @cached_property
    def _by_name(self) -> np.ndarray:
        return self._names.argsort().argsort()
