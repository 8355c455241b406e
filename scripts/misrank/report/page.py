"""report.html: one file that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

MAX_ROWS = 300  # of a table on the page; the CSV file has them all
# Each stage's title, and the tables and the kinds of figure that it shows.
STAGES = {
    "Your circuits": (["ranking", "verdicts"], []),
    "Misranking": (
        ["misranking", "misranked_pairs", "deficits", "metric_errors", "metric_overlap"],
        ["scatter"],
    ),
    "Controlled edits": (["bands", "misranking_by_band"], ["bands"]),
    "Discovery": (["discovery", "discovery_misranking", "discovery_runs"], ["methods"]),
    "Restoration": (
        ["restoration_summary", "restoration", "restoration_cohort", "restoration_attempts"],
        ["restoration"],
    ),
    "Circuits and models": (["anchors", "circuits", "scores", "closures", "stand_ins"], []),
}


def page(
    summary: str,
    tables: Mapping[str, pd.DataFrame],
    captions: Mapping[str, str],
    provenance: Mapping[str, Mapping[str, Any]],
    figures: Mapping[str, Sequence[tuple[str, Path]]],
    worst: Mapping[str, Sequence[Mapping[str, Any]]],
) -> str:
    """`figures` holds the title and the file of each figure of a kind."""
    stages = []
    for title, (names, kinds) in STAGES.items():
        shown = [
            _table(name, tables[name]) | {"caption": captions[name], "provenance": provenance[name]}
            for name in names
            if not tables[name].empty
        ]
        images = [
            (label, base64.b64encode(path.read_bytes()).decode())
            for kind in kinds
            for label, path in figures[kind]
        ]
        if shown:
            stages.append({"title": title, "tables": shown, "figures": images})
    template = files("misrank.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    worst = {task: pairs for task, pairs in worst.items() if pairs}
    return environment.from_string(template).render(summary=summary, stages=stages, worst=worst)


def _table(name: str, table: pd.DataFrame) -> dict[str, Any]:
    if name == "misranked_pairs":  # so that the rows that are cut are the least telling
        table = table.sort_values("deficit_pp", ascending=False, kind="stable")
    elif name == "misranking":
        table = table.sort_values(
            "metric", key=lambda metric: metric != table["metric"].iloc[0], kind="stable"
        )
    if (table["weights"] != "published").any():  # a stand-in's label must not scroll out of sight
        table = table[["weights", *table.columns.drop("weights")]]
    rows = [list(map(_cell, row)) for row in table.head(MAX_ROWS).itertuples(index=False)]
    return {"name": name, "columns": list(table.columns), "rows": rows, "total": len(table)}


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.4g}"
    return str(value) if len(str(value)) <= 120 else f"{str(value)[:117]}…"
