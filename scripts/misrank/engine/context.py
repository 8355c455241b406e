"""Prompts under one intervention, on which circuits run."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from misrank.circuit import Circuit
from misrank.engine.activations import Activations, batches, mean_activations, zero_activations
from misrank.engine.execute import Executor
from misrank.engine.layers import network_of
from misrank.engine.plan import Base, Plan
from misrank.engine.rows import spans
from misrank.engine.signals import Signals, computed, constant
from misrank.errors import MisrankError
from misrank.graph import Mask, name_list
from misrank.models.model import Model

_CIRCUITS_AT_ONCE = 32


class Context:
    """Build one with `resample`, `mean` or `zero`.

    Tokens are [prompt, position] ids, without padding. `batch_size` is the most prompts that run
    at once; by default it is chosen from the size of the model.
    """

    def __init__(
        self,
        model: Model,
        tokens: Tensor,
        replacement: Signals,
        intact: Signals | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._model = model
        self._tokens = tokens
        self._signals = {
            Base.REPLACEMENT: replacement,
            Base.INTACT: intact or computed(model, tokens),
        }
        self._batches = batches(model, len(tokens), tokens.shape[1], batch_size)

    @classmethod
    def resample(
        cls, model: Model, tokens: Tensor, donors: Tensor, *, batch_size: int | None = None
    ) -> Self:
        """Replace a source by its output in the intact run of each prompt's donor."""
        tokens, donors = _ids(model, "tokens", tokens), _ids(model, "donors", donors)
        if donors.shape != tokens.shape:
            raise MisrankError(
                f"tokens has shape {list(tokens.shape)} but donors has {list(donors.shape)}. "
                "Give each prompt one donor of its own length."
            )
        ahead = batches(model, len(donors), donors.shape[1], batch_size)
        return cls(model, tokens, computed(model, donors, ahead), batch_size=batch_size)

    @classmethod
    def mean(
        cls, model: Model, tokens: Tensor, bank: Tensor, *, batch_size: int | None = None
    ) -> Self:
        """Replace a source by its mean output over a bank of prompts, for each position."""
        tokens, bank = _ids(model, "tokens", tokens), _ids(model, "bank", bank)
        if bank.shape[1] != tokens.shape[1]:
            raise MisrankError(
                f"The prompts have {tokens.shape[1]} tokens but the bank's have {bank.shape[1]}. "
                "Means are taken for each position, so give a bank of the prompts' length."
            )
        means = constant(mean_activations(model, bank, batch_size))
        return cls(model, tokens, means, batch_size=batch_size)

    @classmethod
    def zero(cls, model: Model, tokens: Tensor, *, batch_size: int | None = None) -> Self:
        """Replace a source by zero."""
        tokens = _ids(model, "tokens", tokens)
        zeros = constant(zero_activations(model, tokens.shape[1]))
        return cls(model, tokens, zeros, batch_size=batch_size)

    def run(
        self, circuit: Circuit, positions: Iterable[int] = (-1,), restore: Iterable[str] = ()
    ) -> Tensor:
        """The circuit's logits, [prompt, len(positions), vocab].

        At each receiver in `restore`, excluded edges carry the prompt's own intact signals.
        """
        return next(self.run_many([circuit], positions, restore))

    def run_many(
        self,
        circuits: Iterable[Circuit],
        positions: Iterable[int] = (-1,),
        restore: Iterable[str] = (),
    ) -> Iterator[Tensor]:
        """Each circuit's logits, in order and one at a time. Circuits share what work they can."""
        graph = self._model.graph
        restored = np.zeros(len(graph.receivers), dtype=bool)
        restored[[graph.receiver_index(name) for name in name_list(restore)]] = True
        if isinstance(circuits, Circuit):
            raise MisrankError("run_many takes a list of circuits. For a single one, use run.")
        return self._logits(circuits, _positions(positions, self._tokens.shape[1]), restored)

    def _logits(
        self, circuits: Iterable[Circuit], positions: list[int], restored: Mask
    ) -> Iterator[Tensor]:
        scored = sorted(set(positions))
        order = [scored.index(position) for position in positions]
        for plan in self._plans(circuits, restored, len(scored) == self._tokens.shape[1]):
            parts = [self._execute(plan, batch, scored) for batch in self._batches]
            for state in torch.cat(parts, dim=1):
                yield network_of(self._model).logits(state[:, order])

    def _plans(
        self, circuits: Iterable[Circuit], restored: Mask, all_scored: bool
    ) -> Iterator[Plan]:
        graph = self._model.graph
        resample = self._signals[Base.REPLACEMENT].tokens is not None
        plan = None
        for circuit in circuits:
            if not isinstance(circuit, Circuit):
                raise MisrankError(f"Expected a Circuit, not a {type(circuit).__name__}.")
            if circuit.graph != graph:
                raise MisrankError(
                    f"The circuit is for a model with {circuit.graph}, but this one has {graph}. "
                    "Build it from this model's graph."
                )
            plan = plan or Plan(graph, restored, resample, all_scored)
            plan.add(circuit.mask)
            # What circuits share stays in memory, so a plan can't grow for ever.
            if len(plan.results) == _CIRCUITS_AT_ONCE or len(plan.shared) > 3 * len(graph.sources):
                yield plan
                plan = None
        if plan:
            yield plan

    def _execute(self, plan: Plan, batch: slice, scored: Sequence[int]) -> Tensor:
        model = self._model

        @cache
        def read(base: Base) -> Activations:
            return self._signals[base].read(batch.start, batch.stop)

        behind = [self._tokens, *(signals.tokens for signals in self._signals.values())]
        tokens = [ids[batch] for ids in behind if ids is not None]
        rows = spans(tokens, scored, model.architecture.causal, model.device)
        return Executor(model, self._tokens[batch], rows, read).run(plan)


def _ids(model: Model, name: str, values: object) -> Tensor:
    """A checked copy on the CPU, which the caller's later edits can't reach."""
    a = model.architecture
    expected = f"{name} must be a [prompt, position] tensor of token ids"
    try:
        ids = torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise MisrankError(f"{expected}, with all prompts of one length.") from error
    if ids.ndim != 2 or ids.numel() == 0:
        raise MisrankError(f"{expected}, not one of shape {list(ids.shape)}.")
    if ids.is_floating_point() or ids.dtype == torch.bool:
        raise MisrankError(f"{expected}, which are integers, not {ids.dtype}.")
    ids = ids.to("cpu", torch.int64, copy=True)
    if ids.shape[1] > a.n_ctx:
        raise MisrankError(
            f"{name} has {ids.shape[1]} positions; the model takes at most {a.n_ctx}."
        )
    if len(outside := ids[(ids < 0) | (ids >= a.d_vocab)]):
        raise MisrankError(
            f"{name} holds the id {int(outside[0])}, but the model's ids run from 0 to "
            f"{a.d_vocab - 1}. Use this model's tokenizer."
        )
    return ids


def _positions(positions: Iterable[int], length: int) -> list[int]:
    try:
        indices = [operator.index(position) for position in positions]
    except TypeError:
        indices = []
    if not indices or not all(-length <= index < length for index in indices):
        raise MisrankError(
            f"positions must be a list of integers from {-length} to {length - 1}, such as [-1], "
            f"not {positions!r}."
        )
    return [index % length for index in indices]
