"""Contexts that take their activations from the HDF5 caches instead of running the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from misrank.engine.activations import Activations, zero_activations
from misrank.engine.context import Context
from misrank.engine.signals import Signals, constant
from misrank.models.model import Model
from misrank.tasks.frozen import Split


@dataclass(frozen=True)
class CachedSplit:
    model: Model
    split: Split
    read: Callable[[Sequence[int]], Activations]
    means: Activations
    batch_size: int | None

    def signals(self, sequences: np.ndarray) -> Signals:
        def read(start: int, stop: int) -> Activations:
            return self.read(sequences[start:stop].tolist()).to(self.model)

        return Signals(read, torch.from_numpy(self.split.sequences[sequences]))

    def contexts(self, intervention: str, prompts: slice) -> list[Context]:
        """A context over these prompts for each draw of an intervention."""
        tokens = torch.from_numpy(self.split.tokens[prompts])
        if intervention == "resample":
            draws = [self.signals(donors[prompts]) for donors in self.split.donors]
        elif intervention == "mean":
            draws = [constant(self.means.to(self.model))]
        else:
            draws = [constant(zero_activations(self.model, tokens.shape[1]))]
        intact = self.signals(np.arange(len(self.split))[prompts])
        return [Context(self.model, tokens, draw, intact, self.batch_size) for draw in draws]
