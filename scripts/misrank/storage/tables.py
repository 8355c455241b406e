"""CSV tables. Floats keep full precision, and a missing value is an empty field."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

# The columns that hold users' text. An apostrophe keeps a spreadsheet from running it as a formula.
_NAMES = ["task", "name", "better_name", "worse_name", "first", "second", "prompt"]
_NAMES += [
    "reversed_template",
    "metric",
    "template",
    "token",
    "model_token",
    "circuit_token",
    "file",
]
_FORMULA = r"^('*[=+@\t\r-])"


def write_table(
    path: Path | TextIO,
    rows: pd.DataFrame | Iterable[Mapping[str, Any]],
    header: Iterable[str] = ("suite", "task"),
) -> None:
    """`header` gives the columns of a table without rows, so that it still opens."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    if table.columns.empty:
        table = pd.DataFrame(columns=[*header, "weights"])
    # After the columns that identify a row and give its result.
    table["weights"] = table.pop("weights")
    for column in table.columns.intersection(_NAMES):
        table[column] = table[column].astype(str).str.replace(_FORMULA, r"'\1", regex=True)
    has_returns = any(table[c].str.contains("\r").any() for c in table.columns.intersection(_NAMES))
    # Python's writer leaves a bare carriage return unquoted, and it would end the row.
    quoting: Any = csv.QUOTE_NONNUMERIC if has_returns else csv.QUOTE_MINIMAL
    table.to_csv(path, index=False, lineterminator="\n", quoting=quoting)


def read_table(path: Path | TextIO) -> pd.DataFrame:
    table = pd.read_csv(
        path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""]
    )
    for column in table.columns.intersection(_NAMES):
        table[column] = table[column].str.replace(f"^'{_FORMULA[1:]}", r"\1", regex=True)
    if "verdict" in table:  # as earlier releases spelt it
        table["verdict"] = table["verdict"].replace(
            {"misranks": "misleads", "undecided": "unclear"}
        )
    return table
