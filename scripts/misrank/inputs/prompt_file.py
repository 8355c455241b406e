"""What the columns of a prompt file mean. Nothing here knows a tokenizer."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from misrank.core.errors import MisrankError, nearest
from misrank.core.wording import some_of
from misrank.inputs.layouts import LAYOUTS, OTHER_KEYS, TEXT_FIELDS
from misrank.inputs.records import Cells, Number, NumberedRow, frame_records, read_records

MAX_ROWS = 25_000
_LISTS = ("answer", "wrong_answer", "answer_id", "wrong_answer_id", "choices", "donor_choices")
_WRAPPER = re.compile(r"\b(?:tensor|array|np\.\w+)\(([^()=]*?)(?:,\s*\w+=[^()]*)?\)")
_NUMBERS = re.compile(r"\s*(\[[\[\]\d\s,.]*\]|\(\d+,[\d\s,]*\))\s*")
_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant"} | {
    role: role for role in ("system", "user", "assistant")
}

Columns = Mapping[str, str]  # a user's key for a field. An empty one turns the field off
Ids = tuple[int, ...]


class UnusableError(Exception):
    """Why one row is left out."""


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class PromptRow:
    number: int
    prompt: str = ""
    donor: str = ""
    prompt_ids: Ids = ()  # if it was given as token ids
    donor_ids: Ids = ()
    prompt_messages: tuple[Message, ...] = ()  # if it is a conversation
    donor_messages: tuple[Message, ...] = ()
    answer: tuple[str, ...] = ()
    wrong_answer: tuple[str, ...] = ()
    answer_id: tuple[str, ...] = ()
    wrong_answer_id: tuple[str, ...] = ()
    is_exact: bool = False  # whether its layout fixes how its answers are spelt
    split: str = ""
    stratum: str = ""
    template: str = ""
    label: str = ""
    fault: str = ""  # why it could not be read

    @property
    def is_chat(self) -> bool:
        return bool(self.prompt_messages)

    @property
    def stem(self) -> str:
        """The prompt without any typed space at its end, which belongs to the answer."""
        return self.prompt if self.prompt_ids else self.prompt.rstrip(" ")


@dataclass(frozen=True)
class PromptFile:
    path: Path
    rows: list[PromptRow]
    keys: dict[str, str]  # the file's key for each field that it has
    notes: list[str]

    @cached_property
    def has_donors(self) -> bool:
        return any(row.donor.strip() for row in self.rows)

    @cached_property
    def has_answers(self) -> bool:
        """Both right and wrong ones."""
        has_right = any(row.answer or row.answer_id for row in self.rows)
        return has_right and any(row.wrong_answer or row.wrong_answer_id for row in self.rows)

    def refusal(self, row: PromptRow, problem: str) -> MisrankError:
        return MisrankError(f"{self.path}, row {row.number}: {problem}")


def read_prompt_file(given: Path | pd.DataFrame, columns: Columns) -> PromptFile:
    def merit(keys: Iterable[str]) -> int:
        fields = _fields(keys, columns).values()
        return len(fields) if "prompt" in fields else 0

    if isinstance(given, Path):
        path = given
        all_records, notes = read_records(given, merit)
    else:
        path = Path("The DataFrame")
        all_records, notes = frame_records(given), []
    if len(records := list(islice(all_records, MAX_ROWS + 1))) > MAX_ROWS:
        raise MisrankError(
            f"{path} has more prompts than the limit of {MAX_ROWS:,}. Give a sample."
        )
    if not records:
        raise MisrankError(f"{path} holds no prompt. Give one a row, under a `prompt` header.")

    parsed = [cells for _, cells in records if not isinstance(cells, str)]
    keys = dict.fromkeys(key for cells in parsed for key, _ in cells)
    if list(keys) == ["0", "1"] and "prompt" not in columns and _are_answers(parsed):
        columns = (
            {"prompt": "0"} | ({} if "1" in columns.values() else {"answer": "1"}) | {**columns}
        )
    fields = _fields(keys, columns)
    for field, key in ({"prompt": "prompt"} | dict(columns)).items():
        if key and field not in fields.values():
            close = nearest(key, keys) if field in columns else ""
            raise MisrankError(
                f"{path} has no `{key}`. Its keys are {some_of([k[:40] for k in keys], 12)}. Name "
                f"the right one, as in `--columns {field}=KEY`.{close}"
            )
    fields |= _of_the_counterfactual(keys, fields)
    listed = {field for field in ("prompt", "donor") if _holds_lists(parsed, fields, field)}
    rows = [_row(path, record, fields, listed) for record in records]
    # pandas writes its index without a name.
    unnamed = re.compile(r"$|unnamed|__index_level")
    if unused := [
        key.strip() for key in keys if key not in fields and not unnamed.match(_key(key))
    ]:
        notes.append(f"Columns that are not used: {some_of(unused, 12)}.")
    key_of = {field: key for key, field in fields.items()}
    if "choices" in key_of and "answer_key" not in key_of:
        notes.append(
            "The `choices` are not used, since nothing says which is right. Name that column, as "
            "in `--columns answer_key=answer`."
        )
    return PromptFile(path, rows, key_of, notes)


def _key(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _fields(keys: Iterable[str], columns: Columns) -> dict[str, str]:
    """The field that each key gives, if it gives one."""
    plain = {key: _key(key) for key in keys}
    layout = next((one for one in LAYOUTS if {*one[0].split()} & {*plain.values()}), LAYOUTS[0])
    usual = dict(zip(TEXT_FIELDS, layout, strict=True)) | OTHER_KEYS
    # Answers that the user names as ids are not also taken from a column of text.
    named = {*columns, *(field.removesuffix("_id") for field, key in columns.items() if key)}
    known = {key: field for field in usual.keys() - named for key in usual[field].split()}
    known |= {_key(key): field for field, key in columns.items() if key}
    return {key: known[name] for key, name in plain.items() if name in known}


def _are_answers(rows: Sequence[Cells]) -> bool:
    """Whether the second of two unnamed cells is short. Otherwise it may be a donor."""
    pairs = [[len(str(value).split()) for _, value in cells] for cells in rows if len(cells) == 2]
    return 2 * sum(second == 1 or 2 * second <= first for first, second in pairs) > len(rows)


def _of_the_counterfactual(keys: Iterable[str], fields: Mapping[str, str]) -> dict[str, str]:
    """In MIB's `mcqa` and `arc`, the wrong answer is the right one of the donor's own choices."""
    key_of = {field: key for key, field in fields.items()}
    donor = key_of.get("donor", "")
    if not donor.endswith("_counterfactual.prompt") or {"wrong_answer", "answer"} & key_of.keys():
        return {}
    start = donor.removesuffix("prompt")
    wanted = {f"{start}choices.label": "donor_choices", f"{start}answerKey": "donor_answer_key"}
    return wanted if wanted.keys() <= set(keys) else {}


def _holds_lists(rows: Sequence[Cells], fields: Mapping[str, str], field: str) -> bool:
    """Whether most of a column is lists as a table prints them, and so is no text."""
    values = [value for cells in rows for key, value in cells if fields.get(key) == field and value]
    return 2 * sum(isinstance(_as_list(value), list) for value in values) > len(values)


def _row(path: Path, record: NumberedRow, fields: Mapping[str, str], listed: set[str]) -> PromptRow:
    number, cells = record
    if isinstance(cells, str):
        return PromptRow(number, fault=cells)
    values: dict[str, Any] = {}
    try:
        for key, value in ((key, value) for key, value in cells if key in fields):
            if (field := fields[key]) in values:
                raise MisrankError(
                    f"{path}, row {number}: two columns give the {field}. Remove `{key}` or the "
                    f"other, or choose with `--columns {field}=KEY`."
                )
            if field in ("prompt", "donor") and (messages := as_messages(key, value)):
                values[f"{field}_messages"] = messages
                values[field] = json.dumps([message._asdict() for message in messages])
            elif (
                field in ("prompt", "donor") and value and (field in listed or type(value) is list)
            ):
                values[f"{field}_ids"] = _token_ids(key, value)
                values[field] = str(list(values[f"{field}_ids"]))
            else:
                values[field] = _texts(key, value) if field in _LISTS else _text(key, value)
        _choose_answers(values)
    except UnusableError as error:
        return PromptRow(number, values.get("prompt", ""), fault=str(error))
    for text, answer in (("prompt", "answer"), ("donor", "wrong_answer")):  # Edge-Pruning's tags
        values[text], tag, rest = values.get(text, "").partition("<predict>")
        if tag and not values.get(answer):
            values[answer] = _texts(text, [rest.partition("</predict>")[0]])
    fault = "" if values["prompt"].strip() else "there is no `prompt`. Fill it in."
    return PromptRow(number, **values, fault=fault)


def _choose_answers(values: dict[str, Any]) -> None:
    """Turn a row's `choices` into its answers."""
    choices, key = values.pop("choices", ()), values.pop("answer_key", "")
    donor_choices, donor_key = values.pop("donor_choices", ()), values.pop("donor_answer_key", "")
    if not (choices and key) or "answer" in values:
        return
    right = _chosen(choices, key)
    values["answer"] = (choices[right],)
    if donor_choices:
        wrong = donor_choices[_chosen(donor_choices, donor_key)]
        values |= {"wrong_answer": (wrong,), "is_exact": True}
        if values["wrong_answer"] == values["answer"]:
            raise UnusableError(
                "its counterfactual has the same answer, so MIB's logit difference is always 0. "
                "Take another counterfactual as the donor."
            )
    else:
        values.setdefault("wrong_answer", choices[:right] + choices[right + 1 :])


def _chosen(choices: tuple[str, ...], key: str) -> int:
    """A number is a place, and text may be one of the choices itself."""
    places = {at for at, choice in enumerate(choices) if choice == key and type(key) is not Number}
    if re.fullmatch(r"\s*[0-9]{1,9}(\.0+)?\s*", key) and int(float(key)) < len(choices):
        places.add(int(float(key)))
    if len(places) != 1:
        problem = "could be a choice or a place" if places else "is no choice, nor a place from 0"
        raise UnusableError(
            f"its `answerKey` {problem} among its `choices`. Give `answer` and `wrong_answer`."
        )
    return places.pop()


def _text(key: str, value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str) or re.search("[\ud800-\udfff]", value):
        raise UnusableError(f"`{key}` must be text. Correct it.")
    return value


def _texts(key: str, value: Any) -> tuple[str, ...]:
    """One value or several."""
    value = _as_list(value)
    texts = (_text(key, item) for item in (value if isinstance(value, list) else [value]))
    return tuple(text for text in texts if text.strip())


def as_messages(key: str, value: Any) -> tuple[Message, ...]:
    """Empty unless the value is a list of objects, or such a list as a table prints it."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""", value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = _as_list(re.sub(r"\}\s*\n\s*\{", "}, {", value))  # NumPy prints no commas
        if not isinstance(value, list):
            raise UnusableError(f"the list of messages under `{key}` is not whole. Correct it.")
    if not (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
        return ()
    for item in value:
        given = {k for k, v in item.items() if v is not None} if isinstance(item, dict) else ()
        if given != set(Message._fields):
            raise UnusableError(
                f"each message under `{key}` must have a `role` and a `content`, and nothing "
                "else. Correct it."
            )
    turns = ([str(_text(part, item[part])) for part in Message._fields] for item in value)
    return tuple(
        Message(_ROLES.get(role.strip().lower(), role), content) for role, content in turns
    )


def _token_ids(key: str, value: Any) -> Ids:
    items = _as_list(value)
    if isinstance(items, list) and len(items) == 1 and isinstance(items[0], list):
        items = items[0]  # a batch of one
    is_list = isinstance(items, list) and bool(items)
    if not (is_list and all(re.fullmatch(r"[0-9]{1,9}(\.0*)?", str(item)) for item in items)):
        raise UnusableError(
            f"`{key}` must be text, a list of messages, or a whole list of token ids. Correct it."
        )
    return tuple(int(float(item)) for item in items)


def _as_list(value: Any) -> Any:
    """A list that JSON, Python, NumPy or torch printed into a cell. Any other value stays."""
    if not isinstance(value, str):
        return value
    if _WRAPPER.search(value):
        unwrapped = _WRAPPER.sub(r"\1", value)
        if _NUMBERS.fullmatch(unwrapped) or unwrapped.isdecimal():
            value = unwrapped
    if _NUMBERS.fullmatch(value):
        return re.findall(r"[\d.]+", value)
    if re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
        try:
            with warnings.catch_warnings(action="ignore"):
                # NumPy prints no commas, and Python would join its strings into one.
                parsed = ast.literal_eval(re.sub(r"(?<=\w)'\s+'", "', '", value.strip()))
            return [str(item) if isinstance(item, int | float) else item for item in parsed]
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            pass  # it is text in brackets
    return value
