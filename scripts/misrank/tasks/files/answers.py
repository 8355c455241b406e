"""From a row's answers to the token ids in P and N."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.core.wording import listed, quoted
from misrank.models.tokens import continuing
from misrank.tasks.files.prompt_file import PromptFile, Row, UnusableError

Ids = tuple[int, ...]


@dataclass
class AnswerReader:
    file: PromptFile
    tokenizer: Tokenizer
    d_vocab: int
    reading: str  # `auto`, `as_typed` or `greater_than`
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        rows = self.file.rows
        self._spaced: list[tuple[Row, str]] = []
        self._long: list[tuple[Row, str, int]] = []
        self._merged: list[tuple[Row, str]] = []
        self._continuing = continuing(self.tokenizer)
        has_right = any(row.answer or row.correct_idx for row in rows)
        has_wrong = any(row.wrong_answer or row.incorrect_idx for row in rows)
        self._has_answers = has_right and has_wrong
        if self.reading == "greater_than":
            self._endings = [self._alone(f"{year:02}") for year in range(100)]
            if any(len(ids) != 1 for ids in self._endings):
                raise MisrankError(
                    f"{self.file.path}: greater_than needs 00 to 99 to be single tokens, which "
                    "they are not for this model. Use another model, or give `answer` columns."
                )
            return
        if any(row.label for row in rows):
            self.notes.append(
                "The `label` column is not used, since its meaning is never guessed. Call it "
                "`answer`, or say `--answers greater_than` if it is a year's ending to exceed."
            )
        if not self._has_answers:
            lack = "right answers but no wrong ones" if has_right else "no answers"
            self.notes.append(
                f"The file has {'wrong answers but no right ones' if has_wrong else lack}, so "
                "agreement is over the whole vocabulary, and ld and pd are unavailable."
            )
        elif any(row.correct_idx or row.incorrect_idx for row in rows):
            self._check_ids()

    def encode(self, text: str) -> Ids:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def _alone(self, text: str) -> Ids:
        return tuple(self._continuing.encode(text, add_special_tokens=False).ids)

    def read(self, row: Row) -> tuple[Ids, Ids, str]:
        """P, N, and what the prompt must end in for the model to produce them next."""
        if self.reading == "greater_than":
            if not re.fullmatch(r"([0-8]?[0-9]|9[0-8])(\.0+)?", row.label.strip()):
                raise UnusableError(
                    f"greater_than needs a `label` from 0 to 98, not {quoted(row.label)}."
                )
            year, endings = int(float(row.label)), tuple(ids[0] for ids in self._endings)
            return endings[year + 1 :], endings[: year + 1], ""
        if not self._has_answers:
            return (), (), ""
        given = (row.answer, row.correct_idx), (row.wrong_answer, row.incorrect_idx)
        sides = [
            [self._next_token(row, text) for text in texts] or [(i, "") for i in self._ids(ids)]
            for texts, ids in given
        ]
        right, wrong = (tuple(dict.fromkeys(token for token, _ in side)) for side in sides)
        if not (right and wrong):
            raise UnusableError("it lacks a right or a wrong answer. Give every row both.")
        if shared := set(right) & set(wrong):
            raise UnusableError(
                "a right and a wrong answer both begin with the token "
                f"{self._shown(shared.pop())}, and only the next token is scored. Use answers "
                "that differ there."
            )
        spaces = {ending for side in sides for _, ending in side}
        if len(spaces) > 1:
            raise UnusableError(
                "the tokenizer splits the space from some of its answers and not from others. Type "
                "the prompt and answers exactly, and say `--answers as_typed`."
            )
        return right, wrong, spaces.pop()

    def finish(self) -> list[str]:
        """What the user should know about how the answers were read."""
        if self._spaced:
            text = self._spaced[0][1]
            self.notes.append(
                f"Answers without a leading space were given one: {quoted(' ' + text)} and not "
                f"{quoted(text)} "
                f"({listed(sorted({row.number for row, _ in self._spaced}), 3)}). Say "
                "`--answers as_typed` if they continue the last word."
            )
        if self._long:
            text, token = self._long[0][1:]
            rows = listed(sorted({row.number for row, *_ in self._long}), 3)
            self.notes.append(
                f"Answers of several tokens are scored by their first: {quoted(text)} by "
                f"{self._shown(token)} ({rows})."
            )
        if self._merged:
            row, text = self._merged[0]
            self.notes.append(
                f"In running text, some answers would form one token with the end of their prompt, "
                f"as {quoted(row.prompt[-12:])} and {quoted(text)} do. They are scored as "
                "a token of their own, which the model may not expect "
                f"({listed(sorted({row.number for row, _ in self._merged}), 3)})."
            )
        return self.notes

    def _next_token(self, row: Row, text: str) -> tuple[int, str]:
        """The one that follows the prompt when both are encoded together."""
        prompt, ending = row.prompt, ""
        if self.reading == "auto":
            prompt = prompt.rstrip(" ")
            typed_space = text[0] == " " or row.prompt.endswith(" ")
            text = text.strip(" ")
            if typed_space or _starts_a_word(row.prompt, text):
                if not typed_space:
                    self._spaced.append((row, text))
                text = " " + text
        start, whole = self.encode(prompt), self.encode(prompt + text)
        if whole[: len(start)] == start:
            ids = whole[len(start) :]
        else:
            ids = self._alone(text)
            self._merged.append((row, text))
        # Some tokenizers keep a space apart from a digit. It then belongs to the prompt.
        if (
            self.reading == "auto"
            and text[0] == " "
            and self.tokenizer.decode(list(ids[:1])) in " "
        ):
            ids, ending = ids[1:], " "
        if not ids:
            raise UnusableError(f"the answer {quoted(text)} has no token. Correct it.")
        if len(ids) > 1:
            self._long.append((row, text, ids[0]))
        return ids[0], ending

    def _ids(self, texts: tuple[str, ...]) -> list[int]:
        for text in texts:
            if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", text.strip()):
                raise UnusableError(f"{quoted(text)} is not a token id. Put text under `answer`.")
        return [int(float(text)) for text in texts]

    def _shown(self, token: int) -> str:
        return repr(self.tokenizer.decode([token])) if token < self.d_vocab else "nothing"

    def _check_ids(self) -> None:
        """Ids say nothing of their tokenizer, so look at what they decode to."""
        used = []
        for row in self.file.rows:
            with suppress(UnusableError):
                used += [(row, token) for token in self._ids(row.correct_idx + row.incorrect_idx)]
        if not used:
            return
        words = {token: self.tokenizer.decode([token]) for _, token in used if token < self.d_vocab}
        first = used[0][0]
        sample = ", ".join(
            f"{token} is {self._shown(token)}" for row, token in used[:4] if row is first
        )
        way_out = "Give the answers as text, under `answer` and `wrong_answer`."
        for row, token in used:
            if token >= self.d_vocab:
                raise self.file.refusal(
                    row,
                    f"the id {token} is beyond this model's {self.d_vocab:,} tokens, so the ids "
                    f"are another tokenizer's (in row {first.number}, {sample}). {way_out}",
                )
        # Real answers are in their prompts, or are all of a kind. Foreign ids mix words and pieces.
        in_prompt = sum(words[token].strip() in row.prompt for row, token in used) / len(used)
        whole_words = sum(word.startswith(" ") for word in words.values()) / len(words)
        is_foreign = in_prompt < 0.5 and len(words) >= 8 and 0.1 < whole_words < 0.9
        if self.reading == "auto" and is_foreign:
            raise self.file.refusal(
                first,
                f"the ids look like another tokenizer's: here {sample}. {way_out} If they are "
                "right, say `--answers as_typed`.",
            )
        self.notes.append(
            f"Check that the token ids are this model's: in row {first.number}, {sample}."
        )


def _starts_a_word(prompt: str, answer: str) -> bool:
    """Whether running text would have a space between the two."""
    last = prompt[-1]
    if not answer[0].isalnum() or (last.isdigit() and answer[0].isdigit()):
        return False
    is_unspaced_script = ord(last) >= 0x2E80 or ord(answer[0]) >= 0x2E80  # Chinese, Japanese
    return (last.isalnum() or last in ".,:;?!)=") and not is_unspaced_script
