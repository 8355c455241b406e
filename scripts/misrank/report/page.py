"""report.html: one file that needs no network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from misrank.analysis.tables import SECTIONS

MAX_ROWS = 300  # of a table on the page; the CSV file has them all
_TEMPLATE = Path(__file__).with_suffix(".html").read_text("utf-8")
# The kind of figure that a section shows, and what each is of.
_FIGURES = {
    "Decisions": ("drawings", "{}"),
    "Size curves": ("curves", "{}"),
    "Misranking": ("scatter", "faithfulness against quality, on {}"),
    "Controlled edits": ("bands", "misranking by edit band, for {}"),
    "Discovery": ("methods", "the methods side by side, for {}"),
    "Restoration": ("restoration", "the repair rate beside both controls"),
}


def page(
    summary: str,
    tables: Mapping[str, pd.DataFrame],
    provenance: Mapping[str, object],
    figures: Mapping[str, Sequence[Path]],
    titles: Mapping[Path, str],
    worst: Mapping[str, Sequence[Mapping[str, Any]]],
) -> str:
    """`figures` holds the files of each kind, and `titles` what each is of, if not its name."""
    stages = []
    for title, section in SECTIONS.items():
        shown = [
            _table(name, tables[name]) | {"caption": own.caption, "provenance": provenance[name]}
            for name, own in section.items()
            if name in tables and not tables[name].empty
        ]
        kind, subject = _FIGURES.get(title, ("", ""))
        images = [
            (
                subject.format(titles.get(path, path.stem)),
                b64encode(path.read_bytes()).decode(),
            )
            for path in figures.get(kind, ())
        ]
        if shown or images:
            stages.append({"title": title, "tables": shown, "figures": images})
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    worst = {task: pairs for task, pairs in worst.items() if pairs}
    return environment.from_string(_TEMPLATE).render(summary=summary, stages=stages, worst=worst)


def _table(name: str, table: pd.DataFrame) -> dict[str, Any]:
    if name == "misranked_pairs":  # so that the rows that are cut are the least telling
        table = table.sort_values("deficit_pp", ascending=False, kind="stable")
    elif name == "misranking":
        table = table.sort_values("metric", key=lambda own: own != own.iloc[0], kind="stable")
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
