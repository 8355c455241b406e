"""A table as the page shows it, with all its tasks. readable.js filters, sorts and pages it.

readable.csv has each column's heading, its unit, and whether it is one of a row's labels. Columns
are shown in that file's order. A line for `TABLE.COLUMN` wins over the line for `COLUMN`.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from misrank.discovery.registry import METHODS
from misrank.report.answer import Subject
from misrank.report.bands import distinct_bands
from misrank.report.labels import (
    AREA_TITLES,
    METHOD_TITLES,
    SUITE_TITLES,
    metric_title,
    task_label,
)
from misrank.report.task_notes import listed_tokens, tokens_of, without_bos


class ColumnStyle(NamedTuple):
    heading: str
    unit: str = ""
    is_label: bool = False
    place: float = math.inf


with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _file:
    COLUMN_STYLES = {
        row["column"]: ColumnStyle(row["heading"], row["unit"], row["role"] == "label", place)
        for place, row in enumerate(csv.DictReader(_file))
    }

_UNITS = {"%": "%", "points": "points", "pp": "points", "s": "seconds"}  # that a heading names
_SCALES = {"%": 100, "points": 100, "pp": 1}
_DIGITS = 4  # of a score, unless it takes more to tell two apart
_OUTCOMES = {"first": "first is better", "second": "second is better"}
_DONORS = {"same_split": "other prompts of the split"}
_METHODS = {key: method.title for key, method in METHODS.items()}
_WORDS: dict[str, Mapping[str, str]] = {
    **dict.fromkeys(("first", "second", "name"), _METHODS),
    **dict.fromkeys(("outcome", "top_outcome", "other_outcome"), _OUTCOMES),
    **dict.fromkeys(("donors", "other_donors"), _DONORS),
    "method": METHOD_TITLES | {"across": "two methods", "all": "all pools"},
    "pair_type": {"R-C": "with the reference", "C-C": "two candidates", "all": "all pairs"},
    "intervention": {"all": "all ablations"},
    "ranking": {"signed": "signed score", "listed": "nothing: it has no scores"},
    "answer": {"unclear": "the prompts can't tell"},
    "basis": {"run": "a run", "estimate": "a gradient's estimate", "dead": "being on no path"},
    "decision": {"better": "one is better"},
    "level": {"edge": "edges", "head": "heads", "node": "heads and MLPs", "any": "any share"},
    "area": AREA_TITLES,
    "condition": {
        "restore": "restoration",
        "wrong_prompt": "control: another prompt's signals",
        "correct_pair": "control: a correct ranking",
    },
    "stopped_by": {"finished": "finishing", "max_steps": "step limit", "max_seconds": "time limit"},
}
_TEXTS: dict[str, Callable[[str], str]] = {  # by unit
    "metric": metric_title,
    "metrics": lambda cell: " and ".join(map(metric_title, cell.split("+"))),
    "prompt": without_bos,
    "token": lambda cell: f"“{cell}”",
    "tokens": listed_tokens,
    "joined": lambda cell: "".join(tokens_of(cell)),
    "pieces": lambda cell: "·".join(tokens_of(cell)),
}
_RIVALS = [("f_better", "f_worse"), ("q_better", "q_worse")]  # which a reader compares in a row
_RIVALS += [("validation_better", "validation_worse"), ("test_better", "test_worse")]


class Column(NamedTuple):
    name: str
    heading: str
    kind: str  # `label`, `number` or `text`
    texts: list[str]  # the distinct ones, from the smallest value, and then the empty one
    codes: list[int]  # [row]: places among the texts, so that they also sort the rows
    is_common: bool = False  # to all rows, and so said once


class RowScope(NamedTuple):
    """What a row is about: a task, or a suite's tasks together."""

    label: str
    tasks: set[str]
    has_parts: bool  # whether those tasks also have rows of their own


@dataclass(frozen=True)
class Readable:
    rows: pd.DataFrame  # as they are shown, before they became text
    columns: list[Column]  # the first is the task, whose codes are places among `scopes`
    scopes: list[RowScope]
    omission: str  # which rows only the CSV file has


def readable(
    name: str,
    tables: Mapping[str, pd.DataFrame],
    subjects: Mapping[str, Subject],
    circuit_name: Callable[[str, str], str],
) -> Readable:
    rows, omissions = _rows_to_show(name, tables)
    scopes, codes = _scopes(rows, subjects)
    columns = [Column("task", "Task", "label", [scope.label for scope in scopes], codes)]
    styles = {column: style_of(name, column) for column in rows.columns if has_a_heading(column)}
    digits = _digits(name, rows)
    for column, style in sorted(styles.items(), key=lambda each: each[1].place):
        values = rows[column]
        if style.unit == "hidden" or values.isna().all():
            continue
        if style.unit == "circuit":
            values = pd.Series(map(circuit_name, rows["task"], values))
        elif style.unit == "case":
            cases = tables["restoration"]["case"].unique()
            values = values.map({case: number for number, case in enumerate(cases, start=1)})
        elif style.unit == "count":
            values = values.map(lambda names: len(names.split()), na_action="ignore")
        elif style.unit == "share":
            values = pd.Series([value if value == "any" else float(value) for value in values])
        texts = _cells(values, column, style.unit, digits.get(column))
        ends = [re.sub("(_pp)?$", rf"_{end}\1", column, count=1) for end in ("low", "high")]
        if ends[0] in rows:
            low, high = (_cells(rows[end], column, style.unit) for end in ends)
            texts = list(map(_with_interval, texts, low, high))
        if any(texts):
            columns.append(_column(column, style, values, texts))
    columns = [
        column._replace(
            is_common=len(column.texts) == 1 and (len(rows) > 1 or column is columns[0])
        )
        for column in columns
    ]
    return Readable(rows, columns, scopes, " ".join(omissions))


def style_of(table: str, column: str) -> ColumnStyle:
    return (
        COLUMN_STYLES.get(f"{table}.{column}")
        or COLUMN_STYLES.get(column)
        or ColumnStyle(column.replace("_", " "))
    )


def has_a_heading(column: str) -> bool:
    """The others are part of a row's task, or of an interval."""
    is_an_end = column.removesuffix("_pp").endswith(("_low", "_high"))
    return not is_an_end and column not in ("suite", "task", "weights")


# Rows


def _rows_to_show(name: str, tables: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """The rows that say something, the most telling first, and what is said about the others."""
    rows, omissions = tables[name], []
    if "task" in rows:  # a suite of one task repeats it
        tasks = rows["task"].where(rows["task"] != "all").groupby(rows["suite"])
        rows = rows[(rows["task"] != "all") | (tasks.transform("nunique") > 1)]
    counts = ["pairs", "pairs_with_q_gap", "cases", "misranked"]
    if count := next((column for column in counts if column in rows), None):
        is_kept = rows[count] > 0
        if is_kept.any() and "task" in rows:  # a task that has no pairs keeps a row to say so
            is_kept |= ~rows["task"].isin(rows["task"][is_kept]) & ~rows["task"].duplicated()
        if not is_kept.all():
            omissions.append("Rows that count no pair are only in the CSV file.")
        rows = rows[is_kept]
    if "band" in rows and len(rows):
        bands, parts = tables["bands"], []
        for (suite, task), part in rows.groupby(["suite", "task"], sort=False):
            is_counted = bands["suite"] == suite if task == "all" else bands["task"] == task
            parts.append(distinct_bands(part, bands[is_counted]))
        if sum(map(len, parts)) < len(rows):
            omissions.append("Bands with the same edits share a row.")
        rows = pd.concat(parts)
    if name == "misranked_pairs":
        rows = rows.sort_values("deficit_pp", ascending=False, kind="stable")
    elif name == "prompt_rows":
        rows = rows.sort_values("left_out", key=pd.isna, kind="stable")
    elif name == "areas":
        rows = rows.sort_values("mib", ascending=False, kind="stable")
    elif name == "area_gaps":
        rows = rows.assign(area=rows["area"].mask(rows["mib"], "MIB's " + rows["area"].str.upper()))
        rows = rows.sort_values(["mib", "area"], ascending=False, kind="stable")
    return rows.reset_index(drop=True), omissions


def _scopes(
    rows: pd.DataFrame, subjects: Mapping[str, Subject]
) -> tuple[list[RowScope], list[int]]:
    """In the study's order, with the place of each row's."""
    has_parts = "task" in rows
    tasks = rows["task"] if has_parts else ["all"] * len(rows)
    keys = list(zip(rows["suite"], tasks, rows["weights"], strict=True))
    scopes = {}
    for suite, task, weights in dict.fromkeys(keys):
        if task in subjects:
            scopes[suite, task, weights] = RowScope(subjects[task].label, {task}, has_parts=False)
            continue
        members = {name for name, subject in subjects.items() if suite in (subject.suite, "all")}
        label = task_label(SUITE_TITLES[suite], weights)
        if has_parts:
            members, label = members & set(tasks), f"{label}, together"
        scopes[suite, task, weights] = RowScope(label, members, has_parts)
    order = [*subjects, "all"]
    places = {key: n for n, key in enumerate(sorted(scopes, key=lambda key: order.index(key[1])))}
    return [scopes[key] for key in places], [places[key] for key in keys]


# Cells


def _digits(name: str, rows: pd.DataFrame) -> dict[str, list[int]]:
    """By column and row, where numbers are there to be compared."""
    digits = {}
    for first, second in _RIVALS:
        if first in rows:
            pairs = zip(rows[first], rows[second], strict=True)
            unit = COLUMN_STYLES[first].unit
            digits[first] = digits[second] = [_digits_to_tell_apart(pair, unit) for pair in pairs]
    if name == "scores":
        cells = rows.groupby(["task", "split", "intervention", "metric"])["score"]
        digits["score"] = cells.transform(_digits_to_tell_apart, unit="").astype(int).tolist()
    return digits


def _digits_to_tell_apart(values: Iterable[float], unit: str) -> int:
    """The fewest digits with which they differ, unless they differ by rounding error alone."""
    distinct = {float(f"{value:.12g}") for value in values if not math.isnan(value)}
    for digits in range(_DIGITS, 12):
        if len({_number(value, unit, digits) for value in distinct}) == len(distinct):
            return digits
    return 12


def _cells(
    values: pd.Series, column: str, unit: str, digits: Sequence[int] | None = None
) -> list[str]:
    def text(value: Any, digits: int) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, str):
            return _number(value, unit, digits)
        return _TEXTS[unit](value) if unit in _TEXTS else _WORDS.get(column, {}).get(value, value)

    return list(map(text, values.tolist(), digits or [_DIGITS] * len(values)))


def _number(value: float, unit: str, digits: int) -> str:
    if unit in _SCALES:
        value *= _SCALES[unit]
        if digits == _DIGITS and 1e-6 < abs(value) < 0.05:  # which is not 0.0
            return f"{value:.2g}"
        return f"{value:z,.{1 + digits - _DIGITS}f}"
    if unit == "share":
        return f"{100 * value:.3g}%"
    if unit == "area":
        return f"{value:z.3f}"
    if unit == "id":
        return f"{value:.0f}"
    if float(value).is_integer() or abs(value) >= 10**digits:
        return f"{value:z,.0f}"
    return f"{value:z,.{digits}g}"


def _with_interval(text: str, low: str, high: str) -> str:
    return f"{text}\n({low} to {high})" if low else text


def _column(name: str, style: ColumnStyle, values: pd.Series, texts: list[str]) -> Column:
    smallest: dict[str, float] = {}  # behind each text, where that is a number
    for value, text in zip(values.tolist(), texts, strict=True):
        number = math.inf if isinstance(value, str) or pd.isna(value) else value
        smallest[text] = min(number, smallest.get(text, math.inf))

    def order(text: str) -> tuple[bool, float, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.lower())
        return not text, float(f"{smallest[text]:.12g}"), padded

    places = {text: place for place, text in enumerate(sorted(smallest, key=order))}
    heading = style.heading[0].upper() + style.heading[1:]
    if style.unit in _UNITS:
        heading += f" ({_UNITS[style.unit]})"
    kind = "number" if values.dtype.kind in "iuf" else "text"
    codes = [places[text] for text in texts]
    return Column(name, heading, "label" if style.is_label else kind, list(places), codes)
