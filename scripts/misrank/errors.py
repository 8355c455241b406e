"""The error that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class MisrankError(ValueError):
    """Something the user can put right. The message names the cause and the way out."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to `word`, or nothing."""
    matches = get_close_matches(word, list(valid), n=1, cutoff=0.6)
    return f" Did you mean {matches[0]!r}?" if matches else ""
