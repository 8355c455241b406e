"""Prompts under one intervention, on which circuits run."""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.graph import Mask, name_list
from misrank.engine.activations import batches, mean_activations, zero_activations
from misrank.engine.arguments import checked_ids, checked_pair, checked_positions
from misrank.engine.execute import Executor
from misrank.engine.layers import network_of
from misrank.engine.plan import Base, Plan
from misrank.engine.signals import Signals, computed, constant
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
        tokens, donors = checked_pair(model, tokens, donors)
        ahead = batches(model, len(donors), donors.shape[1], batch_size)
        return cls(model, tokens, computed(model, donors, ahead), batch_size=batch_size)

    @classmethod
    def mean(
        cls, model: Model, tokens: Tensor, bank: Tensor, *, batch_size: int | None = None
    ) -> Self:
        """Replace a source by its mean output over a bank of prompts, for each position."""
        tokens, bank = checked_ids(model, "tokens", tokens), checked_ids(model, "bank", bank)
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
        tokens = checked_ids(model, "tokens", tokens)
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
        return self._logits(circuits, checked_positions(positions, self._tokens.shape[1]), restored)

    def _logits(
        self, circuits: Iterable[Circuit], positions: list[int], restored: Mask
    ) -> Iterator[Tensor]:
        scored = sorted(set(positions))
        order = [scored.index(position) for position in positions]
        for plan in self._plans(circuits, restored, len(scored) == self._tokens.shape[1]):
            parts = [
                Executor(self._model, self._tokens, self._signals, batch, scored).run(plan, {})
                for batch in self._batches
            ]
            for state in torch.cat(parts, dim=1):
                yield network_of(self._model).logits(state[:, order])

    def _plans(
        self, circuits: Iterable[Circuit], restored: Mask, all_scored: bool
    ) -> Iterator[Plan]:
        graph = self._model.graph
        resample = self._signals[Base.REPLACEMENT].tokens is not None
        intact = self._signals[Base.INTACT].tokens
        own_signals = intact is not None and torch.equal(intact, self._tokens)
        plan = None
        for circuit in circuits:
            if not isinstance(circuit, Circuit):
                raise MisrankError(f"Expected a Circuit, not a {type(circuit).__name__}.")
            if circuit.graph != graph:
                raise MisrankError(
                    f"The circuit is for a model with {circuit.graph}, but this one has {graph}. "
                    "Build it from this model's graph."
                )
            plan = plan or Plan(graph, restored, resample, all_scored, own_signals)
            plan.add(circuit.mask)
            # What circuits share stays in memory, so a plan can't grow for ever.
            if len(plan.results) == _CIRCUITS_AT_ONCE or len(plan.shared) > 3 * len(graph.sources):
                yield plan
                plan = None
        if plan:
            yield plan
