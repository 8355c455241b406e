"""Prompts under one intervention, on which circuits run."""

import operator
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.graph import name_list
from misrank.engine.activations import (
    Scratch,
    Signals,
    batches,
    computed,
    constant,
    mean_activations,
    resampled,
    zero_activations,
)
from misrank.engine.execute import Executor
from misrank.engine.plan import CircuitPlan, Step, plan
from misrank.engine.transformer import network_of
from misrank.engine.wiring import Base, Setting
from misrank.models.model import Model

_CIRCUITS_AT_ONCE = 64  # which read a batch's caches together
_STATE_BYTES = 2**28  # or fewer, if their results would take more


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
        """Replace a source by its output in the intact run of each prompt's donor.

        model: what `load_model` gives.
        tokens: [prompt, position] ids.
        donors: [prompt, position] ids. If they have a different length, they are aligned.
        batch_size: the most prompts that run at once.
        """
        tokens, donors = checked_pair(model, tokens, donors)
        ahead = batches(model, len(tokens), tokens.shape[1], batch_size)
        return cls(model, tokens, resampled(model, tokens, donors, ahead), batch_size=batch_size)

    @classmethod
    def mean(
        cls, model: Model, tokens: Tensor, bank: Tensor, *, batch_size: int | None = None
    ) -> Self:
        """Replace a source by its mean output over a bank of prompts, for each position.

        model: what `load_model` gives.
        tokens: [prompt, position] ids.
        bank: [prompt, position] ids, of the same length.
        batch_size: the most prompts that run at once.
        """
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
        """Replace a source by zero.

        model: what `load_model` gives.
        tokens: [prompt, position] ids.
        batch_size: the most prompts that run at once.
        """
        tokens = checked_ids(model, "tokens", tokens)
        zeros = constant(zero_activations(model, tokens.shape[1]))
        return cls(model, tokens, zeros, batch_size=batch_size)

    def run(
        self, circuit: Circuit, positions: Iterable[int] = (-1,), restore: Iterable[str] = ()
    ) -> Tensor:
        """The circuit's logits, [prompt, len(positions), vocab].

        circuit: a `Circuit` of this model's graph.
        positions: those whose logits are wanted.
        restore: receivers, such as `m0`, whose excluded edges carry the prompt's intact signals.
        """
        return next(self.run_many([circuit], positions, restore))

    def run_many(
        self,
        circuits: Iterable[Circuit],
        positions: Iterable[int] = (-1,),
        restore: Iterable[str] = (),
    ) -> Iterator[Tensor]:
        """Each circuit's logits, in order and one at a time. Circuits share what work they can.

        circuits: any number of circuits of this model's graph.
        positions: those whose logits are wanted.
        restore: receivers, such as `m0`, whose excluded edges carry the prompt's intact signals.
        """
        graph = self._model.graph
        restored = frozenset(map(graph.receiver_index, name_list(restore)))
        if isinstance(circuits, Circuit):
            raise MisrankError("run_many takes a list of circuits. For a single one, use run.")
        return self._logits(circuits, checked_positions(positions, self._tokens.shape[1]), restored)

    def _logits(
        self, circuits: Iterable[Circuit], positions: list[int], restored: frozenset[int]
    ) -> Iterator[Tensor]:
        model, scored = self._model, sorted(set(positions))
        order = [scored.index(position) for position in positions]
        intact = self._signals[Base.INTACT].tokens
        setting = Setting(
            model.graph,
            resample=self._signals[Base.REPLACEMENT].tokens is not None,
            all_scored=len(scored) == self._tokens.shape[1],
            restored=restored,
            intact_matches_prompts=intact is not None and torch.equal(intact, self._tokens),
            post_norm=model.architecture.post_norm,
        )
        plans = (plan(setting, setting.wire(self._checked(circuit).mask)) for circuit in circuits)
        state_bytes = (
            len(self._tokens) * len(scored) * model.architecture.d_model * model.dtype.itemsize
        )
        while group := list(islice(plans, min(_CIRCUITS_AT_ONCE, 1 + _STATE_BYTES // state_bytes))):
            for state in self._states(group, scored):
                yield network_of(model).logits(state if scored == positions else state[:, order])

    def _states(self, plans: list[CircuitPlan], scored: list[int]) -> Iterator[Tensor]:
        """Each one's input to `logits`. Plans that begin with the same steps take them once."""
        ids: dict[Step, int] = {}
        keys = [
            [ids.setdefault(step, len(ids)) for step in circuit_plan.steps]
            for circuit_plan in plans
        ]
        sizes = [
            max(pool) for pool in zip(*(circuit_plan.sizes for circuit_plan in plans), strict=True)
        ]
        scratch = Scratch(self._model.weights["embed"])
        states: list[list[Tensor]] = [[] for _ in plans]
        for batch in self._batches:
            executor = Executor(
                self._model,
                self._tokens,
                self._signals,
                batch=batch,
                scored=scored,
                sizes=sizes,
                scratch=scratch,
            )
            before = None
            for index in sorted(range(len(plans)), key=keys.__getitem__):
                states[index].append(executor.run(plans[index].after(before)))
                before = plans[index]
            del executor  # before the next one takes as much
        return map(torch.cat, states)

    def _checked(self, circuit: Circuit) -> Circuit:
        if not isinstance(circuit, Circuit):
            raise MisrankError(f"Expected a Circuit, not a {type(circuit).__name__}.")
        if circuit.graph != (graph := self._model.graph):
            raise MisrankError(
                f"The circuit is for a model with {circuit.graph}, but this one has {graph}. "
                "Build it from this model's graph."
            )
        return circuit


def checked_ids(model: Model, name: str, values: object) -> Tensor:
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


def checked_positions(positions: Iterable[int], length: int) -> list[int]:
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


def checked_pair(model: Model, tokens: object, donors: object) -> tuple[Tensor, Tensor]:
    prompt_ids, donor_ids = (
        checked_ids(model, "tokens", tokens),
        checked_ids(model, "donors", donors),
    )
    shapes = f"tokens has shape {list(prompt_ids.shape)} but donors has {list(donor_ids.shape)}."
    if len(donor_ids) != len(prompt_ids):
        raise MisrankError(f"{shapes} Give each prompt one donor.")
    if donor_ids.shape != prompt_ids.shape and not model.architecture.causal:
        raise MisrankError(f"{shapes} In a bidirectional model, a donor needs its prompt's length.")
    return prompt_ids, donor_ids
