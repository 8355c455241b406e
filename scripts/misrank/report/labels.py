"""How tasks and pairs are named for people."""

from collections.abc import Iterable, Sequence
from functools import partial
from textwrap import fill

from rich.table import Column, Table
from rich.text import Text

from misrank.discovery.registry import METHODS
from misrank.storage.plain import plain_text

METHOD_TITLES = {
    "edit": "edits",
    **{key: own.title for key, own in METHODS.items()},
    "user": "yours",
    "across": "across",
}
SUITE_TITLES = {
    "human": "Language tasks",
    "interpbench": "InterpBench",
    "user": "Your tasks",
    "all": "All tasks",
}
FEW = 50  # prompts in a split, below which the results get a warning
wrap = partial(fill, width=96, break_long_words=False, break_on_hyphens=False)


def bullets(notes: Iterable[str]) -> str:
    return "\n".join(wrap(note, initial_indent="- ", subsequent_indent="  ") for note in notes)


def few(*counts: int) -> str:
    """The warning for a small sample, given its validation and test prompts, or all of them."""
    sizes = ("{} validation and {} test" if len(counts) == 2 else "{}").format(*counts)
    return f"With only {sizes} prompts, every result is noisy." if min(counts) < FEW else ""


def task_label(title: str, weights: str) -> str:
    return f"{title} (stand-in)" if weights == "stand-in" else title


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is set to the left, and the others to the right."""
    table = Table.grid(Column(), *(Column(justify="right") for _ in rows[0][1:]), padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))  # a name is never read as markup
    return plain_text(table)
