"""One row of any table, with the finer rows that it sums up."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from misrank.core.errors import MisrankError, nearest
from misrank.core.wording import some_of
from misrank.storage.audit import Lineage
from misrank.storage.scores import read_readings
from misrank.storage.tables import read_table

Row = Mapping[Any, Any]
_POOL = ["suite", "task", "method"]


def find_row(table: Path, filters: Sequence[str]) -> Row:
    """The one row that has all these `COLUMN=VALUE`."""
    if table.suffix != ".csv":
        raise MisrankError(f"{table.name} is no table, so it has no rows. Leave out `--cell`.")
    rows = read_table(table)
    texts = rows.astype(str).fillna("")
    for text in filters:
        key, is_pair, value = text.partition("=")
        if not is_pair or key not in rows:
            raise MisrankError(
                f"Expected COLUMN=VALUE, not {text!r}. Use {some_of(list(rows), 12)}."
            )
        value = value.replace("–", "-") if key == "pair_type" else value  # as the summary has it
        if value not in (there := list(texts[key].unique())):
            hint = nearest(value, there) or f" There are: {some_of(there, 12)}."
            raise MisrankError(f"No such cell has the {key} {value!r}.{hint}")
        texts = texts[texts[key] == value]
    if len(texts) != 1:
        raise MisrankError(f"That leaves {len(texts)} cells. Choose from: {_choices(texts)}")
    return rows.loc[texts.index].to_dict("records")[0]


def _choices(texts: pd.DataFrame) -> str:
    """The first columns that tell these rows apart."""
    keys: list[str] = []
    for key in texts:
        if len(texts.drop_duplicates([*keys, str(key)])) > (
            len(texts.drop_duplicates(keys)) if keys else 1
        ):
            keys.append(str(key))
    return " ".join(f"{key}={'|'.join(texts[key].unique()[:12])}" for key in keys)


def rows_behind(lineage: Lineage, table: Path, row: Row) -> tuple[str, pd.DataFrame] | None:
    """What they are, and those rows. None if the table is itself the finest."""
    if table.stem not in _BEHIND:
        return None
    about, read = _BEHIND[table.stem]
    return about, read(lineage, table.parent, row).drop(
        columns=["suite", "weights"], errors="ignore"
    )


Reader = Callable[[Lineage, Path, Row], pd.DataFrame]


def _matching(name: str, keys: Sequence[str]) -> Reader:
    def read(lineage: Lineage, folder: Path, row: Row) -> pd.DataFrame:
        rows = read_table(folder / f"{name}.csv")
        for key in (key for key in keys if row[key] != "all"):
            rows = rows[rows[key] == row[key]]
        return rows.drop(columns="receivers", errors="ignore")  # which can be hundreds

    return read


def _scored_circuits(lineage: Lineage, folder: Path, row: Row) -> pd.DataFrame:
    circuits = _matching("circuits", ["task", "size"])(lineage, folder, row)
    if row["method"] in set(circuits["method"]):
        circuits = circuits[circuits["method"] == row["method"]]
    scores = _matching("scores", ["task", "intervention", "metric"])(lineage, folder, row)
    scores = scores[scores["split"] == "validation"][["circuit", "score"]]
    return circuits.merge(scores).sort_values("score", ascending=False, kind="stable")


def _prompts_of_a_pair(lineage: Lineage, folder: Path, row: Row) -> pd.DataFrame:
    assert lineage.table.record
    paths = {source["name"]: source["path"] for source in lineage.table.record["inputs"]}
    parts = []
    for split in ("validation", "test"):
        readings = read_readings(lineage.results / paths[split])
        columns = {
            f"{metric}_{side}": readings.values[metric][readings.circuits.index(row[side])]
            for metric in ("agreement", "kl")
            for side in ("better", "worse")
        }
        parts.append(pd.DataFrame({"split": split, **columns}).reset_index(names="prompt"))
    return pd.concat(parts)


_BEHIND: dict[str, tuple[str, Reader]] = {
    "sample_size": ("its pool's pairs, on all the prompts", _matching("sample_size_pairs", _POOL)),
    "sample_size_pairs": ("both circuits' scores on each prompt", _prompts_of_a_pair),
    "regret": ("its pool's circuits, from the best validation score", _scored_circuits),
    "discovery": ("its searches", _matching("discovery_runs", _POOL)),
    "restoration_summary": (
        "its cases",
        _matching("restoration", ["suite", "intervention", "pair_type", "condition"]),
    ),
    "areas": (
        "its curve's points",
        _matching("curves", ["task", "name", "ranking", "intervention", "metric"]),
    ),
}
