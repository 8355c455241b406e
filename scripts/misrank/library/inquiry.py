"""What the library's questions share: their arguments, their prompts and their progress."""

import inspect
import io
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

import pandas as pd
from tokenizers import Tokenizer
from tqdm import tqdm

from misrank.analysis.cells import Row
from misrank.analysis.tables import TABLES
from misrank.core.errors import MisrankError
from misrank.core.padding import PAD
from misrank.core.paths import workflow_folder
from misrank.core.scored import ScoredGraph
from misrank.core.seeding import stream
from misrank.core.seen import Seen
from misrank.discovery.record import scored
from misrank.discovery.search import run_search
from misrank.engine.likelihood import log_probabilities
from misrank.fields import described, validate
from misrank.inputs.circuit_files import is_shipped
from misrank.inputs.dealing import discovery_pool, discovery_sample
from misrank.inputs.prompts import LoadedPrompts, Reading, ask_about_spaces, read_file
from misrank.inputs.text import word_lists
from misrank.library.inputs import prompt_rows
from misrank.library.models import load_model
from misrank.models.model import Model
from misrank.models.tokens import open_tokenizer
from misrank.plan.questions import Question
from misrank.plan.task import plan_of
from misrank.report.labels import model_title
from misrank.storage.tables import read_table, write_table
from misrank.tasks.base import Materials, build_task
from misrank.tasks.frozen import FrozenPrompts, Split
from misrank.tasks.splits import Dealer

F = TypeVar("F", bound=Callable[..., object])
Q = TypeVar("Q", bound=Question)


def asks(kind: type[Question], without: str = "", **more: str) -> Callable[[F], F]:
    """Give a function the question's fields as its arguments, in its signature and its docs.

    `more` explains the arguments that are no field, and one may stand for the field `without`.
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *given, _ = signature.parameters.values()
        fields = {name: f for name, f in kind.model_fields.items() if name not in ("task", without)}
        options = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=f.default)
            for name, f in fields.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*given, *options])  # type: ignore[attr-defined]
        about = {name: described(f).in_python for name, f in fields.items()}
        about |= more | {"progress": "whether to show a progress bar"}
        lines = (
            textwrap.fill(f"{name}: {about[name]}.", 96, subsequent_indent="    ")
            for name in (parameter.name for parameter in (*given, *options))
        )
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *lines])
        return function

    return decorate


def checked_question(kind: type[Q], prompts: object, **arguments: object) -> Q:
    """Checked, and with its model loaded."""
    is_task = isinstance(prompts, str) and is_shipped(prompts)
    given = arguments | {"task" if is_task else "prompts": prompts}
    values = {key: value for key, value in given.items() if value is not None}
    question = validate(kind, values, spell=lambda key: f"The argument `{key}`", whole="The call")
    if isinstance(question.model, Model):
        return question
    return question.model_copy(update={"model": load_model(question.model, dtype=question.dtype)})


def tokenizer_of(model: Model) -> Tokenizer:
    if not model.tokenizer_json:
        raise MisrankError(
            "This model has no tokenizer to read text with. Load one that has, or use "
            "`misrank.load_model(model, tokenizer=tokenizer)`."
        )
    return open_tokenizer(model.tokenizer_json)


class AskedPrompts(NamedTuple):
    frozen: FrozenPrompts
    rows: list[Row]  # of `prompt_rows`
    places: dict[str, list[int]]  # by split: each prompt's among a file's rows, or those drawn


class Inquiry:
    """A question with its model loaded, and the prompts that the command would take."""

    def __init__(self, question: Question, seen: Iterable[Seen] = ()) -> None:
        """`seen` has what each of the caller's circuits was found on."""
        self.question, self.model = question, question.model
        prompts = None if question.task else prompt_rows(question.prompts)
        self.plan = plan_of(question, self.model.precision, frozenset().union(*seen), prompts)

    @property
    def model_title(self) -> str:
        return model_title(self.model.name)

    def texts(self, prompts: FrozenPrompts) -> dict[str, list[str]]:
        return {
            name: self.tokenizer.decode_batch(
                [row[row != PAD].tolist() for row in split.tokens], skip_special_tokens=False
            )
            for name, split in prompts.splits.items()
        }

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.model)

    @cached_property
    def dealer(self) -> Dealer | None:
        """Of a built-in task."""
        plan, drawing = self.plan, self.plan.config.prompts
        if plan.from_file:
            return None
        words = word_lists(workflow_folder(), plan.spec.word_lists)
        architecture = self.model.architecture.starting(plan.bos)
        task = build_task(
            plan.spec.builder, Materials(plan.name, architecture, self.tokenizer, words)
        )
        return Dealer(
            task=task,
            name=plan.name,
            seed=drawing.seed,
            donors=plan.donors,
            donor_draws=drawing.donor_draws,
            seen=plan.seen,
            bos=self.model.architecture.bos_token_id,
        )

    def prompts(self, reading: Reading) -> AskedPrompts:
        if not self.dealer:
            read = self.read(reading)
            return AskedPrompts(read.frozen, list(read.rows()), read.places)
        frozen = self.dealer.freeze(self.plan.split_sizes)
        place = count()
        places = {name: list(islice(place, len(split))) for name, split in frozen.splits.items()}
        return AskedPrompts(frozen, [], places)

    def read(self, reading: Reading, other: Any = None) -> LoadedPrompts:
        """The question's file, or some `other` prompts in the same way."""
        seen = None if self.question.seen is None else prompt_rows(self.question.seen)
        given = prompt_rows(self.question.prompts if other is None else other)
        shape, likelihood = self.model.architecture, partial(log_probabilities, self.model)
        spaced = ask_about_spaces(given, reading, self.tokenizer, shape, likelihood)
        return read_file(given, seen, reading, self.tokenizer, shape, spaced)

    @cached_property
    def frozen(self) -> AskedPrompts:
        """As they are dealt for searches."""
        return self.prompts(self.plan.reading)

    def search(self, method: str, seed: int, report: Callable[[float], None]) -> ScoredGraph:
        record = run_search(
            self.model,
            self.discovery_prompts(seed),
            self.frozen[0].positions,
            self.plan.search(method),
            stream(seed, self.plan.name, method),
            report=report,
        )
        return scored(record, self.model.graph, self.plan.spec.level)

    def discovery_prompts(self, seed: int) -> Split:
        frozen = self.frozen[0]
        size = self.plan.discovery.prompts
        if self.dealer:
            return self.dealer.discovery(frozen, seed, size)
        return discovery_sample(discovery_pool(frozen, self.plan.name), seed, size)

    def tables(self, rows: Mapping[str, Iterable[Row]]) -> dict[str, pd.DataFrame]:
        """Through CSV, so that they have the very columns and types of the command's."""
        tables = {}
        for name, of_table in rows.items():
            labelled = [self.plan.labels | row for row in of_table]
            write_table(text := io.StringIO(), labelled, TABLES[name].header)
            tables[name] = read_table(io.StringIO(text.getvalue()))
        return tables


class ProgressBar(tqdm):  # type: ignore[misc]
    def __init__(self, shown: bool) -> None:
        form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
        super().__init__(total=1000, bar_format=form, disable=not shown)

    def stage(self, title: str, part: int = 0, parts: int = 1) -> Callable[[float], None]:
        """Gives what to tell how much of this part is done."""
        self.set_description_str(title, refresh=False)

        def reach(share: float) -> None:
            self.n = round(1000 * (part + share) / parts)
            self.refresh()

        return reach
