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
from misrank.tasks.files.text import check_size, decode, parse_json, read_bytes

# A row's number, as a spreadsheet or an editor shows it, and its cells or why it has none.
Record = tuple[int, list[tuple[str, Any]] | str]
Merit = Callable[[Iterable[str]], int]  # how well some keys would do as a header
_AS_TEXT = {"parse_int": str, "parse_float": str, "parse_constant": str}  # 007 is no number here


def read_records(path: Path, merit: Merit) -> tuple[Iterable[Record], list[str]]:
    """With notes for the user."""
    if not (data := read_bytes(path)).startswith((b"PAR1", b"PK\x03\x04")):
        text, notes = decode(path, data)
        is_json = text.lstrip().startswith(("{", "[")) or ".json" in path.suffix.lower()
        return (_json if is_json else _csv)(path, text, merit), notes
    try:
        if data.startswith(b"PAR1"):
            from pyarrow.parquet import read_metadata

            about = read_metadata(io.BytesIO(data))
            check_size(
                path, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            )
            return frame_records(path, pd.read_parquet(io.BytesIO(data))), []
        check_size(
            path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        )
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=str, na_filter=False)
    except MisrankError:
        raise
    except Exception:  # a damaged file can raise nearly anything
        raise MisrankError(
            f"{path} is not a whole .xlsx or Parquet file. Save it as CSV."
        ) from None
    grids = {name: own.map(_composed).to_numpy().tolist() for name, own in sheets.items()}
    name, start = _header(grids, merit)
    notes = [f"Only the sheet {name!r} was read."] * (sum(map(bool, grids.values())) > 1)
    return _table(grids[name][start:], start, ","), notes


def frame_records(path: Path, frame: pd.DataFrame) -> Iterable[Record]:
    try:
        # Whole numbers that pandas holds as floats are ids or years, and must not end in ".0".
        text = frame.convert_dtypes().to_json(orient="records", force_ascii=False)
    except (ValueError, OverflowError) as error:
        raise MisrankError(f"{path} can't be read ({error}). Keep only its text.") from None
    return _json(path, _composed(text), lambda keys: 0)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _json(path: Path, text: str, merit: Merit) -> Iterator[Record]:
    def cells(row: Any) -> list[tuple[str, Any]]:
        return list(_flat(row if isinstance(row, dict) else {"prompt": row}))

    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) < 2 or not re.fullmatch(r"\{.*\}", lines[0][1].strip()):
        whole = parse_json(str(path), text, **_AS_TEXT)
        yield from enumerate(map(cells, _rows(path, whole, merit)), 1)
        return
    for number, line in lines:
        try:
            yield number, cells(parse_json("it", line, **_AS_TEXT))
        except MisrankError as error:
            yield number, str(error)


def _rows(path: Path, whole: Any, merit: Merit) -> list[Any]:
    """A list of them, alone or under one key, or a table in one of pandas' forms."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = {key: own for key, own in whole.items() if isinstance(own, list) and own}
    under = {key: own for key, own in lists.items() if isinstance(own[0], dict)}
    if len(under) > 1 and "prompts" not in under:
        raise MisrankError(f"{path} has rows under {' and '.join(list(under)[:4])}. Keep one list.")
    if under:
        return under.get("prompts") or next(iter(under.values()))
    if lists.keys() >= {"columns", "data"}:
        return [dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"]]
    if whole and all(isinstance(own, dict) for own in whole.values()) and not merit(whole):
        return list(whole.values())
    columns = {k: dict(enumerate(v)) if k in lists else v for k, v in whole.items()}
    columns = {key: own for key, own in columns.items() if isinstance(own, dict)}
    places = dict.fromkeys(place for own in columns.values() for place in own)
    rows = [{key: own.get(place) for key, own in columns.items()} for place in places]
    return rows if merit(columns) else [whole]


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        nested = isinstance(value, dict) and prefix.count(".") < 8
        yield from _flat(value, f"{prefix}{key}.") if nested else [(prefix + key, value)]


def _csv(path: Path, text: str, merit: Merit) -> Iterator[Record]:
    lines = text.split("\n")
    tops = {
        own: [
            next(csv.reader([line[:10_000] or " "], delimiter=own, skipinitialspace=True))
            for line in lines[:50]
        ]
        for own in ",\t;|"
    }
    delimiter, start = _header(tops, merit)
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
    lines = [(key, at, own) for key in grids for at, own in enumerate(grids[key][:50] or [[]])]
    if not any(merit(cells) for *_, cells in lines):
        lines = [line for line in lines if line[1] < 3]
    return max(lines, key=lambda o: (merit(o[2]) or len(o[2]) / 1e6, -o[1]))[:2]


def _table(rows: Iterable[list[str]], start: int, delimiter: str) -> Iterator[Record]:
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
