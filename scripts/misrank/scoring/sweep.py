"""A scored graph's circuits, from small to large, with each prompt's scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from misrank.core.circuit import Circuit, pruned
from misrank.core.levels import EDGE, Level
from misrank.core.scored import RANKINGS, ScoredGraph
from misrank.core.tolerance import Floats

LISTED = "listed"  # in place of a ranking, for a circuit that has no scores


class Point(NamedTuple):
    ranking: str
    share: float
    size: int
    live_size: int
    tied: int  # how many of its components were chosen by their names alone


@dataclass(frozen=True)
class Sweep:
    """Under one intervention."""

    source: ScoredGraph | Circuit
    points: list[Point]
    metrics: list[str]
    values: Floats  # [metric, point, prompt]
    empty: Floats  # [metric, prompt]
    intact: Floats
    level: Level = EDGE  # in which its sizes are counted
    # [2, prompt]: whether the model's answer is right, and whether its top token is.
    competence: Floats | None = None


def cuts(source: ScoredGraph | Circuit, shares: Sequence[float]) -> Iterator[tuple[Point, Circuit]]:
    """MIB's circuits: the top of each ranking, pruned."""
    if isinstance(source, Circuit):
        live = pruned(source)
        yield Point(LISTED, float(source.kept.mean()), len(source), len(live), 0), live
        return
    for ranking in RANKINGS:
        for share in shares:
            if (size := int(share * source.count)) >= source.smallest:
                live = pruned(source.on_curve(size, ranking))
                yield Point(ranking, share, size, len(live), source.tied(size, ranking)), live


def live_cuts(source: ScoredGraph, sizes: Sequence[int]) -> Iterator[tuple[Point, Circuit]]:
    """The circuits of `find`, in which a dead component gives its place to a live one."""
    for size in sizes:
        live = source.live_top(size)
        yield Point("magnitude", size / len(source.scores), size, len(live), 0), live
