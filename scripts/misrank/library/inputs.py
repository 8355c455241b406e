"""A caller's circuits and prompts, read as the command reads its files."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path

import pandas as pd

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.inventory import Entry
from misrank.core.paths import file_names
from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import CircuitChoice, locate, read_entry, read_graph, with_pruning
from misrank.library.series import scored_graph, series_entry
from misrank.models.model import Model
from misrank.plan.config import MAX_CIRCUITS

File = str | PathLike[str]
_NAME = re.compile(r"a\d+\.h\d+|m\d+|.+->.+")
_EXPECTED = "a Circuit, a Series of scores or a path"


def user_entries(model: Model, circuits: object, choice: CircuitChoice) -> list[Entry]:
    return [user_entry(model, name, circuit, choice) for name, circuit in _named(circuits)]


def reference_entry(model: Model, given: object, choice: CircuitChoice) -> Entry:
    name = f"{locate(given).name} (reference)" if isinstance(given, str | PathLike) else "reference"
    return replace(user_entry(model, name, given, choice), method="reference")


def user_graphs(model: Model, graphs: object) -> dict[str, ScoredGraph | Circuit]:
    def read(name: str, given: object) -> ScoredGraph | Circuit:
        if isinstance(given, pd.Series):
            return scored_graph(model.graph, given, name)
        if isinstance(given, str | PathLike):
            graph, notes = read_graph(locate(given), model.architecture)
            for note in notes:
                warnings.warn(note, stacklevel=5)
            return graph
        return _checked_circuit(model, name, given)

    return {name: read(name, given) for name, given in _named(graphs)}


def _named(circuits: object) -> list[tuple[str, object]]:
    named: list[tuple[str, object]]
    if isinstance(circuits, str | PathLike):
        circuits = [circuits]
    elif isinstance(circuits, Circuit | pd.Series):
        circuits = {"circuit" if isinstance(circuits, Circuit) else "scores": circuits}
    if isinstance(circuits, Mapping):
        named = [(str(name), circuit) for name, circuit in circuits.items()]
    elif isinstance(circuits, list | tuple) and all(
        isinstance(c, str | PathLike) for c in circuits
    ):
        named = [(name, path) for path, name in file_names(map(Path, circuits)).items()]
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
    return named


def user_entry(model: Model, name: str, given: object, choice: CircuitChoice) -> Entry:
    if not isinstance(model, Model):
        raise MisrankError(f"Expected a model from `load_model`, not a {type(model).__name__}.")
    check_size_argument(choice.size)
    if isinstance(given, pd.Series):
        return series_entry(model.graph, given, name, choice)
    if isinstance(given, str) and _NAME.fullmatch(given) and not Path(given).exists():
        raise MisrankError(
            f"{given} is a component, and no file. Make a circuit of such names with "
            "`misrank.Circuit.from_names(model.graph, level, names)`."
        )
    if isinstance(given, str | PathLike):
        return read_entry(locate(given), model.architecture, "user", name, choice)
    entry = Entry("user", _checked_circuit(model, name, given), name)
    return with_pruning(entry) if choice.prune else entry


def check_size_argument(size: object) -> None:
    if size is not None and not (isinstance(size, Integral) and int(size) > 0):
        raise MisrankError(f"size must be a positive integer or None, not {size!r}.")


def _checked_circuit(model: Model, name: str, given: object) -> Circuit:
    if not isinstance(given, Circuit):
        raise MisrankError(f"Expected {_EXPECTED}, not a {type(given).__name__}.")
    if given.graph != model.graph:
        raise MisrankError(
            f"The circuit {name!r} is for a model with {given.graph}, but this one has "
            f"{model.graph}. Build it from this model's graph."
        )
    return given


def prompt_rows(prompts: File | pd.DataFrame) -> Path | pd.DataFrame:
    if isinstance(prompts, str | PathLike):
        return Path(prompts).expanduser()
    if not isinstance(prompts, pd.DataFrame):
        raise MisrankError(
            f"Expected a path or a DataFrame of prompts, not a {type(prompts).__name__}."
        )
    return prompts
