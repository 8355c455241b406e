"""Contexts that take their activations from the HDF5 caches instead of running the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.padding import unpad
from misrank.engine.activations import Activations, zero_activations
from misrank.engine.batching import length_batches
from misrank.engine.context import Context
from misrank.engine.readout import Reader, Readout
from misrank.engine.signals import Signals, constant
from misrank.models.model import Model
from misrank.runtime.job import Job
from misrank.runtime.models import open_model
from misrank.storage.activations import Cache, open_activations
from misrank.storage.prompts import read_prompts
from misrank.tasks.frozen import SCORED_SPLITS, Split

_LOGITS_AT_ONCE = 2**24  # for one circuit; the intact model's are held twice more, in float64


@dataclass
class CachedSplit:
    model: Model
    split: Split
    positions: list[int]
    cache: Cache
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
        self, intervention: str, rows: slice, lenders: np.ndarray | None = None
    ) -> list[Context]:
        """A context over a block of prompts for each draw of an intervention.

        Restored receivers get each prompt's own intact signals, or those of its entry in `lenders`.
        """
        tokens = torch.from_numpy(unpad(self.split.tokens[rows]))
        if intervention == "resample":
            draws = [self._signals(donors[rows]) for donors in self.split.donors]
        elif intervention == "mean":
            assert self.means is not None
            means = self.means.read([self.means.lengths.tolist().index(tokens.shape[1])])
            draws = [constant(means.to(self.model))]
        else:
            draws = [constant(zero_activations(self.model, tokens.shape[1]))]
        intact = self._signals((np.arange(len(self.split)) if lenders is None else lenders)[rows])
        return [Context(self.model, tokens, draw, intact, self.batch_size) for draw in draws]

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


@contextmanager
def open_splits(job: Job) -> Iterator[dict[str, CachedSplit]]:
    """The splits whose caches are among a job's inputs."""
    model, prompts = open_model(job), read_prompts(job.input("prompts"))
    with ExitStack() as stack:
        caches = {
            name: stack.enter_context(open_activations(job.input(name)))
            for name in (*SCORED_SPLITS, "mean_bank")
            if name in job.inputs
        }
        means = caches.pop("mean_bank", None)
        yield {
            name: CachedSplit(
                model, prompts.splits[name], prompts.positions, caches[name], means, job.batch_size
            )
            for name in caches
        }
