"""How tasks and pairs are named for people."""

from collections.abc import Sequence

from misrank.discovery.registry import METHODS

METHOD_TITLES = {
    "edit": "edit",
    **{name: method.title for name, method in METHODS.items()},
    "user": "yours",
}
PAIR_TYPES = {"R-C": "R–C", "C-C": "C–C"}


def task_label(title: str, weights: str) -> str:
    return f"{title} (stand-in)" if weights == "stand-in" else title


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )
