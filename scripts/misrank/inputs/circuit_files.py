"""A user's circuit, from any file that can hold one."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from misrank.core.circuit import Circuit, pruned
from misrank.core.errors import MisrankError
from misrank.core.inventory import Entry
from misrank.core.levels import LEVELS, Level
from misrank.core.paths import workflow_folder
from misrank.core.scored import Ranking, ScoredGraph
from misrank.core.seen import DIGITS, Seen
from misrank.core.wording import counted
from misrank.inputs.circuit_lists import from_text, from_value
from misrank.inputs.graph_files import is_checkpoint, open_checkpoint, read_checkpoint, read_json
from misrank.inputs.listing import Contents, HeadTable, Listing
from misrank.inputs.node_graphs import GraphNodes, nodes_of_checkpoint, nodes_of_json
from misrank.inputs.text import MAX_CIRCUIT_BYTES, parse_json, read_text
from misrank.models.architecture import Architecture
from misrank.tasks.registry import SHAPES, TASKS, suite_tasks

_CHECKPOINTS = (".pt", ".pth")
_GRAPH = re.compile(r'"(nodes|edges)"\s*:\s*\{\s*(\}|"[^"]*"\s*:\s*\{)|"cfg"\s*:\s*\{')
_LEVEL = re.compile(rf"(?i)#\s*level\s*:\s*({'|'.join(LEVELS)})s?\b")
_SEEN = re.compile(rf'seen"?\s*:\s*"?((?:[0-9a-f]{{{DIGITS}}}\b *)+)')


def is_shipped(name: object) -> bool:
    """Whether this names a built-in task's reference. A file of that name comes first."""
    return name in suite_tasks("human") and not Path(str(name)).is_file()


def locate(name: str | PathLike[str]) -> Path:
    """The folder that `find` wrote stands for its circuit."""
    if is_shipped(name):
        return _references() / f"{name}.txt"
    path = Path(name).expanduser()
    return path / "circuit.txt" if (path / "circuit.txt").is_file() else path


def _references() -> Path:
    return workflow_folder() / "resources/references"


def level_of(path: Path) -> Level:
    """Whether a file holds edges, heads or nodes, which needs no model."""
    return _open(path).level


def listed_edges(path: Path) -> int:
    """How many a list without scores has, which needs no model either."""
    if path.suffix.lower() in _CHECKPOINTS or not isinstance(opened := _open(path), Listing):
        return 0
    return sum(item.score is None for item in opened.items) if not opened.level.of_nodes else 0


def seen_in(path: Path) -> Seen:
    """The hashes that a file from misrank holds, in comments or under a key of their own."""
    if path.suffix.lower() in _CHECKPOINTS:
        return frozenset()
    lists = _SEEN.findall(read_text(path, MAX_CIRCUIT_BYTES))
    return frozenset(" ".join(lists).split())


class _GraphFile(NamedTuple):
    contents: Callable[[Architecture], Contents]
    nodes: Callable[[], GraphNodes]

    @property
    def level(self) -> Level:
        return self.nodes().level


def _open(path: Path) -> Listing | HeadTable | _GraphFile:
    if path.suffix.lower() in _CHECKPOINTS:
        if is_checkpoint(loaded := open_checkpoint(path)):
            contents = partial(read_checkpoint, path, loaded)
            return _GraphFile(contents, nodes=partial(nodes_of_checkpoint, loaded))
        return from_value(path, loaded)
    if not _GRAPH.search(text := read_text(path, MAX_CIRCUIT_BYTES)):
        listing = from_text(path, text)
        if (stated := _LEVEL.search(text)) and isinstance(listing, Listing):
            return replace(listing, stated_level=LEVELS[stated[1].lower()])
        return listing

    def parsed() -> dict[str, Any]:  # only when it is needed, since a large one takes seconds
        whole = parse_json(str(path), text)
        if isinstance(whole, dict) and {"nodes", "edges"} & whole.keys():
            return whole
        raise MisrankError(
            f"{path} holds graphs inside another list or key. Save each in a file of its own."
        )

    return _GraphFile(
        contents=lambda architecture: read_json(path, parsed(), architecture),
        nodes=lambda: nodes_of_json(path, parsed()),
    )


class CircuitChoice(NamedTuple):
    """How a circuit is taken from a file. A list of names has no `size` but its own."""

    size: int | None = None
    signed: bool = False
    prune: bool = False


def read_circuit(
    path: Path, architecture: Architecture, size: int | None = None, signed: bool = False
) -> Circuit:
    return read_entry(path, architecture, "user", "", CircuitChoice(size, signed)).circuit


def read_entry(
    path: Path, architecture: Architecture, method: str, name: str, choice: CircuitChoice
) -> Entry:
    return entry_of(_read(path, architecture), path, method, name, choice)


def entry_of(
    contents: Contents, path: Path, method: str, name: str, choice: CircuitChoice
) -> Entry:
    circuit, notes = contents.circuit, list(contents.notes)
    scored_edges = None
    scores = {}
    noun = circuit.level
    size = choice.size
    if contents.scores is not None:
        count = int((~np.isinf(contents.scores)).sum())
        if not noun.of_nodes:
            scored_edges = 0 if np.isnan(contents.scores).any() else count
        if size is None and not len(circuit):
            raise MisrankError(
                f"{path} has scores, but no {noun} is in its graph. Give `--size K` to take the "
                "top K."
            )
        if size is not None:
            ranked = _ranked(path, contents, ", or leave out `--size`")
            if size > count:
                raise MisrankError(
                    f"{path} scores {counted(count, noun)}, which is fewer than {size:,}. Lower "
                    "`--size`."
                )
            ranking: Ranking = "signed" if choice.signed else "magnitude"
            circuit = ranked.top(size, ranking)
            if tied := ranked.tied(size, ranking):
                notes.append(
                    f"In {name or path.name}, {tied:,} of the top {size:,} {noun}s tie with others "
                    f"that were left out, so they were chosen in the order of their names. "
                    f"{np.count_nonzero(np.nan_to_num(ranked.scores)):,} of its {noun}s have a "
                    "score other than 0."
                )
        scores = _scored(contents).of(circuit)
    warning = " ".join(notes) or None
    entry = Entry(method, circuit, name, scored_edges=scored_edges, warning=warning, scores=scores)
    return with_pruning(entry) if choice.prune else entry


def with_pruning(entry: Entry) -> Entry:
    if not len(live := pruned(entry.circuit)):
        raise MisrankError(
            f"{entry.name} has no path from `input` to `logits`, so pruning would leave "
            "nothing. Take a larger circuit, or don't prune."
        )
    return replace(entry, circuit=live, size_before_pruning=entry.size)


def read_graph(path: Path, architecture: Architecture) -> tuple[ScoredGraph | Circuit, list[str]]:
    """For a curve, with notes for the user."""
    contents = _read(path, architecture)
    return _ranked(path, contents) if _ranks(contents) else contents.circuit, contents.notes


def _ranks(contents: Contents) -> bool:
    """Scores that only say which components are kept make a plain list."""
    if contents.scores is None:
        return False
    return bool(
        (np.where(np.isinf(contents.scores), 0, contents.scores) != contents.circuit.kept).any()
    )


def _read(path: Path, architecture: Architecture) -> Contents:
    if (
        path.parent == _references()
        and path.stem in TASKS
        and (expected := SHAPES[TASKS[path.stem].model]).graph != architecture.graph
    ):
        raise MisrankError(
            f"The reference {path.stem} belongs to {TASKS[path.stem].model}, which has "
            f"{expected.graph}, but this model has {architecture.graph}. Give a file of your own."
        )
    if isinstance(opened := _open(path), _GraphFile):
        contents = opened.contents(architecture)
    else:
        contents = opened.contents(architecture.graph)
    return contents._replace(circuit=contents.circuit.having_seen(seen_in(path)))


def _scored(contents: Contents) -> ScoredGraph:
    assert contents.scores is not None
    unscored = np.inf if contents.is_node_graph else np.nan
    circuit = contents.circuit
    return ScoredGraph(
        circuit.graph,
        circuit.level,
        scores=np.where(np.isinf(contents.scores), unscored, contents.scores),
        seen=circuit.seen,
        input_score=contents.input_score,
    )


def _ranked(path: Path, contents: Contents, way_out: str = "") -> ScoredGraph:
    assert contents.scores is not None
    graph, level = contents.circuit.graph, contents.circuit.level
    is_nan = np.isnan(contents.scores)
    if is_nan.any():
        raise MisrankError(
            f"{path} has NaN scores ({is_nan.sum():,}, as for "
            f"{level.names(graph)[is_nan.argmax()]}), so its {level}s can't be ranked. "
            f"Score them again{way_out}."
        )
    return _scored(contents)
