"""Scores of edges or nodes by attribution, for the task's loss or the caller's own."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.core.levels import level_named
from misrank.core.padding import lengths, pad
from misrank.core.scored import ScoredGraph
from misrank.core.seen import fingerprints
from misrank.discovery import eap as plain
from misrank.discovery import eap_ig as integrated
from misrank.discovery.objectives import objective
from misrank.discovery.problem import Loss, Problem, Search
from misrank.engine.context import checked_pair, checked_positions
from misrank.inputs.answers import Speller, has_padding
from misrank.inputs.prompt_file import read_prompt_file
from misrank.library.inquiry import Inquiry, checked_question, tokenizer_of
from misrank.library.series import as_series
from misrank.models.model import Model
from misrank.plan.questions import Attribute
from misrank.tasks.frozen import Split

F = TypeVar("F", bound=Callable[..., object])
_OPTIONS = ("chat", "bos", "answers", "columns")
_ARGUMENTS = """
model: what `load_model` gives.
tokens: the prompts, of any lengths: a prompt file, a DataFrame with its columns, a built-in task's
    name, or a list of texts or of conversations. Or a [prompt, position] tensor of ids,
    without padding.
donors: one for each prompt, if those are a list or a tensor. Other lengths are aligned.
loss: `loss(logits, rows)` gets one batch's [prompt, len(positions), vocab] logits, and its prompts'
    places among those given. It returns a value for each prompt. If the prompts have answers, it
    can be left out, and is then the negated logit difference.
positions: those whose logits the loss gets. The default is the last.
level: "edge", or "head" or "node" for the sum over each one's outgoing edges.
batch_size: the most prompts that run at once.
options: `chat`, `bos`, `answers` and `columns`, as `help(misrank.compare)` explains them.

It gives a pandas Series by name. A positive score means that the donor's signal raises the loss.
"""


def _explained(function: F) -> F:
    function.__doc__ = inspect.cleandoc(function.__doc__ or "") + "\n" + _ARGUMENTS
    return function


@_explained
def eap(
    model: Model,
    tokens: Any,
    donors: Any = None,
    loss: Loss | None = None,
    positions: Iterable[int] | None = None,
    *,
    level: str = "edge",
    batch_size: int | None = None,
    **options: Any,
) -> "pd.Series[float]":
    """For each edge, the first-order change in the mean loss when it takes the donor's signal."""
    given = _read(model, tokens, donors, options)
    return _scores(plain.search, model, given, loss, positions, level, batch_size)


@_explained
def eap_ig(
    model: Model,
    tokens: Any,
    donors: Any = None,
    loss: Loss | None = None,
    positions: Iterable[int] | None = None,
    steps: int = 30,
    *,
    level: str = "edge",
    batch_size: int | None = None,
    **options: Any,
) -> "pd.Series[float]":
    """For each edge, how the mean loss changes with the donor's signal, by integrated gradients.

    steps: over how many runs, from the donor's embedding to the prompt's, the gradient is averaged.
    """
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise MisrankError(f"steps must be a positive integer, not {steps!r}.")
    given = _read(model, tokens, donors, options)
    search = partial(integrated.search, steps=steps)
    return _scores(search, model, given, loss, positions, level, batch_size)


class _Prompts(NamedTuple):
    tokens: np.ndarray  # [prompt, position], sorted by length and padded
    donors: np.ndarray
    places: Sequence[int]  # among those that the caller gave
    positions: Sequence[int] = (-1,)
    task_loss: Callable[[list[int]], Loss] | None = None  # given the positions


def _read(model: Model, prompts: Any, donors: Any, options: dict[str, Any]) -> _Prompts:
    if not isinstance(model, Model):
        raise MisrankError(f"Expected a model from `load_model`, not a {type(model).__name__}.")
    if unknown := sorted(options.keys() - _OPTIONS):
        raise MisrankError(
            f"There is no argument `{unknown[0]}`. The options are {', '.join(_OPTIONS)}."
        )
    if isinstance(prompts, str | PathLike | pd.DataFrame):
        if donors is not None:
            raise MisrankError(
                "A table of prompts has its own `donor` column, and a string is a file's name. "
                "Give `loss` by name, or put texts in a list."
            )
        return _from_table(Inquiry(checked_question(Attribute, prompts, model=model, **options)))
    if donors is None:
        raise MisrankError("Give `donors`, with one for each prompt.")
    if isinstance(prompts, list | tuple | pd.Series):
        return _from_lists(model, list(prompts), list(donors), options)
    _refuse_for_ids(options)
    tokens, donor_ids = checked_pair(model, prompts, donors)
    _refuse_padding(model, tokens.tolist())
    return _Prompts(tokens.numpy(), donor_ids.numpy(), range(len(tokens)))


def _from_lists(
    model: Model, prompts: list[Any], donors: list[Any], options: dict[str, Any]
) -> _Prompts:
    """Every prompt counts, as it is typed. Ids get no BOS."""
    if not prompts or len(prompts) != len(donors):
        raise MisrankError(
            f"There are {len(prompts):,} prompts and {len(donors):,} donors. Give each prompt one."
        )
    pairs = list(zip(prompts, donors, strict=True))
    first = prompts[0]
    if isinstance(first, str) or (isinstance(first, list) and first and type(first[0]) is dict):
        frame = pd.DataFrame(pairs, columns=["prompt", "donor"])
        question = checked_question(Attribute, frame, model=model, **options)
        shape = model.architecture.starting(question.bos)
        speller = Speller(tokenizer_of(model), shape, as_typed=True, chat=question.chat)
        file, pairs = speller.with_text(read_prompt_file(frame, {})), []
        for row in file.rows:
            if row.fault or not row.donor:
                raise MisrankError(f"Prompt {row.number}: {row.fault or 'it has no donor.'}")
            pairs.append(
                (
                    speller.tokens(row.prompt, row.prompt_ids, is_chat=row.is_chat),
                    speller.tokens(row.donor, row.donor_ids, is_chat=row.is_chat),
                )
            )
    else:
        _refuse_for_ids(options)
    checked = [checked_pair(model, *(_as_batch(ids) for ids in pair)) for pair in pairs]
    _refuse_padding(model, [ids[0].tolist() for ids, _ in checked])
    tokens, donor_ids = (pad([pair[side][0].tolist() for pair in checked]) for side in (0, 1))
    order = lengths(tokens).argsort(kind="stable")
    return _Prompts(tokens[order], donor_ids[order], order.tolist())


def _refuse_for_ids(options: dict[str, Any]) -> None:
    if options:
        raise MisrankError(f"The argument `{next(iter(options))}` does not go with token ids.")


def _refuse_padding(model: Model, rows: list[list[int]]) -> None:
    """Rows of one length, of which only some begin or end in a filler."""
    if model.tokenizer_json and len(set(map(len, rows))) == 1:
        tokenizer = tokenizer_of(model)
        if len({has_padding(tuple(row), tokenizer) for row in rows}) > 1:
            raise MisrankError(
                "Some of the ids are padded, and the padding would be read as part of their "
                "prompts. Give the texts, or lists of ids without padding."
            )


def _as_batch(ids: Any) -> list[Any]:
    return [ids.tolist() if hasattr(ids, "tolist") else ids]


def _from_table(inquiry: Inquiry) -> _Prompts:
    split: Split
    places: Sequence[int]
    if inquiry.dealer:
        split = inquiry.discovery_prompts(inquiry.plan.discovery.seeds[0])
        places, positions = range(len(split)), inquiry.frozen[0].positions
    else:
        read = inquiry.read(inquiry.plan.reading._replace(purpose="search"))
        split, positions = read.frozen.splits["discovery"], read.frozen.positions
        places = read.places["discovery"]
        for note in read.frozen.notes:
            warnings.warn(note, stacklevel=4)
    given = _Prompts(split.tokens, split.sequences[split.donors[0]], places, positions)
    if not split.options.size:
        return given
    name = inquiry.plan.spec.attribution_objective
    return given._replace(task_loss=partial(objective, name, inquiry.model, split))


def _at_places(loss: Loss, places: Tensor, logits: Tensor, rows: Tensor) -> Tensor:
    return loss(logits, places[rows])


def _scores(
    search: Search,
    model: Model,
    given: _Prompts,
    loss: Loss | None,
    positions: Iterable[int] | None,
    level: str,
    batch_size: int | None,
) -> "pd.Series[float]":
    places, scored = torch.tensor(given.places), list(given.positions)
    if loss is None:
        if given.task_loss is None or positions is not None:
            raise MisrankError(
                "Give a `loss`. It can be left out only for prompts with right and wrong answers, "
                "and without `positions`."
            )
        by_row = given.task_loss(scored)
    else:
        if positions is not None:
            scored = list(positions) if isinstance(positions, Iterable) else positions
        checked_positions(scored, int(lengths(given.tokens).min()))
        by_row = partial(_at_places, loss, places)

    problem = Problem(
        model=model,
        tokens=torch.from_numpy(given.tokens),
        donors=torch.from_numpy(given.donors),
        positions=list(map(int, scored)),
        loss=by_row,
        level=level_named(level),
        batch_size=batch_size,
    )
    record = search(problem, np.random.default_rng(0))
    used = [*given.tokens.tolist(), *given.donors.tolist()]
    seen = fingerprints(used, model.architecture.bos_token_id)
    return as_series(ScoredGraph(model.graph, problem.level, record.values, seen=seen))
