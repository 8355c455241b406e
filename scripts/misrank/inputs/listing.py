"""What a circuit file lists, before any model is known: names, or a table of layers by heads."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph, respelt
from misrank.core.levels import EDGE, HEAD, NODE, Level
from misrank.core.tolerance import Floats
from misrank.core.wording import counted, quoted

ARROW = re.compile("->|→")
MLP = re.compile(r"m\d+")
_POSITIONS = re.compile(r"(hook_)?pos_embeds?", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Contents(NamedTuple):
    """Of any circuit file."""

    circuit: Circuit
    scores: Floats | None  # [component], and infinite where it has none
    notes: list[str]
    is_node_graph: bool = False  # MIB's, which always keeps a node that has no score
    input_score: float = math.nan


class Item(NamedTuple):
    where: str  # its line or its place, as a message puts it after the file's name
    name: str
    score: float | None = None
    kept: bool | None = None  # None if the file does not say


@dataclass(frozen=True)
class Listing:
    path: Path
    items: list[Item]
    notes: list[str] = field(default_factory=list)
    stated_level: Level | None = None

    @property
    def level(self) -> Level:
        if self.stated_level:
            return self.stated_level
        if not self.items or ARROW.search(self.items[0].name):
            return EDGE
        return NODE if any(MLP.fullmatch(respelt(item.name)) for item in self.items) else HEAD

    def contents(self, graph: Graph) -> Contents:
        if not (self.items or self.stated_level):
            raise MisrankError(f"{self.path} names no component. Give one edge or one node a line.")
        shape = self.level.n_components(graph)
        scores = np.full(shape, np.inf)
        kept = np.zeros(shape, bool)
        notes = list(self.notes)
        level = self.level
        items = self.items if level.of_nodes else self._edges(notes)
        if level == NODE:  # every circuit has these two
            items = [item for item in items if respelt(item.name) not in ("input", "logits")]
        for item in items:
            try:
                index = level.place_of(graph, item.name)
            except MisrankError as error:
                raise MisrankError(f"{self.path}{item.where}: {error}") from None
            kept[index] |= item.kept is not False
            if item.score is not None:
                if not np.isinf(scores[index]) and scores[index] != item.score:
                    raise MisrankError(
                        f"{self.path}{item.where}: {item.name} has a second score. Give it one."
                    )
                scores[index] = item.score if math.isfinite(item.score) else np.nan
        if np.isinf(scores).all():
            return Contents(Circuit(graph, self.level, kept), None, notes)
        if self.items[0].kept is None and set(scores[kept].tolist()) == {0, 1}:  # a mask
            return Contents(Circuit(graph, self.level, scores == 1), None, notes)
        if kept.all() and self.items[0].kept is None:  # it scores everything, and chooses nothing
            kept[:] = False
        return Contents(Circuit(graph, self.level, kept), scores, notes)

    def _edges(self, notes: list[str]) -> list[Item]:
        """In our graph's terms, which has three inputs to a head, and one embedding."""
        edges, whole_heads, from_positions = [], [], set()
        for item in self.items:
            source, _, receiver = (
                part.strip() for part in item.name.replace("→", "->").partition("->")
            )
            receivers = [respelt(receiver)]
            if re.fullmatch(r"a\d+\.h\d+", receivers[0]):
                whole_heads.append(item.name)
                receivers = [f"{receivers[0]}<{letter}>" for letter in "qkv"]
            if _POSITIONS.fullmatch(source):
                from_positions |= {f"input->{name}" for name in receivers}
            elif receiver:
                edges += [item._replace(name=f"{respelt(source)}->{name}") for name in receivers]
            else:
                edges.append(item)
        if whole_heads:
            notes.append(
                f"In {self.path.name}, an edge into a head that names no q, k or v was read as all "
                f"three: {len(whole_heads):,} in all, such as {whole_heads[0]}."
            )
        if alone := from_positions - {item.name for item in edges}:
            notes.append(
                f"In {self.path.name}, edges from the position embedding alone were left out: "
                f"{len(alone):,} in all. A donor of the prompt's length has its positions, as the "
                "mean does, so such an edge seldom matters."
            )
        return edges


@dataclass(frozen=True)
class HeadTable:
    """A row for each layer and a column for each head, perhaps with labels and the MLPs."""

    path: Path
    rows: list[tuple[str, list[str]]]  # where each is, and its cells

    @property
    def level(self) -> Level:
        return NODE if re.fullmatch(r"(?i)mlps?", self.rows[0][1][-1]) else HEAD

    def contents(self, graph: Graph) -> Contents:
        level = self.level
        corner, first_label = self.rows[0][1][0], self.rows[-1][1][0]
        by_heads = re.match(r"(?i)h\D*\d*$", first_label) or re.match(r"(?i)heads?$", corner)
        by_heads = by_heads or re.match(r"(?i)l\D*\d+$", self.rows[0][1][-1])
        is_turned = bool(by_heads) and level == HEAD
        n_rows, n_columns = graph.n_layers, graph.n_heads
        if is_turned:
            n_rows, n_columns = n_columns, n_rows
        table = self
        if level == NODE:  # label it as one more head
            (where, header), *body = self.rows
            table = replace(self, rows=[(where, [*header[:-1], str(n_columns)]), *body])
            n_columns += graph.has_mlps
        rows = table._without_labels(n_rows, n_columns)._rows_of(graph, n_rows, n_columns)
        values = np.array(list(rows))
        values = (values.T if is_turned else values).flatten()
        if np.isin(values, (0, 1)).all():
            if not values.any():
                raise MisrankError(f"{self.path} keeps no head. Mark those to keep with a 1.")
            return Contents(Circuit(graph, level, values == 1), None, [])
        return Contents(Circuit(graph, level, np.zeros(len(values), bool)), values, [])

    def _without_labels(self, n_rows: int, n_columns: int) -> "HeadTable":
        rows = self.rows
        if _count_up(rows[0][1][-n_columns:]) and (len(rows) > n_rows or n_columns > 2):
            rows = rows[1:]
        is_wider = all(len(cells) > n_columns for _, cells in rows)
        if _count_up([cells[0] for _, cells in rows]) and (is_wider or len(rows) > 2):
            rows = [(where, cells[1:]) for where, cells in rows]
        return replace(self, rows=rows)

    def _rows_of(self, graph: Graph, n_rows: int, n_columns: int) -> Iterator[list[float]]:
        widths = sorted({len(cells) for _, cells in self.rows})
        if len(self.rows) != n_rows or widths != [n_columns]:
            raise MisrankError(
                f"{self.path} is a table of numbers with {counted(len(self.rows), 'row')} of "
                f"{' or '.join(map(str, widths[:3])) or 0}, but this model has {graph}. Give a row "
                "for each layer and a column for each head, in order from 0. Or list one head a "
                "line, or put a header such as `layer,head,score` above it."
            )
        for where, cells in self.rows:
            values = [number(cell) for cell in cells]
            for cell, value in zip(cells, values, strict=True):
                if value is None or not math.isfinite(value):
                    raise MisrankError(
                        f"{self.path}{where}: {quoted(cell)} is no number. Correct it."
                    )
            yield [value or 0.0 for value in values]


def number(cell: object) -> float | None:
    """A cell's value, with a decimal point or comma, or 1 and 0 for true and false."""
    text = str(cell).strip().lower()
    try:
        return _TRUTHS[text] if text in _TRUTHS else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _count_up(labels: list[str]) -> bool:
    """Whether they go as 0, 1, 2 or as `head 0`, `head 1`."""
    return all(re.fullmatch(rf"[^\d.-]*{place}", label) for place, label in enumerate(labels))
