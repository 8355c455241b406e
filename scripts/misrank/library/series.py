"""Scores as callers hold them: a pandas Series, indexed by the names of edges or nodes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph, respelt
from misrank.core.inventory import Entry
from misrank.core.levels import EDGE, HEAD, NODE, Level
from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import CircuitChoice, entry_of
from misrank.inputs.listing import ARROW, MLP, Contents


def as_series(scored: ScoredGraph) -> "pd.Series[float]":
    names = pd.Index(scored.level.names(scored.graph), name=str(scored.level))
    series = pd.Series(scored.scores, index=names, name="score")
    series.attrs["seen"] = " ".join(sorted(scored.seen))
    return series


def scored_graph(graph: Graph, series: "pd.Series[float]", name: str) -> ScoredGraph:
    """Components that it leaves out rank last."""
    where = f"The scores of {name!r}" if name else "The scores"
    if series.empty or series.infer_objects().dtype.kind not in "iuf":
        raise MisrankError(f"{where} must be numbers, indexed by the names of edges or nodes.")
    values, level = series.to_numpy(np.float64, na_value=np.nan), _level(series)
    if (bad := ~np.isfinite(values)).any():
        raise MisrankError(
            f"{where} have NaN or infinite values ({bad.sum():,}, as for {series.index[bad][0]}), "
            f"so its {level}s can't be ranked. Score them again, or drop them."
        )
    scores = np.full(level.n_components(graph), np.nan)
    places = [level.place_of(graph, component) for component in series.index]
    if len(set(places)) < len(places):
        article = "an" if level == EDGE else "a"
        raise MisrankError(f"{where} name {article} {level} twice. Give each one score.")
    scores[places] = values
    return ScoredGraph(graph, level, scores, seen=frozenset(series.attrs.get("seen", "").split()))


def series_entry(
    graph: Graph, series: "pd.Series[float]", name: str, choice: CircuitChoice
) -> Entry:
    scored = scored_graph(graph, series, name)
    title = f"The Series {name!r}" if name else "The Series"
    scores = f"{title} scores {len(series):,} {scored.level}s"
    if choice.size is None:
        size = min(max(1, len(series) // 10), 200)
        raise MisrankError(f"{scores}. Say how many of them to take, as with `size={size}`.")
    if choice.size > len(series):
        raise MisrankError(f"{scores}, which is fewer than {choice.size:,}. Lower `size`.")
    nothing = Circuit(graph, scored.level, np.zeros(len(scored.scores), bool), scored.seen)
    contents = Contents(nothing, np.where(np.isnan(scored.scores), np.inf, scored.scores), [])
    return entry_of(contents, Path(title), "user", name, choice)


def smallest_graph(series: "pd.Series[float]") -> Graph:
    """That has all its components, for when there is no model to ask."""
    ends = (respelt(end) for name in series.index for end in ARROW.split(str(name)))
    found = [match for end in ends if (match := re.match(r"[am](\d{1,3})(?:\.h(\d{1,3}))?", end))]
    n_layers = 1 + max((int(match[1]) for match in found), default=0)
    return Graph(n_layers, n_heads=1 + max((int(match[2] or 0) for match in found), default=0))


def _level(series: "pd.Series[float]") -> Level:
    if any(ARROW.search(str(name)) for name in series.index):
        return EDGE
    has_mlps = any(MLP.fullmatch(respelt(str(name))) for name in series.index)
    return NODE if has_mlps or series.index.name == NODE else HEAD
