"""What only the model can tell of a file's answers: their leading space, and if they are ids."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from statistics import fmean

import numpy as np

from misrank.core.errors import MisrankError
from misrank.inputs.answers import KINDS, Kind, Speller, kind_of, lacks_a_space
from misrank.inputs.prompt_file import Ids, PromptFile, PromptRow, UnusableError

MOST_PROMPTS = 64
_FAR_LIKELIER = 20  # times, as a geometric mean over prompts
_WHOLE_NUMBER = re.compile(r"(0|[1-9][0-9]{0,8})(\.0+)?")

# For each prompt and its continuations, the log-probability of each continuation.
Likelihood = Callable[[Sequence[tuple[Ids, Sequence[Ids]]]], list[dict[Ids, float]]]
Spelling = tuple[str, str]  # a kind of answer or `number`, and `spaced`, `joined` or `id`


def choose_spaces(file: PromptFile, speller: Speller, likelihood: Likelihood) -> list[Kind]:
    """The kinds of answer that the model finds likelier with a space, of those typed without one.

    It refuses whole numbers that the model finds far likelier as token ids.
    """
    if not file.has_answers:
        return []
    texts = {text.strip() for row in file.rows for text in row.answer + row.wrong_answer}
    may_be_ids = all(
        _WHOLE_NUMBER.fullmatch(text) and float(text) < speller.architecture.d_vocab_out
        for text in texts
    )
    asked: dict[Ids, tuple[PromptRow, dict[Spelling, set[Ids]]]] = {}
    for row in _in_turn(file.rows):
        is_open = may_be_ids or any(lacks_a_space(row, a) for a in row.answer + row.wrong_answer)
        with suppress(UnusableError):  # it is left out, with its cause, when the file is read
            if is_open and not (row.fault or row.is_exact) and len(asked) < MOST_PROMPTS:
                prompt = speller.tokens(row.prompt, row.prompt_ids, is_chat=row.is_chat)
                fits = 0 < len(prompt) < speller.architecture.n_ctx
                fits = fits and max(prompt) < speller.architecture.d_vocab
                if fits and (spellings := _spellings(row, speller, may_be_ids)):
                    asked.setdefault(prompt, (row, spellings))

    questions = [(prompt, sorted(set().union(*s.values()))) for prompt, (_, s) in asked.items()]
    by_spelling = defaultdict(list)
    answers = likelihood(questions) if questions else []
    for (_, spellings), log_p in zip(asked.values(), answers, strict=True):
        for spelling, endings in spellings.items():
            by_spelling[spelling].append(np.logaddexp.reduce([log_p[e] for e in sorted(endings)]))
    mean = {spelling: fmean(values) for spelling, values in by_spelling.items()}

    if ("number", "id") in mean:
        as_text = max(mean["number", "spaced"], mean["number", "joined"])
        if (lead := mean["number", "id"] - as_text) > math.log(_FAR_LIKELIER):
            raise _are_ids(file, speller, lead)
    # A kind that is not in doubt has the same tokens either way.
    return [k for k in KINDS if mean.get((k, "spaced"), 0) >= mean.get((k, "joined"), 0)]


def _in_turn(rows: Sequence[PromptRow]) -> Iterator[PromptRow]:
    """In an order that is not the file's, and that soon reaches even a rare kind of answer."""

    def shuffled(row: PromptRow) -> bytes:
        return hashlib.sha256(repr((row.prompt, row.answer, row.wrong_answer)).encode()).digest()

    by_kinds = defaultdict(list)
    for row in sorted(rows, key=shuffled):
        bare = (text for text in row.answer + row.wrong_answer if lacks_a_space(row, text))
        by_kinds[frozenset(map(kind_of, bare))].append(row)
    return filter(None, chain(*zip_longest(*by_kinds.values())))


def _spellings(row: PromptRow, speller: Speller, may_be_ids: bool) -> dict[Spelling, set[Ids]]:
    """What would follow the prompt under each reading that is in doubt."""
    spellings: dict[Spelling, set[Ids]] = defaultdict(set)
    for text in row.answer + row.wrong_answer:
        doubts: list[str] = [kind_of(text)] if lacks_a_space(row, text) else []
        if may_be_ids:
            doubts.append("number")
            spellings["number", "id"].add((int(float(text)),))
        for doubt in doubts:
            for name, space in (("spaced", " "), ("joined", "")):
                answer = speller.answer(row.stem, space + text.strip(" "))
                ending = (*answer.space, answer.ids[0])
                if max(ending) >= speller.architecture.d_vocab_out:
                    return {}
                spellings[doubt, name].add(ending)
    is_in_doubt = any(spellings.get((k, "spaced")) != spellings.get((k, "joined")) for k in KINDS)
    return spellings if is_in_doubt or may_be_ids else {}


def _are_ids(file: PromptFile, speller: Speller, lead: float) -> MisrankError:
    row = next(row for row in file.rows if row.answer + row.wrong_answer)
    number = (row.answer + row.wrong_answer)[0].strip()
    right, wrong = (file.keys.get(field, "KEY") for field in ("answer", "wrong_answer"))
    return file.refusal(
        row,
        f"{number} could be the text {number!r} or the id of {speller.shown(int(float(number)))}, "
        f"and the model finds this file's answers {math.exp(lead):,.0f} times likelier as ids.\n"
        f"If they are ids, say `--columns answer_id={right} wrong_answer_id={wrong}`. If they are "
        "text, type any leading space and say `--answers as_typed`.",
    )
