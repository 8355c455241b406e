"""CSV tables. Floats keep full precision, and a missing value is an empty field."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from misrank.formats import Format

FORMAT = Format("table", 1)  # a CSV file has no room for it, so it goes in the provenance record


def write_table(
    path: Path,
    rows: pd.DataFrame | Iterable[Mapping[str, Any]],
    header: Iterable[str] = ("suite", "task"),
) -> None:
    """`header` gives the columns of a table without rows, so that it still opens."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    if table.columns.empty:
        table = pd.DataFrame(columns=[*header, "weights"])
    # After the columns that identify a row and give its result.
    table["weights"] = table.pop("weights")
    table.to_csv(path, index=False, lineterminator="\n")


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""])
