"""From a row's text to tokens, and from its answers to the token ids in P and N."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple, get_args

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.core.wording import listed, quoted
from misrank.inputs.chat import ROLES, chat_text, ends_in_answer
from misrank.inputs.layouts import Answers
from misrank.inputs.prompt_file import Ids, Message, PromptFile, PromptRow, UnusableError
from misrank.models.architecture import Architecture
from misrank.models.tokens import continuing

Kind = Literal["word", "mark"]  # running text puts a space before the one, and seldom the other
KINDS: tuple[Kind, ...] = get_args(Kind)
_PADDING = re.compile(r"<\W*(pad|eos|/s|end_?of_?text)\W*>", re.IGNORECASE)


def kind_of(answer: str) -> Kind:
    return "word" if answer[0].isalnum() else "mark"


def lacks_a_space(row: PromptRow, answer: str) -> bool:
    return not (answer.startswith(" ") or row.stem != row.prompt)


def has_padding(ids: Ids, tokenizer: Tokenizer) -> bool:
    """One such token at the start may be BOS."""
    first, second, *_, last = [
        bool(_PADDING.fullmatch(tokenizer.id_to_token(token) or ""))
        for token in (*ids[:2], ids[-1], ids[-1])
    ]
    return last or (first and second)


class AnswerTokens(NamedTuple):
    ids: Ids
    space: Ids = ()  # a token for its leading space, if the tokenizer keeps that apart
    merges: bool = False  # with the end of its prompt, in running text


class Options(NamedTuple):
    """Of one row. The last two are what its prompt must end in, for the others to come next."""

    right: Ids = ()
    wrong: Ids = ()
    space: Ids = ()
    shared: Ids = ()  # with which all its answers begin


class Speller:
    """Tokenises a file's text. Unless it is taken `as_typed`, a space belongs to what follows."""

    def __init__(
        self, tokenizer: Tokenizer, architecture: Architecture, as_typed: bool, chat: bool = False
    ) -> None:
        """With `chat`, a plain prompt is a user's turn."""
        self._chat = chat
        self.tokenizer, self.architecture, self.as_typed = tokenizer, architecture, as_typed
        self._continuing = continuing(tokenizer)
        bos = architecture.bos_token_id
        self._start: Ids = () if bos is None else (bos,)

    def encode(self, text: str) -> Ids:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def alone(self, text: str) -> Ids:
        """As a piece of a longer text."""
        return tuple(self._continuing.encode(text, add_special_tokens=False).ids)

    def shown(self, token: int) -> str:
        if token >= self.architecture.d_vocab_out:
            return "nothing"
        return repr(self.tokenizer.decode([token], skip_special_tokens=False))

    def tokens(self, text: str, ids: Ids = (), space: Ids = (), is_chat: bool = False) -> Ids:
        """Of a prompt that is text or else ids, with one BOS. A chat template writes its own."""
        if not ids:
            ids = self.encode(text if self.as_typed else text.rstrip(" ") + " " * len(space))
        elif not self.as_typed and self._is_padded(ids):
            raise UnusableError("its ids are padded. Give them without padding, or give text.")
        else:
            ids += space
        return ids if is_chat or ids[:1] == self._start else self._start + ids

    def answer(self, prompt: str, text: str) -> AnswerTokens:
        """The tokens that follow the prompt when both are encoded together."""
        start, whole = self.encode(prompt), self.encode(prompt + text)
        merges = whole[: len(start)] != start
        ids = self.alone(text) if merges else whole[len(start) :]
        space: Ids = ()
        if not self.as_typed and text[0] == " " and self.tokenizer.decode(list(ids[:1])) in " ":
            space, ids = ids[:1], ids[1:]
        if not ids:
            raise UnusableError(f"the answer {quoted(text)} has no token. Correct it.")
        return AnswerTokens(ids, space, merges)

    def with_text(self, file: PromptFile) -> PromptFile:
        """Prompts that are given as ids or as messages get the text that those stand for."""

        def text(row: PromptRow, ids: Ids) -> str:
            if max(ids) >= self.architecture.d_vocab:
                raise file.refusal(
                    row,
                    f"the id {max(ids)} is beyond this model's {self.architecture.d_vocab:,} "
                    "tokens, so the ids are another tokenizer's. Give the prompts as text.",
                )
            without_bos = ids[1:] if ids[:1] == self._start else ids
            return self.tokenizer.decode(list(without_bos), skip_special_tokens=False)

        rows = []
        for row in file.rows:
            if row.prompt_ids:
                row = replace(row, prompt=text(row, row.prompt_ids))
            if row.donor_ids:
                row = replace(row, donor=text(row, row.donor_ids))
            try:
                rows.append(row if row.fault else self._through_template(row))
            except UnusableError as error:
                rows.append(replace(row, fault=str(error)))
        notes = list(file.notes)
        if example := next((row for row in rows if row.prompt_ids), None):
            notes.append(
                f"The prompts are lists of token ids. Check that they are this model's: row "
                f"{example.number} reads {quoted(example.prompt)}."
            )
        is_plain = not any(row.is_chat or self.marker_in(row.prompt) for row in rows)
        if is_plain and self.architecture.chat_template:
            notes.append(
                "The prompts are read as plain text, though the model has a chat template. Say "
                "`--chat` to make each a user's turn."
            )
        roles = {message.role for row in rows for message in row.prompt_messages}
        if unusual := sorted(roles - ROLES):
            notes.append(
                f"The role {quoted(unusual[0])} goes to the chat template as it is. Check that the "
                "model knows it."
            )
        return replace(file, rows=rows, notes=notes)

    def marker_in(self, text: str) -> str | None:
        """A special token of the chat template."""
        return next((marker for marker in self._markers if marker in text), None)

    @cached_property
    def _markers(self) -> list[str]:
        added = (token.content for token in self.tokenizer.get_added_tokens_decoder().values())
        template = self.architecture.chat_template or ""
        return [text for text in added if text.strip() and text in template]

    def _through_template(self, row: PromptRow) -> PromptRow:
        prompt, donor = row.prompt_messages, row.donor_messages
        if self._chat:
            if row.prompt_ids or row.donor_ids:
                raise UnusableError("it is a list of token ids. Give text, or leave out `chat`.")
            if not prompt and (marker := self.marker_in(row.prompt)):
                raise UnusableError(
                    f"it has {quoted(marker)}, so it has been through a chat template already. "
                    "Leave out `chat`."
                )
            prompt = prompt or (Message("user", row.prompt),)
            donor = donor or ((Message("user", row.donor),) if row.donor.strip() else ())
        if row.donor.strip() and bool(prompt) != bool(donor):
            raise UnusableError(
                "only one of its prompt and its donor is a list of messages. Give both alike."
            )
        if not prompt:
            return row
        return replace(
            row,
            prompt=chat_text(prompt, self.architecture),
            donor=chat_text(donor, self.architecture) if donor else "",
            prompt_messages=prompt,
        )

    def _is_padded(self, ids: Ids) -> bool:
        return has_padding(ids, self.tokenizer) or ids[-2:] == (0, 0) or ids[:2] == (0, 0)


class AnswerReader:
    """`spaced` has the kinds of answer that get a leading space, where they were typed without."""

    def __init__(
        self, file: PromptFile, speller: Speller, answers: Answers, spaced: Collection[Kind]
    ) -> None:
        self._file, self._speller, self._answers, self._spaced = file, speller, answers, spaced
        self._notes: list[str] = []
        self._remarked: dict[str, list[tuple[PromptRow, str, int]]] = defaultdict(list)
        if answers == "greater_than":
            self._endings = [speller.alone(f"{year:02}") for year in range(100)]
            self._check_years()
            return
        if any(row.label for row in file.rows):
            self._notes.append(
                "The `label` column is not used, since its meaning is never guessed. Say "
                "`--columns answer=label`, or `--answers greater_than` if it is a year's ending to "
                "exceed."
            )
        if file.has_answers:
            self._check_ids()
            return
        lack = "no answers"
        if any(row.answer or row.answer_id for row in file.rows):
            lack = "right answers but no wrong ones"
        elif any(row.wrong_answer or row.wrong_answer_id for row in file.rows):
            lack = "wrong answers but no right ones"
        self._notes.append(
            f"The file has {lack}, so a circuit agrees with the model when both have the same top "
            "token in the whole vocabulary. The logit difference (ld) and the probability "
            "difference (pd) are unavailable."
        )

    def read(self, row: PromptRow) -> Options:
        if self._answers == "greater_than":
            if not re.fullmatch(r"([0-8]?[0-9]|9[0-8])(\.0+)?", row.label.strip()):
                raise UnusableError(
                    f"greater_than needs a `label` from 0 to 98, not {quoted(row.label)}."
                )
            year, endings = int(float(row.label)), tuple(ids[0] for ids in self._endings)
            return Options(right=endings[year + 1 :], wrong=endings[: year + 1])
        if not self._file.has_answers:
            return Options()
        if self._answers == "auto" and ends_in_answer(row.prompt_messages, row.answer):
            raise UnusableError(
                "its last turn already ends in the answer, which would be scored a second time. "
                "End that turn before the answer, or say `--answers as_typed`."
            )
        sides = [
            [self._spelt(row, text) for text in texts] or [AnswerTokens((i,)) for i in _ids(ids)]
            for texts, ids in _sides(row)
        ]
        if not all(sides):
            raise UnusableError("it lacks a right or a wrong answer. Give every row both.")
        answers = [answer for side in sides for answer in side]
        # Each answer keeps at least one token, to be scored by.
        columns = zip(*(answer.ids[:-1] for answer in answers), strict=False)
        shared = tuple(ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, columns))
        right, wrong = (
            tuple(dict.fromkeys(answer.ids[len(shared)] for answer in side)) for side in sides
        )
        if both := set(right) & set(wrong):
            raise UnusableError(
                "a right and a wrong answer would both be scored by the token "
                f"{self._speller.shown(both.pop())}. Use answers that differ in their first "
                "token, or that all begin alike and then differ before one of them ends."
            )
        texts = [text for texts, ids in _sides(row) for text in texts or ids]
        for text, answer in zip(texts, answers, strict=True):
            if shared or len(answer.ids) > 1:
                case = row, text, answer.ids[len(shared)]
                self._remarked["shared" if shared else "longer"].append(case)
        spaces = {answer.space for answer in answers}
        if len(spaces) > 1:
            raise UnusableError(
                "the tokenizer splits the space from some of its answers and not from others. Type "
                "the prompt and answers exactly, and say `--answers as_typed`."
            )
        return Options(right, wrong, spaces.pop(), shared)

    def notes(self) -> list[str]:
        """What the user should know about how the answers were read."""
        notes = list(self._notes)
        for remark, cases in sorted(self._remarked.items()):
            row, text, token = cases[0]
            rows = listed(sorted({row.number for row, *_ in cases}), 3)
            bare = text.strip(" ")
            if remark == "given a space":
                unspaced = self._speller.answer(row.stem, bare)
                if unspaced.ids[0] == token and not unspaced.space:
                    continue  # the tokenizer ignores it, so the model was not asked
            sentences = {
                "exact": "As in MIB, the right answer is the prompt's label and the wrong one the "
                "counterfactual's, both without a space.",
                "given a space": "Answers without a leading space were given one, since the model "
                f"finds {quoted(text)} likelier than {quoted(bare)} ({rows}). Say `--answers "
                "as_typed` to keep them as they are.",
                "left without": "Answers without a leading space were left without one, since the "
                f"model finds {quoted(text)} likelier than {quoted(' ' + text)} ({rows}). Type the "
                "space if you mean one.",
                "opens a turn": f"The answer {quoted(text)} begins with a space, which a chat "
                f"model seldom puts at the start of its turn ({rows}). Remove it, unless you mean "
                "it.",
                "longer": "Answers of several tokens are scored by their first token, such as "
                f"{quoted(bare)} by {self._speller.shown(token)} ({rows}).",
                "shared": "Where a row's answers all begin alike, those tokens were added to its "
                f"prompt and its donor, so that {quoted(bare)} is scored by "
                f"{self._speller.shown(token)} ({rows}).",
                "merged": "In running text, some answers would form one token with the end of "
                f"their prompt, as {quoted(row.prompt[-12:])} and {quoted(text)} do. They are "
                f"scored as a token of their own, which the model may not expect ({rows}).",
            }
            notes.append(sentences[remark])
        return notes

    def _spelt(self, row: PromptRow, text: str) -> AnswerTokens:
        if row.is_exact:  # MIB encodes a label by itself
            token = self._speller.encode(text)[0]
            self._remarked["exact"].append((row, text, token))
            return AnswerTokens((token,))
        prompt, remarks = row.prompt, []
        if self._answers == "auto":
            has_space = not lacks_a_space(row, text)
            if not has_space:
                has_space = kind_of(text) in self._spaced
                remarks.append("given a space" if has_space else "left without")
            prompt, text = row.stem, (" " if has_space else "") + text.strip(" ")
        answer = self._speller.answer(prompt, text)
        if answer.merges:
            remarks.append("merged")
        if row.is_chat and prompt.endswith("\n") and text.startswith(" "):
            remarks.append("opens a turn")
        for remark in remarks:
            self._remarked[remark].append((row, text, answer.ids[0]))
        return answer

    def _check_years(self) -> None:
        if any(len(ids) != 1 for ids in self._endings):
            raise MisrankError(
                f"{self._file.path}: greater_than needs 00 to 99 to be single tokens, which they "
                "are not for this model. Use another model, or give `answer` columns."
            )
        if "label" not in self._file.keys:
            raise MisrankError(
                f"{self._file.path} has no `label`, from which greater_than takes the year to "
                "exceed. Name its column, as in `--columns label=KEY`."
            )

    def _check_ids(self) -> None:
        """Ids say nothing of their tokenizer, so look at what they decode to."""
        used, speller = [], self._speller
        for row in self._file.rows:
            with suppress(UnusableError):
                used += [(row, i) for texts, ids in _sides(row) if not texts for i in _ids(ids)]
        if not used:
            return
        prompts = (re.fullmatch(r"\d+([ ,]+\d+){2,}", row.prompt.strip()) for row, _ in used)
        if self._answers == "auto" and all(prompts):
            raise self._file.refusal(
                used[0][0],
                "its answers are token ids, and its prompt may be too. Put such a prompt in square "
                "brackets, or say `--answers as_typed` if it is text.",
            )
        first, d_vocab = used[0][0], speller.architecture.d_vocab_out
        sample = ", ".join(
            f"{token} is {speller.shown(token)}" for row, token in used[:4] if row is first
        )
        way_out = "Give the answers as text, under `answer` and `wrong_answer`."
        for row, token in used:
            if token >= d_vocab:
                raise self._file.refusal(
                    row,
                    f"the id {token} is beyond this model's {d_vocab:,} tokens, so the ids are "
                    f"another tokenizer's (in row {first.number}, {sample}). {way_out}",
                )
        # Real answers are in their prompts, or are all of a kind. Foreign ids mix words and pieces.
        words = {token: speller.tokenizer.decode([token]) for _, token in used}
        in_prompt = sum(words[token].strip() in row.prompt for row, token in used) / len(used)
        whole_words = sum(word.startswith(" ") for word in words.values()) / len(words)
        is_foreign = in_prompt < 0.5 and len(words) >= 8 and 0.1 < whole_words < 0.9
        if self._answers == "auto" and is_foreign:
            raise self._file.refusal(
                first,
                f"the ids look like another tokenizer's: here {sample}. {way_out} If they are "
                "right, say `--answers as_typed`.",
            )
        self._notes.append(
            f"Check that the token ids are this model's: in row {first.number}, {sample}."
        )


def _sides(row: PromptRow) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """The right answers as text and as ids, and then the wrong ones."""
    return [(row.answer, row.answer_id), (row.wrong_answer, row.wrong_answer_id)]


def _ids(texts: tuple[str, ...]) -> list[int]:
    for text in texts:
        if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", text.strip()):
            raise UnusableError(f"{quoted(text)} is not a token id. Put text under `answer`.")
    return [int(float(text)) for text in texts]
