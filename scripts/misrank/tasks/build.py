"""Make a registered task from its files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

from tokenizers import Tokenizer

from misrank.errors import MisrankError
from misrank.tasks.base import Task
from misrank.tasks.vocabulary import Vocabulary


def build_task(
    builder: str, tokenizer: Path, bos: int | None, word_lists: Mapping[str, Sequence[str]]
) -> Task:
    if bos is None:
        raise MisrankError(
            "Prompts start with BOS, and this model has none. Use the task's own model."
        )
    return resolve_name(builder)(Vocabulary(Tokenizer.from_file(str(tokenizer)), bos, word_lists))
