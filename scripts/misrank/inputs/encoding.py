"""Tokenise a prompt file, keep each distinct prompt once, and leave out the unusable rows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from misrank.core.errors import MisrankError, nearest
from misrank.core.wording import listed, quoted
from misrank.inputs.answers import AnswerReader, Kind, Speller
from misrank.inputs.layouts import Answers
from misrank.inputs.prompt_file import Ids, PromptFile, PromptRow, UnusableError
from misrank.models.tokens import first_token_notes
from misrank.tasks.frozen import SCORED_SPLITS

# A prompt that is labelled with two of these goes to the first, which is the safer.
SPLITS = ("discovery", "bank", "validation", "test")
_OTHER_NAMES = {"train": "discovery", "eval": "test"}
_OTHER_NAMES |= dict.fromkeys(["dev", "val", "valid"], "validation")
_INVISIBLE = re.compile("^ |[\x00-\x08\x0b-\x1f\xa0\u200b\u202f\ufeff]")
MOST_UNUSABLE = 0.2  # of a file's rows


@dataclass(frozen=True)
class Encoded:
    row: int
    tokens: Ids
    donor: Ids  # empty if the file has no donors
    right: Ids
    wrong: Ids
    split: str  # empty if it is to be dealt
    stratum: str
    template: str = ""
    is_seen: bool = False


class Encoding(NamedTuple):
    prompts: list[Encoded]  # the distinct ones
    unusable: dict[int, str]  # why, by row
    repeats: dict[int, int]  # the row that each repeats
    notes: list[str]


def encode_prompts(
    file: PromptFile,
    speller: Speller,
    reading: Answers,
    spaced: Collection[Kind],
    was_seen: Callable[[PromptRow, Ids], bool],
) -> Encoding:
    answers = AnswerReader(file, speller, reading, spaced)
    architecture = speller.architecture
    has_donors = file.has_donors
    has_splits = any(row.split.strip() for row in file.rows)

    def encode(row: PromptRow) -> Encoded:
        if row.fault:
            raise UnusableError(row.fault)
        right, wrong, space, shared = answers.read(row)
        tokens = speller.tokens(row.prompt, row.prompt_ids, space, row.is_chat) + shared
        split = row.split.strip().lower()
        donor: Ids = ()
        if has_donors and not row.donor.strip():
            raise UnusableError("it has no donor, but other rows do. Give one to all or to none.")
        if has_donors:
            donor = speller.tokens(row.donor, row.donor_ids, space, row.is_chat) + shared
        if not tokens or (longest := max(len(tokens), len(donor))) > architecture.n_ctx:
            which = "its donor" if len(donor) > len(tokens) > 0 else "it"
            raise file.refusal(
                row,
                f"{which} has {longest if tokens else 0:,} tokens, and the model takes at most "
                f"{architecture.n_ctx:,}. Shorten it.",
            )
        if donor == tokens:
            raise UnusableError(
                "its donor is the prompt itself, so even the empty circuit would agree with the "
                "model. Give other donors, or none."
            )
        if max(tokens + donor + right + wrong) >= architecture.d_vocab:
            raise file.refusal(
                row, "it has a token that the model lacks. Check the model's tokenizer."
            )
        if has_splits and (split := _OTHER_NAMES.get(split, split)) not in SPLITS:
            hint = nearest(split, SPLITS) or " `--columns split=` ignores that column."
            raise UnusableError(
                f"the split {quoted(row.split)} is not one of {', '.join(SPLITS)}.{hint}"
            )
        is_seen = was_seen(row, tokens)
        return Encoded(
            row=row.number,
            tokens=tokens,
            donor=donor,
            right=right,
            wrong=wrong,
            split="discovery" if is_seen else split,
            stratum=row.stratum.strip(),
            template=row.template.strip(),
            is_seen=is_seen,
        )

    by_tokens: dict[Ids, list[Encoded]] = {}
    unusable: dict[int, str] = {}
    for row in file.rows:
        try:
            new = encode(row)
            by_tokens.setdefault(new.tokens, []).append(new)
        except UnusableError as error:
            unusable[row.number] = str(error)
    prompts = []
    repeats: dict[int, int] = {}
    for first, *others in by_tokens.values():
        if len({(frozenset(p.right), frozenset(p.wrong)) for p in (first, *others)}) > 1:
            for conflicting, other in ((first, others[0]), *((repeat, first) for repeat in others)):
                unusable[conflicting.row] = (
                    f"it repeats row {other.row} with other answers. Keep one."
                )
        else:
            # Which of them stays must not depend on their order in the file.
            kept = min(
                first,
                *others,
                first,
                key=lambda p: ((*SPLITS, "").index(p.split), p.donor, p.stratum, p.template),
            )
            prompts.append(replace(kept, row=first.row))
            repeats |= {repeat.row: first.row for repeat in others}

    notes = [*_left_out(file, unusable), *file.notes, *answers.notes()]
    if len(marked := {prompt.split for prompt in prompts} & {*SCORED_SPLITS}) == 1:
        prompts = [replace(p, split="") if p.split in marked else p for p in prompts]
        notes.append(
            f"The `split` column marks `{marked.pop()}` prompts but not the other scored split, so "
            "those prompts were divided again, as if they were unmarked."
        )
    if not all(row.is_chat or row.fault for row in file.rows):
        notes += first_token_notes(architecture, speller.tokenizer)
    if aligned := [p.row for p in prompts if p.donor and len(p.donor) != len(p.tokens)]:
        notes.append(
            "Donors whose length is not their prompt's were aligned with it "
            f"({listed(aligned, 3)}). The table `prompt_rows` shows how."
        )
    notes += _remarks(file, reading, list(repeats))
    if count := sum(prompt.is_seen for prompt in prompts):
        notes.append(
            f"A circuit was found or chosen on {count:,} of the prompts, so those were kept out."
        )
    return Encoding(prompts, unusable, repeats, notes)


def _left_out(file: PromptFile, unusable: dict[int, str]) -> list[str]:
    """A note for each kind of fault, or else a refusal."""
    kinds: dict[str, list[int]] = {}
    for row, cause in sorted(unusable.items()):
        kinds.setdefault(re.sub(r"\d+|['\"].*['\"…]", "", cause), []).append(row)
    groups = sorted(kinds.values(), key=len, reverse=True)

    def example(rows: list[int]) -> str:
        return f"For example, row {rows[0]}: {unusable[rows[0]]}"

    if len(unusable) > MOST_UNUSABLE * len(file.rows):
        causes = [
            f"See row {rows[0]}: {unusable[rows[0]]}"
            if len(rows) == 1
            else f"See {listed(rows, 5)}. {example(rows)}"
            for rows in groups[:3]
        ]
        raise MisrankError(
            f"{file.path} has {len(unusable):,} of {len(file.rows):,} rows that can't be used, "
            "which is over a fifth. " + "\n".join(causes)
        )
    return [
        f"Row {rows[0]} was left out: {unusable[rows[0]]}"
        if len(rows) == 1
        else f"{len(rows):,} rows were left out for one reason ({listed(rows, 5)}). {example(rows)}"
        for rows in groups
    ]


def _remarks(file: PromptFile, reading: str, repeats: Sequence[int]) -> Iterator[str]:
    used = dict.fromkeys(row.split.strip().lower() for row in file.rows)
    if names := [f"`{name}` as `{_OTHER_NAMES[name]}`" for name in used if name in _OTHER_NAMES]:
        yield f"In the `split` column, misrank read {', '.join(names)}."
    typed = [row for row in file.rows if not row.prompt_ids]
    if reading != "as_typed" and (spaced := [r.number for r in typed if r.prompt.endswith(" ")]):
        yield (
            "A space at the end of a prompt was read as the start of its answer "
            f"({listed(spaced, 3)})."
        )
    if odd := [row.number for row in typed if _INVISIBLE.search(row.prompt + row.donor)]:
        yield (
            f"Leading spaces, no-break spaces or control characters are in {listed(odd, 3)}. They "
            "are kept, and change the tokens."
        )
    if repeats:
        subject = "1 row repeats" if len(repeats) == 1 else f"{len(repeats):,} rows repeat"
        yield f"{subject} an earlier prompt ({listed(repeats)}). Each prompt counts only once."
