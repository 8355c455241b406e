"""A caller's circuits and prompts, read as the command reads its files."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path

import pandas as pd

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.inventory import Entry
from misrank.models.model import Model
from misrank.storage.circuit_files import locate, read_entry
from misrank.tasks.files.prompt_file import PromptFile, parse_prompts, read_prompt_file
from misrank.workflow.config import MAX_CIRCUITS
from misrank.workflow.task_plan import short_name

File = str | PathLike[str]
Circuits = Mapping[str, Circuit | File] | Iterable[File]


def load_circuit(model: Model, path: File, size: int | None, signed: bool) -> Circuit:
    return _entry(model, "", path, size, signed).circuit


def user_entries(model: Model, circuits: Circuits, size: int | None, signed: bool) -> list[Entry]:
    named: list[tuple[str, Circuit | File]]
    if isinstance(circuits, Mapping):
        named = [(str(name), circuit) for name, circuit in circuits.items()]
    elif isinstance(circuits, list | tuple) and all(
        isinstance(c, str | PathLike) for c in circuits
    ):
        named = [(short_name(Path(path), map(Path, circuits)), path) for path in circuits]
    else:
        raise MisrankError(
            "Give the circuits by name, as in {'mine': circuit, 'theirs': 'a.json'}."
        )
    if not 0 < len(named) <= MAX_CIRCUITS:
        raise MisrankError(f"There are {len(named)} circuits. Give from 1 to {MAX_CIRCUITS}.")
    for name, count in Counter(name for name, _ in named).items():
        if count > 1 or not name.strip():
            problem = f"Two circuits have the name {name!r}" if count > 1 else "A name is empty"
            raise MisrankError(f"{problem}. Give each circuit a name of its own.")
    return [_entry(model, name, circuit, size, signed) for name, circuit in named]


def _entry(model: Model, name: str, given: Circuit | File, size: int | None, signed: bool) -> Entry:
    if not isinstance(model, Model):
        raise MisrankError(f"Expected a model from `load_model`, not a {type(model).__name__}.")
    if size is not None and not (isinstance(size, Integral) and size > 0):
        raise MisrankError(f"size must be a positive integer or None, not {size!r}.")
    if isinstance(given, str | PathLike):
        return read_entry(locate(given), model.architecture, "user", name, size, signed)
    if not isinstance(given, Circuit):
        raise MisrankError(f"Expected a Circuit or a path, not a {type(given).__name__}.")
    if given.graph != model.graph:
        raise MisrankError(
            f"The circuit {name!r} is for a model with {given.graph}, but this one has "
            f"{model.graph}. Build it from this model's graph."
        )
    return Entry("user", given, {"name": name})


def prompt_rows(prompts: File | pd.DataFrame) -> PromptFile:
    if isinstance(prompts, str | PathLike):
        return read_prompt_file(Path(prompts).expanduser())
    if not isinstance(prompts, pd.DataFrame):
        raise MisrankError(
            f"Expected a path or a DataFrame of prompts, not a {type(prompts).__name__}."
        )
    try:
        # Whole numbers that pandas holds as floats are ids or years, and must not end in ".0".
        text = prompts.convert_dtypes().to_json(orient="records", force_ascii=False)
    except ValueError as error:
        raise MisrankError(f"The DataFrame of prompts can't be read ({error}).") from None
    return parse_prompts(Path("The DataFrame"), unicodedata.normalize("NFC", text))
