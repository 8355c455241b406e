"""How tasks and pairs are named for people."""

from misrank.discovery.registry import METHODS

METHOD_TITLES = {"edit": "edit"} | {name: method.title for name, method in METHODS.items()}
PAIR_TYPES = {"R-C": "R–C", "C-C": "C–C"}


def task_label(title: str, weights: str) -> str:
    return f"{title} (stand-in)" if weights == "stand-in" else title


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
