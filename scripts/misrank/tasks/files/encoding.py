"""Tokenise a prompt file, and keep each distinct prompt once."""

import re
from dataclasses import dataclass, replace

from tokenizers import Tokenizer

from misrank.core.errors import nearest
from misrank.core.wording import listed
from misrank.models.architecture import Architecture
from misrank.tasks.files.answers import AnswerReader, Ids
from misrank.tasks.files.prompt_file import PromptFile, Row

# A prompt that is labelled with two of these goes to the first, which is the safer.
SPLITS = ("discovery", "bank", "validation", "test")
_INVISIBLE = re.compile("^ |[\x00-\x08\x0b-\x1f\xa0\u200b\u202f\ufeff]")


@dataclass(frozen=True)
class Encoded:
    row: int
    tokens: Ids
    donor: Ids  # empty if the file has no donors
    right: Ids
    wrong: Ids
    split: str  # empty if it is to be dealt
    stratum: str


def encode_prompts(
    file: PromptFile,
    tokenizer: Tokenizer,
    architecture: Architecture,
    reading: str,
    seen: PromptFile | None,
) -> tuple[list[Encoded], list[str]]:
    """The distinct prompts, and notes for the user."""
    answers = AnswerReader(file, tokenizer, architecture.d_vocab_out, reading)
    start = () if architecture.bos_token_id is None else (architecture.bos_token_id,)
    has_donors, has_splits = file.has_donors, any(row.split.strip() for row in file.rows)
    seen_texts = {row.prompt.strip() for row in seen.rows} if seen else set()

    def tokens_of(text: str, ending: str) -> Ids:
        ids = answers.encode(text if reading == "as_typed" else text.rstrip(" ") + ending)
        return ids if ids[:1] == start else start + ids

    def encode(row: Row) -> Encoded:
        right, wrong, ending = answers.read(row)
        tokens, split = tokens_of(row.prompt, ending), row.split.strip().lower()
        if len(tokens) > architecture.n_ctx:
            raise file.refusal(
                row,
                f"it has {len(tokens):,} tokens, and the model takes at most "
                f"{architecture.n_ctx:,}. Shorten it.",
            )
        if has_donors and not row.donor.strip():
            raise file.refusal(
                row, "it has no donor, but other rows do. Give one to all or to none."
            )
        donor = tokens_of(row.donor, ending) if has_donors else ()
        if has_donors and len(donor) != len(tokens):
            raise file.refusal(
                row,
                f"the prompt has {len(tokens)} tokens and its donor {len(donor)}. Give it a donor "
                "of its own length.",
            )
        if max(tokens + donor + right + wrong) >= architecture.d_vocab:
            raise file.refusal(
                row, "it has a token that the model lacks. Check the model's tokenizer."
            )
        if has_splits and split not in SPLITS:
            raise file.refusal(
                row,
                f"the split {row.split!r} is not one of "
                f"{', '.join(SPLITS)}.{nearest(split, SPLITS)}",
            )
        split = "discovery" if row.prompt.strip() in seen_texts else split
        return Encoded(row.number, tokens, donor, right, wrong, split, row.stratum.strip())

    distinct: dict[Ids, Encoded] = {}
    repeats = []
    for row in file.rows:
        new = encode(row)
        if old := distinct.get(new.tokens):
            if (set(old.right), set(old.wrong)) != (set(new.right), set(new.wrong)):
                raise file.refusal(
                    row, f"it repeats row {old.row} with other answers. Delete one of them."
                )
            repeats.append(row.number)
            # Which of the two stays must not depend on their order in the file.
            kept = min(
                old, new, key=lambda one: ((*SPLITS, "").index(one.split), one.donor, one.stratum)
            )
            new = replace(kept, row=old.row)
        distinct[new.tokens] = new

    notes = answers.finish()
    if reading != "as_typed" and (
        spaced := [r.number for r in file.rows if r.prompt.endswith(" ")]
    ):
        notes.append(
            "A space at the end of a prompt was read as the start of its answer "
            f"({listed(spaced, 3)})."
        )
    if odd := [row.number for row in file.rows if _INVISIBLE.search(row.prompt + row.donor)]:
        notes.append(
            f"Leading spaces, no-break spaces or control characters are in {listed(odd, 3)}. They "
            "are kept, and change the tokens."
        )
    if repeats:
        notes.append(
            f"Repeats of an earlier prompt count once: {len(repeats)}, in {listed(repeats)}."
        )
    if file.unused:
        notes.append(f"Columns that are not used: {', '.join(file.unused)}.")
    if seen:
        count = sum(row.prompt.strip() in seen_texts for row in file.rows)
        notes.append(
            f"Prompts kept out of validation and test because {seen.path.name} has them: {count}."
        )
    return list(distinct.values()), notes
