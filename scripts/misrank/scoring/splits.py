"""Run circuits on a split of prompts, under each intervention."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import assert_never

import numpy as np
import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.interventions import INTERVENTIONS, Intervention
from misrank.core.padding import lengths, unpad
from misrank.engine.activations import Activations, Signals, constant, zero_activations
from misrank.engine.batching import length_batches
from misrank.engine.context import Context
from misrank.engine.donors import AlignedDonors
from misrank.engine.readout import Reader, Readout
from misrank.models.model import Model
from misrank.scoring.caches import Cache, CacheSubset, OnDemandCache
from misrank.scoring.shard import CALLERS, INTACT, Shard
from misrank.tasks.frozen import Split

_LOGITS_AT_ONCE = 2**24  # for one circuit; the intact model's are held twice more, in float64

# From a circuit's logits, the intact ones and the rows of a split, to [prompt, position or 1].
OnLogits = Callable[[Tensor, Tensor, slice], Tensor]


@dataclass
class CachedSplit:
    model: Model
    split: Split
    positions: list[int]
    cache: Cache | OnDemandCache | CacheSubset
    means: Cache | None
    batch_size: int | None
    callers_metrics: Mapping[str, OnLogits] = field(default_factory=dict)

    def __post_init__(self) -> None:
        size = max(
            1, _LOGITS_AT_ONCE // (len(self.positions) * self.model.architecture.d_vocab_out)
        )
        # Prompts of one length, whose logits are held at once.
        self.blocks = [rows for rows, _ in length_batches(self.model, self.split.tokens, size)]
        self._keeps_every_block = len(self.split) <= size
        self._kept: dict[tuple[int, int], tuple[Tensor, Reader]] = {}

    def contexts(
        self, intervention: Intervention, rows: slice, signals_from: np.ndarray | None = None
    ) -> list[Context]:
        """A context over a block of prompts for each draw of an intervention.

        Restored receivers get each prompt's own intact signals, or those of the prompt that
        `signals_from` names for it.
        """
        tokens = torch.from_numpy(unpad(self.split.tokens[rows]))
        draws = self._replacements(intervention, rows, tokens.shape[1])
        if signals_from is None:
            signals_from = np.arange(len(self.split))
        intact = self._signals(signals_from[rows])
        return [Context(self.model, tokens, draw, intact, self.batch_size) for draw in draws]

    def part(self, rows: np.ndarray) -> "CachedSplit":
        """Some of the prompts, each with its first donor."""
        sequences = np.concatenate([rows, self.split.donors[0, rows]])
        return replace(
            self, split=self.split.part(rows, 0), cache=CacheSubset(self.cache, sequences)
        )

    def _replacements(self, intervention: Intervention, rows: slice, length: int) -> list[Signals]:
        """What takes the place of a source's output, in each draw."""
        match intervention:
            case "resample":
                return [self._donor_signals(rows, donors[rows]) for donors in self.split.donors]
            case "mean":
                assert self.means is not None
                means = self.means.read([self.means.lengths.index(length)])
                return [constant(means.to(self.model))]
            case "zero":
                return [constant(zero_activations(self.model, length))]
        assert_never(intervention)

    def intact_logits(self, rows: slice) -> Tensor:
        return self._intact(rows)[0]

    def read_out(self, rows: slice, logits: Tensor, what: str) -> Readout:
        readout = self._intact(rows)[1](logits)
        if not readout.kl.isfinite().all():  # any logit that is not finite spoils the KL
            raise MisrankError(
                f"{what} has logits that are not finite. Check the model's weights, or set its "
                "suite's `dtype` to float64."
            )
        return readout

    def _intact(self, rows: slice) -> tuple[Tensor, Reader]:
        if (key := (rows.start, rows.stop)) not in self._kept:
            if not self._keeps_every_block:
                self._kept.clear()
            self._kept[key] = self._run_intact(*key)
        return self._kept[key]

    def _run_intact(self, start: int, stop: int) -> tuple[Tensor, Reader]:
        graph = self.model.graph
        (context,) = self.contexts("zero", slice(start, stop))
        logits = context.run(Circuit.from_nodes(graph, graph.sources), self.positions)
        return logits, Reader(logits, torch.from_numpy(self.split.options[start:stop]))

    def _signals(self, sequences: np.ndarray) -> Signals:
        def read(start: int, stop: int) -> Activations:
            return self.cache.read(sequences[start:stop].tolist()).to(self.model)

        return Signals(read, torch.from_numpy(unpad(self.split.sequences[sequences])))

    def _donor_signals(self, rows: slice, donors: np.ndarray) -> Signals:
        tokens, padded = unpad(self.split.tokens[rows]), self.split.sequences[donors]
        if ((length_of := lengths(padded)) == tokens.shape[1]).all():
            return self._signals(donors)
        aligned = AlignedDonors.of(torch.from_numpy(tokens), torch.from_numpy(padded))

        def read(start: int, stop: int) -> Activations:
            by_prompt: dict[int, tuple[Tensor, ...]] = {}
            for length in np.unique(length_of[start:stop]):  # a cache reads one length at a time
                some = start + np.flatnonzero(length_of[start:stop] == length)
                run = self.cache.read(donors[some].tolist()).at(aligned[some].places)
                by_prompt |= zip(some.tolist(), zip(*run, strict=True), strict=True)
            in_order = (by_prompt[prompt] for prompt in range(start, stop))
            return Activations(*map(torch.stack, zip(*in_order, strict=True))).to(self.model)

        return Signals(read, aligned.keys)


def run_circuits(
    circuits: Sequence[Circuit],
    splits: Mapping[str, CachedSplit],
    shard: Shard,
    interventions: Sequence[Intervention] = INTERVENTIONS,
    full_logits: bool = False,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    def kept(cached: CachedSplit, rows: slice, logits: Tensor, what: str) -> dict[str, np.ndarray]:
        tensors = cached.read_out(rows, logits, what)._asdict()
        for name, metric in cached.callers_metrics.items():
            tensors[CALLERS + name] = metric(logits, cached.intact_logits(rows), rows)
        if full_logits:
            tensors["logits"] = logits
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    done = 0
    total = sum(
        len(cached.split) * (len(cached.split.donors) if intervention == "resample" else 1)
        for cached in splits.values()
        for intervention in interventions
    )
    for name, cached, rows in ((n, c, rows) for n, c in splits.items() for rows in c.blocks):
        intact = kept(cached, rows, cached.intact_logits(rows), "The intact model")
        shard.write(f"{name}/{INTACT}", (1, 1, len(cached.split)), (0, 0, rows), intact)
        for intervention in interventions:
            contexts = cached.contexts(intervention, rows)
            shape = (len(circuits), len(contexts), len(cached.split))
            for draw, context in enumerate(contexts):
                for index, logits in enumerate(context.run_many(circuits, cached.positions)):
                    what = f"Under {intervention}, {circuits[index].identity}"
                    arrays = kept(cached, rows, logits, what)
                    shard.write(f"{name}/{intervention}", shape, (index, draw, rows), arrays)
                # Circuits finish in bursts, so counting them singly would skew the estimate.
                done += rows.stop - rows.start
                report(done / total)
