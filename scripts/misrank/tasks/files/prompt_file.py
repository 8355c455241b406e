"""What the columns of a prompt file mean. Nothing here knows a tokenizer."""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from misrank.core.errors import MisrankError, nearest
from misrank.core.wording import some_of
from misrank.tasks.files.records import frame_records, read_records

MAX_ROWS = 25_000
FIELDS = ("prompt", "donor", "answer", "wrong_answer", "split", "stratum")  # that a user can name
# The keys that give the first four. A file takes the first layout whose prompt it has.
LAYOUTS = [
    ("prompt clean", "donor corrupted corrupt", "answer answers", "wrong_answer wrong_answers"),
    ("clean_prefix", "patch_prefix", "clean_answer", "patch_answer"),  # feature-circuits
    ("one_prefix_prefix", "", "one_prefix_word_good", "one_prefix_word_bad"),  # BLiMP
    ("prompts", "donors", "answers", "wrong_answers"),
]
_IN_ANY = {key: key for key in ("split", "stratum", "correct_idx", "incorrect_idx", "label")}
_IN_ANY |= {"choices": "choices", "choices.label": "choices", "answerkey": "choice"}  # MIB
_LISTS = ("answer", "wrong_answer", "correct_idx", "incorrect_idx", "choices")
Columns = Mapping[str, str]  # a user's key for a field. An empty one turns the field off


class UnusableError(Exception):
    """Why one row is left out."""


@dataclass(frozen=True)
class Row:
    number: int
    prompt: str = ""
    donor: str = ""
    answer: tuple[str, ...] = ()
    wrong_answer: tuple[str, ...] = ()
    correct_idx: tuple[str, ...] = ()
    incorrect_idx: tuple[str, ...] = ()
    split: str = ""
    stratum: str = ""
    label: str = ""
    fault: str = ""  # why it could not be read


@dataclass(frozen=True)
class PromptFile:
    path: Path
    rows: list[Row]
    notes: list[str]

    @property
    def has_donors(self) -> bool:
        return any(row.donor.strip() for row in self.rows)

    def refusal(self, row: Row, problem: str) -> MisrankError:
        return MisrankError(f"{self.path}, row {row.number}: {problem}")


def read_prompt_file(given: Path | pd.DataFrame, columns: Columns) -> PromptFile:
    def merit(keys: Iterable[str]) -> int:
        return len(found := _meanings(keys, columns)) * ("prompt" in found.values())

    if isinstance(given, Path):
        path, (every, notes) = given, read_records(given, merit)
    else:
        every, notes = frame_records(path := Path("The DataFrame"), given), []
    if len(records := list(islice(every, MAX_ROWS + 1))) > MAX_ROWS:
        raise MisrankError(
            f"{path} has more prompts than the limit of {MAX_ROWS:,}. Give a sample."
        )
    if not records:
        raise MisrankError(f"{path} holds no prompt. Give one a row, under a `prompt` header.")
    keys = dict.fromkeys(k for _, own in records if not isinstance(own, str) for k, _ in own)
    meanings = _meanings(keys, columns)
    for field, key in ({"prompt": "prompt"} | dict(columns)).items():
        if key and field not in meanings.values():
            close = nearest(key, keys) if field in columns else ""
            raise MisrankError(
                f"{path} has no `{key}`. Its keys are {some_of([k[:40] for k in keys], 12)}. Name "
                f"the right one, as in `--columns {field}=KEY`.{close}"
            )
    rows = [_row(path, number, cells, meanings) for number, cells in records]
    # pandas writes its index without a name.
    unused = [k.strip() for k in keys if k not in meanings and not re.match(r"$|unnamed", _key(k))]
    return PromptFile(
        path, rows, notes + [f"Columns that are not used: {some_of(unused, 12)}."] * bool(unused)
    )


def _key(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _meanings(keys: Iterable[str], columns: Columns) -> dict[str, str]:
    plain = {key: _key(key) for key in keys}
    layout = next((own for own in LAYOUTS if {*own[0].split()} & {*plain.values()}), LAYOUTS[0])
    known = _IN_ANY | {k: f for f, own in zip(FIELDS, layout, strict=False) for k in own.split()}
    known = {key: field for key, field in known.items() if field not in columns}
    known |= {_key(key): field for field, key in columns.items() if key}
    return {key: known[own] for key, own in plain.items() if own in known}


def _row(path: Path, number: int, cells: list[tuple[str, Any]] | str, meanings: Columns) -> Row:
    if isinstance(cells, str):
        return Row(number, fault=cells)
    own: dict[str, Any] = {}
    try:
        for key, value in ((key, value) for key, value in cells if key in meanings):
            if (field := meanings[key]) in own:
                raise MisrankError(
                    f"{path}, row {number}: two columns give the {field}. Remove `{key}` or the "
                    f"other, or choose with `--columns {field}=KEY`."
                )
            own[field] = (_texts if field in _LISTS else _text)(key, value)
        choices, choice = own.pop("choices", ()), own.pop("choice", "").strip()
        if choices and choice and "answer" not in own:
            if not (choice.isdecimal() and (at := int(choice[:9])) < len(choices)):
                raise UnusableError("its `answerKey` is no index into its `choices`. Correct it.")
            own |= {
                "answer": choices[at : at + 1],
                "wrong_answer": choices[:at] + choices[at + 1 :],
            }
    except UnusableError as error:
        return Row(number, own.get("prompt", ""), fault=str(error))
    for text, answer in (("prompt", "answer"), ("donor", "wrong_answer")):  # Edge-Pruning's tags
        own[text], tag, rest = own.get(text, "").partition("<predict>")
        if tag and not own.get(answer):
            own[answer] = _texts(text, [rest.partition("</predict>")[0]])
    return Row(
        number, **own, fault="there is no `prompt`. Fill it in." * (not own["prompt"].strip())
    )


def _text(key: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
        raise UnusableError(f"`{key}` must be text. Correct it.")
    return value


def _texts(key: str, value: Any) -> tuple[str, ...]:
    """One value or several. In a table, several are a list as JSON or Python prints it."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
        try:
            with warnings.catch_warnings(action="ignore"):
                # NumPy prints no commas, and Python would join its strings into one.
                parsed = ast.literal_eval(re.sub(r"(?<=\w)'\s+'", "', '", value.strip()))
            value = [str(item) if isinstance(item, int | float) else item for item in parsed]
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            pass  # it is text in brackets
    texts = (_text(key, item) for item in (value if isinstance(value, list) else [value]))
    return tuple(text for text in texts if text.strip())
