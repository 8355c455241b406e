"""A plain list of edges or heads: one a line, or in Python's or JSON's brackets."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from misrank.core.circuit import Circuit, Level
from misrank.core.errors import MisrankError
from misrank.core.graph import Graph
from misrank.core.wording import quoted
from misrank.tasks.files.text import content_lines

_ARROW = re.compile("->|→")
_HEADER = re.compile(r"(?i)layer\W+head|(source|src|from)\W+(receiver|target|dest|dst|to)")


class Name(NamedTuple):
    where: str  # its line, if that is known
    text: str


def level_of_names(names: list[Name]) -> Level:
    return "edge" if not names or _ARROW.search(names[0].text) else "head"


def from_names(path: Path, names: list[Name], graph: Graph) -> Circuit:
    if not names:
        raise MisrankError(f"{path} names no component. Give one edge or one head a line.")
    level = level_of_names(names)
    for where, name in names:
        try:
            graph.edge_index(name) if level == "edge" else graph.head_index(name)
        except MisrankError as error:
            raise MisrankError(f"{path}{where}: {error}") from None
    build = Circuit.from_edges if level == "edge" else Circuit.from_heads
    return build(graph, [name.text for name in names])


def listed_names(path: Path, text: str) -> list[Name]:
    lines = content_lines(text)
    whole = re.sub(r"^\w+\s*=\s*", "", "\n".join(line for _, line in lines))
    if whole.startswith(("[", "(", "{")):
        errors = SyntaxError, TypeError, MemoryError, RecursionError
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            try:
                value = ast.literal_eval(whole)
            except ValueError:  # it has bare words, which may be names
                pass
            else:
                return [Name("", name) for name in _within(path, value, is_item=False)]
    cells = [(number, _cells(line)) for number, line in lines if not _HEADER.fullmatch(line)]
    are_pairs = len(cells) > 1 and all(len(own) == 2 for _, own in cells)
    names = []
    for number, own in cells:
        is_edge = len(own) == 2 and (are_pairs or not re.fullmatch(r"(?i)[al]?\d+[.h]+\d+", own[1]))
        names += [Name(f", line {number}", name) for name in _within(path, own, is_edge)]
    return names


def _cells(line: str) -> list[str]:
    line = re.sub(r"^\W*(\d+)\s+(\d+)\W*$", r"\1,\2", line)
    return list(filter(None, (cell.strip("\"'()[] ") for cell in re.split("[,;\t]", line))))


def _within(path: Path, value: object, is_item: bool) -> Iterator[str]:
    """Two numbers are a head. Two names are an edge, if they are an item of a list."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):  # by class, or by layer
        for key, own in value.items():
            if str(key).isdecimal() and isinstance(own, list | tuple | set):
                own = [(key, head) if str(head).isdecimal() else head for head in own]
            yield from _within(path, own, is_item=False)
    elif isinstance(value, list | tuple | set):
        is_pair = len(value) == 2 and not isinstance(value, set)
        if is_pair and all(str(own).isdecimal() for own in value):
            yield ".".join(map(str, value))
        elif (
            is_pair and is_item and all(isinstance(o, str) and not _ARROW.search(o) for o in value)
        ):
            yield "->".join(value)
        else:
            for own in value:
                yield from _within(path, own, is_item=True)
    else:  # as a number, 9.10 would be taken for 9.1
        raise MisrankError(
            f"{path} is not an EAP-IG graph, and {quoted(value)} in it is no head or edge. Write a "
            "head as (9, 10) or '9.10'."
        )
