"""Contexts that take their activations from caches instead of running the model."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import assert_never

import numpy as np
import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.interventions import Intervention
from misrank.core.padding import unpad
from misrank.engine.activations import Activations, zero_activations
from misrank.engine.batching import length_batches
from misrank.engine.context import Context
from misrank.engine.readout import Reader, Readout
from misrank.engine.signals import Signals, constant
from misrank.models.model import Model
from misrank.scoring.caches import Cache, Computed, Some
from misrank.tasks.frozen import Split

_LOGITS_AT_ONCE = 2**24  # for one circuit; the intact model's are held twice more, in float64


@dataclass
class CachedSplit:
    model: Model
    split: Split
    positions: list[int]
    cache: Cache | Computed | Some
    means: Cache | None
    batch_size: int | None

    def __post_init__(self) -> None:
        size = max(
            1, _LOGITS_AT_ONCE // (len(self.positions) * self.model.architecture.d_vocab_out)
        )
        # Prompts of one length, whose logits are held at once.
        self.blocks = [rows for rows, _ in length_batches(self.model, self.split.tokens, size)]
        self._intact = lru_cache(maxsize=1)(self._run_intact)

    def contexts(
        self, intervention: Intervention, rows: slice, lenders: np.ndarray | None = None
    ) -> list[Context]:
        """A context over a block of prompts for each draw of an intervention.

        Restored receivers get each prompt's own intact signals, or those of its entry in `lenders`.
        """
        tokens = torch.from_numpy(unpad(self.split.tokens[rows]))
        draws = self._replacements(intervention, rows, tokens.shape[1])
        intact = self._signals((np.arange(len(self.split)) if lenders is None else lenders)[rows])
        return [Context(self.model, tokens, draw, intact, self.batch_size) for draw in draws]

    def part(self, rows: np.ndarray) -> "CachedSplit":
        """Some of the prompts, each with its first donor."""
        sequences = np.concatenate([rows, self.split.donors[0, rows]])
        return replace(self, split=self.split.part(rows, 0), cache=Some(self.cache, sequences))

    def _replacements(self, intervention: Intervention, rows: slice, length: int) -> list[Signals]:
        """What takes the place of a source's output, in each draw."""
        match intervention:
            case "resample":
                return [self._signals(donors[rows]) for donors in self.split.donors]
            case "mean":
                assert self.means is not None
                means = self.means.read([self.means.lengths.index(length)])
                return [constant(means.to(self.model))]
            case "zero":
                return [constant(zero_activations(self.model, length))]
        assert_never(intervention)

    def intact_logits(self, rows: slice) -> Tensor:
        return self._intact(rows.start, rows.stop)[0]

    def read_out(self, rows: slice, logits: Tensor, what: str) -> Readout:
        readout = self._intact(rows.start, rows.stop)[1](logits)
        if not readout.kl.isfinite().all():  # any logit that is not finite spoils the KL
            raise MisrankError(
                f"{what} has logits that are not finite. Check the model's weights, or set its "
                "suite's `dtype` to float64."
            )
        return readout

    def _run_intact(self, start: int, stop: int) -> tuple[Tensor, Reader]:
        graph, (context,) = self.model.graph, self.contexts("zero", slice(start, stop))
        logits = context.run(Circuit.from_nodes(graph, graph.sources), self.positions)
        return logits, Reader(logits, torch.from_numpy(self.split.options[start:stop]))

    def _signals(self, sequences: np.ndarray) -> Signals:
        def read(start: int, stop: int) -> Activations:
            return self.cache.read(sequences[start:stop].tolist()).to(self.model)

        return Signals(read, torch.from_numpy(unpad(self.split.sequences[sequences])))
