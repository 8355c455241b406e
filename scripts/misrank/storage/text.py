"""Small text files that people write: word lists and circuits."""

import codecs
from pathlib import Path

from misrank.circuit import Circuit
from misrank.errors import MisrankError
from misrank.graph import Graph


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The numbered lines that are left without `#` comments, however an editor saved them."""
    data = path.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise MisrankError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, start=1) if line]


def read_words(path: Path) -> list[str]:
    """Words separated by white space, commas or semicolons."""
    text = " ".join(line for _, line in read_lines(path))
    return text.replace(",", " ").replace(";", " ").split()


def read_circuit(path: Path, graph: Graph) -> Circuit:
    """One edge a line, or one head a line."""
    lines = read_lines(path)
    if not lines:
        raise MisrankError(f"{path} names no component. Give one edge or one head a line.")
    has_edges = "->" in lines[0][1]
    for number, name in lines:
        try:
            graph.edge_index(name) if has_edges else graph.head_index(name)
        except MisrankError as error:
            raise MisrankError(f"{path}, line {number}: {error}") from error
    build = Circuit.from_edges if has_edges else Circuit.from_heads
    return build(graph, [name for _, name in lines])
