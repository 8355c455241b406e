"""Read a prompt file into rows of text. Nothing here knows a tokenizer."""

import ast
import csv
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError, nearest
from misrank.tasks.files.text import parse_json, read_text

MAX_ROWS = 25_000
COLUMNS = {
    **dict.fromkeys(("prompt", "clean"), "prompt"),
    **dict.fromkeys(("donor", "corrupted", "corrupt"), "donor"),
    **dict.fromkeys(("answer", "answers"), "answers"),
    **dict.fromkeys(("wrong_answer", "wrong_answers"), "wrong_answers"),
    **{name: name for name in ("correct_idx", "incorrect_idx", "split", "stratum", "label")},
}
_LISTS = ("answers", "wrong_answers", "correct_idx", "incorrect_idx")
Record = tuple[int, list[tuple[str, Any]]]  # a row's number, and its keys and values


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet or an editor shows it; in JSON, its place in the list
    prompt: str
    donor: str = ""
    answers: tuple[str, ...] = ()
    wrong_answers: tuple[str, ...] = ()
    correct_idx: tuple[str, ...] = ()
    incorrect_idx: tuple[str, ...] = ()
    split: str = ""
    stratum: str = ""
    label: str = ""


@dataclass(frozen=True)
class PromptFile:
    path: Path
    rows: list[Row]
    unused: list[str]  # the columns that mean nothing here

    @property
    def has_donors(self) -> bool:
        return any(row.donor.strip() for row in self.rows)

    def refusal(self, row: Row, problem: str) -> MisrankError:
        return MisrankError(f"{self.path}, row {row.number}: {problem}")


def read_prompt_file(path: Path) -> PromptFile:
    return parse_prompts(path, read_text(path))


def parse_prompts(path: Path, text: str) -> PromptFile:
    is_json = text.lstrip().startswith(("{", "[")) or path.suffix.lower() in (".json", ".jsonl")
    rows: list[Row] = []
    unused: dict[str, None] = {}
    for number, items in _json_records(path, text) if is_json else _table_records(path, text):
        if len(rows) == MAX_ROWS:
            raise MisrankError(
                f"{path} has more prompts than the limit of {MAX_ROWS:,}. Give a sample."
            )
        where, fields = f"{path}, row {number}", dict[str, Any]()
        for key, value in items:
            field = COLUMNS.get(_key(key))
            if field is None:
                if _key(key) and not _key(key).startswith("unnamed"):  # pandas' index
                    unused[key.strip()] = None
            elif field in fields:
                raise MisrankError(
                    f"{where}: two columns give the {field}. Remove `{key}` or the other."
                )
            else:
                fields[field] = (_texts if field in _LISTS else _text)(where, key, value)
        if not fields.get("prompt", "").strip():
            raise MisrankError(f"{where}: there is no `prompt`. Fill it in, or delete the row.")
        rows.append(Row(number, **fields))
    if not rows:
        raise MisrankError(f"{path} holds no prompt. Give one a row, under a `prompt` header.")
    return PromptFile(path, rows, list(unused))


def _key(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _text(where: str, key: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
        raise MisrankError(f"{where}: `{key}` must be text. Correct it.")
    return value


def _texts(where: str, key: str, value: Any) -> tuple[str, ...]:
    """One value or several. In a table, several are a list as JSON or Python prints it."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.literal_eval(value.strip())
            value = [str(item) if isinstance(item, int | float) else item for item in parsed]
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            pass  # it is text in brackets
    texts = (_text(where, key, item) for item in (value if isinstance(value, list) else [value]))
    return tuple(text for text in texts if text.strip())


def _json_records(path: Path, text: str) -> Iterator[Record]:
    as_text = {"parse_int": str, "parse_float": str, "parse_constant": str}  # 007 is no number here
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and re.fullmatch(r"\{.*\}", lines[0][1].strip()):
        items = [(n, parse_json(f"{path}, row {n},", line, **as_text)) for n, line in lines]
    else:
        whole = parse_json(str(path), text, **as_text)
        if isinstance(whole, dict):
            whole = next((value for key, value in whole.items() if _key(key) == "prompts"), [whole])
        if not isinstance(whole, list):
            raise MisrankError(f"{path} must hold a list of prompts, alone or under `prompts`.")
        items = list(enumerate(whole, start=1))
    for number, item in items:
        yield number, list(item.items()) if isinstance(item, dict) else [("prompt", item)]


def _table_records(path: Path, text: str) -> Iterator[Record]:
    delimiter, skipped, header = _find_header(path, text)
    body = io.StringIO("\n".join(text.split("\n")[skipped:]))
    number = skipped
    # Typed as `prompt, donor`: the space after each separator is layout, and not part of a cell.
    is_spaced = f"{delimiter} " in text.split("\n")[skipped - 1]
    try:
        for number, cells in enumerate(
            csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=is_spaced),
            skipped + 1,
        ):
            if not "".join(cells).strip() or cells in (header, ["```"]):
                continue
            if len(header) == 1:  # there is nothing to separate, so commas are the prompt's own
                cells = [delimiter.join(cells)]
            if "".join(cells[len(header) :]).strip():
                raise MisrankError(
                    f"{path}, row {number}: it has {len(cells)} cells, and the header "
                    f"{len(header)}. Put double quotes around text that holds {delimiter!r}."
                )
            yield number, list(zip(header, cells, strict=False))
    except csv.Error as error:
        raise MisrankError(f"{path}, row {number + 1}: {error}. Check its quotes.") from None


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, the number of lines up to and with the header, and its cells."""
    found = []
    lines = [line[:10_000] for line in text.split("\n", 50)[:50]]
    for number, line in enumerate(lines, start=1):
        for delimiter in ",\t;|":
            (cells,) = csv.reader([line or " "], delimiter=delimiter, skipinitialspace=True)
            known = [COLUMNS.get(_key(cell)) for cell in cells]
            if "prompt" in known:
                found.append((-sum(map(bool, known)), number, delimiter, cells))
    if not found:
        words = re.findall(r"\w+", "\n".join(lines[:3]).lower())
        hint = next(filter(None, (nearest(word, ["prompt", "clean"]) for word in words[:30])), "")
        raise MisrankError(
            f"{path} has no header with a `prompt` or `clean` column. Add one.{hint}"
        )
    _, number, delimiter, cells = min(found, key=lambda candidate: candidate[:2])
    return delimiter, number, cells
