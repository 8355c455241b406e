"""From a user's prompt file to frozen prompts, and to an account of each of its rows."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from tokenizers import Tokenizer

from misrank.core.alignment import alignment
from misrank.core.errors import MisrankError
from misrank.core.seen import fingerprints
from misrank.inputs.answers import Kind, Speller
from misrank.inputs.dealing import (
    Dealing,
    Dealt,
    deal,
    deal_for_a_search,
    deal_for_examining,
    deal_for_finding,
    deal_whole,
)
from misrank.inputs.encoding import Encoded, Encoding, encode_prompts
from misrank.inputs.layouts import FIELDS, Answers
from misrank.inputs.prompt_file import Columns, Ids, PromptFile, PromptRow, read_prompt_file
from misrank.inputs.spelling import Likelihood, choose_spaces
from misrank.models.architecture import Architecture, Bos
from misrank.models.tokens import token_texts
from misrank.tasks.frozen import FrozenPrompts

Given = Path | pd.DataFrame
_DEALERS: dict[str, Callable[[Sequence[Encoded], Dealing], Dealt]] = {
    "splits": deal,
    "curves": partial(deal_whole, needs_bank=False),
    "curves with a bank": partial(deal_whole, needs_bank=True),
    "find": deal_for_finding,
    "search": deal_for_a_search,
    "examine": deal_for_examining,
}


class Reading(NamedTuple):
    answers: Answers
    seed: int
    discovery_share: float
    donor_draws: int
    purpose: Literal["splits", "curves", "curves with a bank", "find", "search", "examine"] = (
        "splits"
    )
    columns: dict[str, str] | None = None
    bos: Bos = "auto"
    seen: tuple[str, ...] = ()  # the hashes that the circuits hold
    chat: bool = False  # whether a plain prompt is a user's turn


@dataclass(frozen=True)
class LoadedPrompts:
    frozen: FrozenPrompts
    file: PromptFile
    encoding: Encoding
    tokenizer: Tokenizer
    split_of_row: dict[int, str]
    places: dict[str, list[int]]  # by split: each prompt's among the file's rows, from 0

    def rows(self) -> Iterator[dict[str, Any]]:
        """As prompt_rows.csv has them."""
        prompts, unusable, repeats, _ = self.encoding
        by_row = {prompt.row: prompt for prompt in prompts}
        for row in self.file.rows:
            cells = {"row": row.number, "split": "", "left_out": unusable.get(row.number, "")}
            cells |= {"prompt": row.prompt} | dict.fromkeys(
                ["tokens", "donor", "answers", "wrong_answers", "alignment", "aligned_donor"], ""
            )
            if row.number in repeats:
                cells["left_out"] = f"it repeats row {repeats[row.number]}."
            elif encoded := by_row.get(row.number):
                cells["tokens"] = self._shown(encoded.tokens)
                cells["donor"] = self._shown(encoded.donor)
                cells["answers"] = self._shown(encoded.right)
                cells["wrong_answers"] = self._shown(encoded.wrong)
                if encoded.donor and len(encoded.donor) != len(encoded.tokens):
                    places = alignment(encoded.tokens, encoded.donor)
                    cells["alignment"] = json.dumps(places)
                    cells["aligned_donor"] = self._shown(tuple(encoded.donor[at] for at in places))
                cells["split"] = self.split_of_row.get(row.number, "")
                if not cells["split"]:
                    cells["left_out"] = "too few other prompts have its length."
            yield cells

    def _shown(self, ids: Ids) -> str:
        return json.dumps(token_texts(self.tokenizer, ids), ensure_ascii=False) if ids else ""


def ask_about_spaces(
    path: Given, reading: Reading, tokenizer: Tokenizer, shape: Architecture, model: Likelihood
) -> list[Kind]:
    """The kinds of answer that get a leading space, for `read_file`."""
    if reading.answers != "auto":
        return []
    speller = Speller(tokenizer, shape.starting(reading.bos), as_typed=False, chat=reading.chat)
    file = speller.with_text(read_prompt_file(path, reading.columns or {}))
    return choose_spaces(file, speller, model)


def read_file(
    path: Given,
    seen: Given | None,
    reading: Reading,
    tokenizer: Tokenizer,
    shape: Architecture,
    spaced: Collection[Kind],
) -> LoadedPrompts:
    speller = Speller(
        tokenizer, shape.starting(reading.bos), reading.answers == "as_typed", reading.chat
    )
    columns = reading.columns or {}
    file = speller.with_text(read_prompt_file(path, columns))
    bos = shape.bos_token_id
    hashes = frozenset(reading.seen)
    if seen is not None:
        rows = speller.with_text(_read_seen(seen, columns)).rows
        texts = {text for row in rows for text in (row.prompt, row.donor) if text.strip()}
        hashes |= fingerprints(
            (speller.encode(form) for text in texts for form in _forms(text)), bos
        )

    def was_seen(row: PromptRow, tokens: Ids) -> bool:
        if not hashes:
            return False
        return bool(hashes & fingerprints([tokens, *map(speller.encode, _forms(row.prompt))], bos))

    encoding = encode_prompts(file, speller, reading.answers, spaced, was_seen)
    dealing = Dealing(file.path, reading.seed, reading.discovery_share, reading.donor_draws)
    dealt = _DEALERS[reading.purpose](encoding.prompts, dealing)
    templates = {name: [p.template for p in members] for name, members in dealt.members.items()}
    frozen = FrozenPrompts(
        splits=dealt.splits,
        positions=[-1],
        semantic_agreement=reading.answers == "greater_than",
        notes=encoding.notes + dealt.notes,
        donors="counterfactual" if file.has_donors else "rings",
        seen=hashes,
        templates=templates if "template" in file.keys else {},
    )
    place_of = {row.number: place for place, row in enumerate(file.rows)}
    places = {name: [place_of[p.row] for p in members] for name, members in dealt.members.items()}
    return LoadedPrompts(frozen, file, encoding, tokenizer, dealt.split_of_row, places)


def _forms(text: str) -> set[str]:
    """Space around a prompt makes no new prompt of it."""
    return {text, text.strip()}


def _read_seen(seen: Given, columns: Columns) -> PromptFile:
    """It may have the other file's columns, or the usual ones. No prompt of it may be missed."""
    unused = dict.fromkeys((field for field in FIELDS if field not in ("prompt", "donor")), "")
    file = None
    for named in (("prompt", "donor"), ("prompt",)):
        with suppress(MisrankError):
            given = {field: columns[field] for field in named if field in columns}
            file = file or read_prompt_file(seen, unused | given)
    file = file or read_prompt_file(seen, unused)
    if unread := next(
        (r for r in file.rows if r.fault and "`prompt`. Fill" not in r.fault and not r.prompt), None
    ):
        raise file.refusal(unread, unread.fault)
    return file
