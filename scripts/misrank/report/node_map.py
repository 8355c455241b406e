"""An examined circuit's nodes, by layer and by the position at which each matters most."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from misrank.analysis.cells import Row
from misrank.examination.results import START
from misrank.report.labels import METRIC_WORDS

MOST_EDGES = 12  # into a node, and out of it, on the page
_NOTICEABLE = 0.05  # of a head's attention
_CLEAR = 0.05  # of the largest direct effect


class Token(NamedTuple):
    text: str  # with its spaces made visible
    varies: bool
    holds: str


class PlacedNode(NamedTuple):
    name: str
    layer: int
    position: int
    effect: float  # there
    attends_to: int | None  # the position, other than that of BOS
    attention: float  # to that
    direct: int  # 1 if it clearly raises the answer's logit by itself, −1 if it lowers it, or 0

    @property
    def label(self) -> str:
        return self.name + {1: " ▲", -1: " ▼", 0: ""}[self.direct]


class Cell(NamedTuple):
    """A token in a strip of the page."""

    token: Token
    value: float
    strength: float  # from 0 to 1, within the node's strips
    is_estimate: bool
    is_strongest: bool


def shown(token: object) -> str:
    """A token that is empty or has only white space would not be seen."""
    text = token if isinstance(token, str) else ""
    return text.strip(" ").replace("\n", "\\n") or "␣"


@dataclass(frozen=True)
class NodeMap:
    """Its tables have the rows of one circuit. The map is of its largest template."""

    parts: pd.DataFrame
    positions: pd.DataFrame
    attention: pd.DataFrame

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], name: str) -> "NodeMap":
        def rows(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["name"] == name] if "name" in table else table

        return cls(*(rows(tables[key]) for key in ("parts", "positions", "attention")))

    @property
    def is_empty(self) -> bool:
        return self.positions.empty

    @property
    def metric(self) -> str:
        name = self.positions["effect_metric"].iloc[0]
        return METRIC_WORDS.get(name, "log-probability of its top token")

    @cached_property
    def tokens(self) -> list[Token]:
        rows = self._on_the_map(self.positions).drop_duplicates("position")
        return list(map(_token, rows.to_dict("records")))

    @cached_property
    def nodes(self) -> list[PlacedNode]:
        targets, shares = {}, {}
        if len(self.attention):
            looks = self._on_the_map(self.attention)
            looks = looks[(looks["holds"] != START) & (looks["attention"] >= _NOTICEABLE)]
            by_head = looks.sort_values("attention", kind="stable")
            targets = dict(zip(by_head["node"], by_head["position"], strict=True))
            shares = dict(zip(by_head["node"], by_head["attention"], strict=True))
        rows = self._on_the_map(self.positions)
        return [
            PlacedNode(
                name=row["node"],
                layer=int(row["node"][1:].partition(".")[0]),
                position=row["position"],
                effect=row["effect"],
                attends_to=targets.get(row["node"]),
                attention=shares.get(row["node"], 0),
                direct=self._direct.get(row["node"], 0),
            )
            for row in rows[rows["strongest"]].to_dict("records")
        ]

    @cached_property
    def edges(self) -> list[Row]:
        """From the most needed, each with its `source` and its `target` node."""
        rows: list[Any] = self.parts[self.parts["kind"] == "edge"].to_dict("records")
        for row in rows:
            row["source"], _, receiver = row["component"].partition("->")
            row["target"] = receiver.partition("<")[0]
        return rows

    def panels(self) -> Iterator[dict[str, Any]]:
        """For each node on the map, from the most needed: what a click on it shows."""
        positions = dict(iter(self.positions.groupby("node")))
        attention = dict(iter(self.attention.groupby("node"))) if len(self.attention) else {}
        for part in self.parts[self.parts["component"].isin(positions)].to_dict("records"):
            name = part["component"]
            ends = {"Edges into it": "target", "Edges out of it": "source"}
            edges = {
                title: [e for e in self.edges if e[end] == name] for title, end in ends.items()
            }
            yield {
                "part": part,
                "positions": _strips(positions[name], "effect"),
                "attention": _strips(attention[name], "attention") if name in attention else [],
                "edges": {title: (rows[:MOST_EDGES], len(rows)) for title, rows in edges.items()},
            }

    @cached_property
    def _direct(self) -> dict[str, int]:
        parts = self.parts.dropna(subset="logit_effect")
        least = _CLEAR * parts["logit_effect"].abs().max()
        raises, lowers = parts["logit_effect_low"] > least, parts["logit_effect_high"] < -least
        return dict(zip(parts["component"], raises.astype(int) - lowers.astype(int), strict=True))

    def _on_the_map(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["template"] == self.positions["template"].iloc[0]]


def _token(row: Mapping[Any, Any]) -> Token:
    holds = row["holds"] if isinstance(row["holds"], str) else ""
    if holds == START:
        return Token("(start)", varies=False, holds="")
    return Token(shown(row["token"]), bool(row["varies"]), holds)


def _strips(rows: pd.DataFrame, column: str) -> list[list[Cell]]:
    """One for each template."""
    largest = rows[column].abs().max() if column == "effect" else 1
    return [
        [
            Cell(
                token=_token(row),
                value=row[column],
                strength=math.sqrt(abs(row[column]) / largest) if largest else 0,
                is_estimate=row.get("basis") == "estimate",
                is_strongest=row.get("strongest", row["position"] == row.get("from_position")),
            )
            for row in of_template.to_dict("records")
        ]
        for _, of_template in rows.groupby("template", sort=False)
    ]
