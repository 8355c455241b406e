"""Pictures of circuits."""

import io
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Union

import pandas as pd
from matplotlib.figure import Figure

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.inputs.circuit_files import CircuitChoice
from misrank.library.inputs import check_size_argument
from misrank.library.series import scored_graph, series_entry, smallest_graph
from misrank.report.drawing import MOST_EDGES, Side, circuit_figure
from misrank.report.style import save

_LIMIT = 1000  # edges in a picture


def draw(
    circuits: Union[Circuit, "pd.Series[float]", Mapping[str, Any]],
    scores: Union["pd.Series[float]", Mapping[str, "pd.Series[float]"], None] = None,
    *,
    size: int | None = None,
    signed: bool = False,
    most_edges: int = MOST_EDGES,
) -> Figure:
    """A picture of one circuit, or of the difference between two, as a Matplotlib figure.

    circuits: a circuit, or a dict of one or two by name. A Series of scores will do, with `size`.
    scores: a Series by which to choose and size the edges or nodes, or a dict of them by name.
    size: how many top edges or nodes to take from a Series in `circuits`.
    signed: whether to rank those by signed score, and not by magnitude.
    most_edges: how many edges to show, at most.
    """
    given = circuits if isinstance(circuits, Mapping) else {"The circuit": circuits}
    if isinstance(scores, Integral):
        raise MisrankError(f"Give the size by name, as in `size={scores}`.")
    check_size_argument(size)
    named, ranked = dict(given), {n: s for n, s in given.items() if isinstance(s, pd.Series)}
    if ranked:
        graphs = (circuit.graph for circuit in given.values() if isinstance(circuit, Circuit))
        graph = next(graphs, None) or smallest_graph(pd.concat(ranked.values()))
        for name, series in ranked.items():
            named[name] = series_entry(graph, series, name, CircuitChoice(size, signed)).circuit
    valid = [circuit for circuit in named.values() if isinstance(circuit, Circuit)]
    if len(valid) != len(named) or len(valid) > 2 or len({circuit.graph for circuit in valid}) != 1:
        raise MisrankError("Give one Circuit, or a dict with one or two of the same model by name.")
    if not (isinstance(most_edges, Integral) and 0 < most_edges <= _LIMIT):
        raise MisrankError(f"most_edges can be 1 to {_LIMIT:,}, not {most_edges!r}.")
    by_name = scores if isinstance(scores, Mapping) else dict.fromkeys(named, scores)
    sides = []
    for name, circuit in named.items():
        own_scores = ranked.get(name, by_name.get(name))
        if by_name.keys() - named.keys() or not isinstance(own_scores, pd.Series | None):
            raise MisrankError("Give `scores` as a Series, or as a dict of them by those names.")
        scored = None if own_scores is None else scored_graph(circuit.graph, own_scores, name)
        by_component = scored.of(circuit) if scored and scored.level == circuit.level else {}
        sides.append(Side(str(name), circuit, by_component))
    return for_notebooks(circuit_figure(sides, most_edges))


def for_notebooks(figure: Figure) -> Figure:
    """Without pyplot, a notebook would show only its name."""

    def as_png() -> bytes:
        save(figure, picture := io.BytesIO())
        return picture.getvalue()

    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure
