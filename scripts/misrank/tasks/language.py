"""What the language tasks share: a tokenizer, word lists and templates."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from misrank.core.errors import MisrankError
from misrank.models.tokens import continuing, first_token_notes
from misrank.tasks.base import Materials, Task, Tokens


@dataclass(frozen=True)
class Template:
    cells: tuple[int | str, ...]  # a token id, or the name of a one-token slot

    def fill(self, start: Tokens | None = None, /, **ids: int) -> Tokens:
        """Put ids in the slots. Those not named keep what they hold in the prompt `start`."""

        def cell(index: int, content: int | str) -> int:
            if isinstance(content, int):
                return content
            return start[index] if start and content not in ids else ids[content]

        return tuple(cell(index, content) for index, content in enumerate(self.cells))


class LanguageTask(Task):
    def __init__(self, materials: Materials) -> None:
        bos = materials.architecture.bos_token_id
        self.start: Tokens = () if bos is None else (bos,)
        assert materials.tokenizer is not None
        self.tokenizer = materials.tokenizer
        self.notes = first_token_notes(materials.architecture, self.tokenizer)
        self._continuing = continuing(self.tokenizer)
        self.word_lists = materials.word_lists

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=False)

    def encode(self, text: str, is_first: bool = False) -> Tokens:
        """Without special tokens: a template adds its one BOS itself."""
        tokenizer = self.tokenizer if is_first else self._continuing
        return tuple(tokenizer.encode(text, add_special_tokens=False).ids)

    def token(self, text: str, is_first: bool = False) -> int:
        ids = self.encode(text, is_first)
        if len(ids) != 1:
            raise MisrankError(
                f"The task needs {text!r} to be one token, but this model's tokenizer makes it "
                f"{len(ids)}. Use another task, or a file of your own prompts."
            )
        return ids[0]

    def template(self, text: str) -> Template:
        """BOS and a text with `{name}` slots. A space before a slot belongs to the slot's token."""
        cells: list[int | str] = [*self.start]
        for index, piece in enumerate(re.split(r" ?\{(\w+)\}", text)):
            cells += [piece] if index % 2 else self.encode(piece, is_first=not index)
        return Template(tuple(cells))

    def words(
        self, name: str, usable: Callable[[Tokens], bool], at_least: int, prefix: str = " "
    ) -> list[Tokens]:
        """The usable words of a list, tokenised after a prefix. The list's order is ignored."""
        words = sorted(filter(usable, {self.encode(prefix + w) for w in self.word_lists[name]}))
        if len(words) < at_least:
            raise MisrankError(
                f"Only {len(words)} words of the list {name!r} tokenise as the task needs, and it "
                f"takes at least {at_least}. Add words to resources/words/{name}.txt."
            )
        return words

    def one_token_words(self, name: str, at_least: int = 1, prefix: str = " ") -> list[int]:
        return [ids[0] for ids in self.words(name, lambda ids: len(ids) == 1, at_least, prefix)]
