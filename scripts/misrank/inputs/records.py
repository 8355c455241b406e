"""Any file of rows, as each row's keys and values. Nothing here knows what they mean."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from misrank.core.errors import MisrankError
from misrank.inputs.text import MAX_BYTES, check_size, decode, parse_json, read_bytes

Cells = list[tuple[str, Any]]  # a value is text, None, or a list or dict of such values
# A row's number, as a spreadsheet or an editor shows it, and its cells or why it has none.
NumberedRow = tuple[int, Cells | str]
Merit = Callable[[Iterable[str]], int]  # how well some keys would do as a header


class Number(str):
    """A number, as its file spells it, since 1.50 and 1.5 are not the same tokens."""


_AS_TEXT = {"parse_int": Number, "parse_float": Number, "parse_constant": str}


def read_records(path: Path, merit: Merit) -> tuple[Iterable[NumberedRow], list[str]]:
    """With notes for the user."""
    if not (data := read_bytes(path, MAX_BYTES)).startswith((b"PAR1", b"PK\x03\x04")):
        text, encoding = decode(path, data)
        notes = []
        if "utf" not in encoding.lower() and (odd := re.search(r".{0,35}[^\0-\x7f].{0,35}", text)):
            notes.append(f"{path.name} was read as {encoding}, as in {odd[0]!r}.")
        is_json = text.lstrip().startswith(("{", "[")) or ".json" in path.suffix.lower()
        return (_json if is_json else _csv)(path, text, merit), notes
    try:
        if data.startswith(b"PAR1"):
            from pyarrow.parquet import ParquetFile

            metadata = (parquet := ParquetFile(io.BytesIO(data))).metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups), MAX_BYTES)
            # Not through pandas, which turns whole numbers into floats beside a null.
            return _objects(row.items() for row in parquet.read().to_pylist()), []
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_size(path, sum(part.file_size for part in parts), MAX_BYTES)
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=str, na_filter=False)
    except MisrankError:
        raise
    except Exception:  # a damaged file can raise nearly anything
        raise MisrankError(
            f"{path} is not a whole .xlsx or Parquet file. Save it as CSV."
        ) from None
    grids = {name: sheet.map(_composed).to_numpy().tolist() for name, sheet in sheets.items()}
    name, start = _header(grids, merit)
    filled_sheets = sum(map(bool, grids.values()))
    notes = [f"Only the sheet {name!r} was read."] if filled_sheets > 1 else []
    return _table(grids[name][start:], start, ","), notes


def frame_records(frame: pd.DataFrame) -> Iterable[NumberedRow]:
    rows = frame.itertuples(index=False, name=None)
    return _objects(zip(frame.columns, row, strict=True) for row in rows)


def _objects(rows: Iterable[Iterable[tuple[object, object]]]) -> Iterator[NumberedRow]:
    for number, row in enumerate(rows, 1):
        yield number, [cell for key, value in row for cell in _flat(_as_in_csv({key: value}))]


def _as_in_csv(value: Any) -> Any:
    """Each number, boolean or date as a table prints it. Other objects stay, and are refused."""
    if hasattr(value, "tolist"):  # NumPy's and torch's
        value = value.tolist()
    if isinstance(value, dict):
        return {_composed(str(key)): _as_in_csv(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_in_csv(item) for item in value]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float) and value.is_integer():  # as pandas holds it beside a null
        return Number(int(value))
    if type(value) is int:
        return Number(value)
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    return _composed(str(value)) if pd.api.types.is_scalar(value) else value


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _json(path: Path, text: str, merit: Merit) -> Iterator[NumberedRow]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rows: Iterable[tuple[int, Any]]
    if len(lines) > 1 and re.fullmatch(r"\{.*\}|\[.*\]", lines[0][1].strip()):
        rows = ((number, _json_line(line)) for number, line in lines)
    else:
        rows = enumerate(_rows(path, parse_json(str(path), text, **_AS_TEXT), merit), 1)
    header: list[str] = []
    for place, (number, row) in enumerate(rows):
        if isinstance(row, MisrankError):
            yield number, str(row)
        elif not isinstance(row, list) or all(isinstance(item, Number | dict) for item in row):
            yield number, list(_flat(row if isinstance(row, dict) else {"prompt": row}))
        elif not place and all(type(item) is str for item in row) and merit(row):
            header = row
        else:  # without a header, its cells go by their places
            keys = [*header, *map(str, range(len(header), len(row)))]
            yield number, list(_flat(dict(zip(keys, row, strict=False))))


def _json_line(line: str) -> Any:
    try:
        return parse_json("it", line, **_AS_TEXT)
    except MisrankError as error:
        return error


def _rows(path: Path, whole: Any, merit: Merit) -> list[Any]:
    """A list of them, alone or under one key, or a table in one of pandas' forms."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    under = {key: values for key, values in lists.items() if isinstance(values[0], dict)}
    if len(under) > 1 and "prompts" not in under:
        raise MisrankError(f"{path} has rows under {' and '.join(list(under)[:4])}. Keep one list.")
    if under:
        return under.get("prompts") or next(iter(under.values()))
    if lists.keys() >= {"columns", "data"}:
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if whole and all(isinstance(value, dict) for value in whole.values()) and not merit(whole):
        return list(whole.values())
    columns = {k: dict(enumerate(v)) if k in lists else v for k, v in whole.items()}
    columns = {key: column for key, column in columns.items() if isinstance(column, dict)}
    places = dict.fromkeys(place for column in columns.values() for place in column)
    rows = [{key: column.get(place) for key, column in columns.items()} for place in places]
    return rows if merit(columns) else [whole]


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, list(map(_spelt, value))
        else:
            yield prefix + key, _spelt(value)


def _spelt(value: Any) -> Any:
    """JSON's booleans stay as its file spells them."""
    return str(value).lower() if isinstance(value, bool) else value


def _csv(path: Path, text: str, merit: Merit) -> Iterator[NumberedRow]:
    lines = text.split("\n")
    first_lines = {
        mark: [
            next(csv.reader([line[:10_000] or " "], delimiter=mark, skipinitialspace=True))
            for line in lines[:50]
        ]
        for mark in ",\t;|"
    }
    delimiter, start = _header(first_lines, merit)
    # Typed as `prompt, donor`: the space after each separator is layout, and not part of a cell.
    options: Any = {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in lines[start]}
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), strict=True, **options)
    number = start + 1
    try:
        for record in _table(reader, start, delimiter):
            number = record[0]
            yield record
    except csv.Error as error:
        raise MisrankError(f"{path}, row {number + 1}: {error}. Check its quotes.") from None


def _header(grids: dict[str, list[list[str]]], merit: Merit) -> tuple[str, int]:
    """The best reading, and its best line. Without any merit, the first with the most cells."""
    lines = [(key, at, cells) for key in grids for at, cells in enumerate(grids[key][:50] or [[]])]
    if not any(merit(cells) for *_, cells in lines):
        lines = [line for line in lines if line[1] < 3]
    return max(lines, key=lambda line: (merit(line[2]) or len(line[2]) / 1e6, -line[1]))[:2]


def _table(rows: Iterable[list[str]], start: int, delimiter: str) -> Iterator[NumberedRow]:
    header = next(islice(rows := iter(rows), 1), [])
    for number, cells in enumerate(rows, start + 2):
        if not "".join(cells).strip() or cells in (header, ["```"]):
            continue
        if len(header) == 1:  # there is nothing to separate, so commas are the prompt's own
            cells = [delimiter.join(cells)]
        if "".join(cells[len(header) :]).strip():
            way_out = f"Put double quotes around text that holds {delimiter!r}."
            yield number, f"it has {len(cells)} cells, and the header {len(header)}. {way_out}"
        else:
            yield number, list(zip(header, cells + [""] * len(header), strict=False))
