"""Try one small change to a circuit after another, computing only what lies downstream of it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from torch import Tensor

from misrank.core.graph import Mask
from misrank.engine.batching import Batch
from misrank.engine.execute import Executor, Rows
from misrank.engine.layers import network_of
from misrank.engine.plan import Base, Delta, Plan, Project
from misrank.engine.signals import computed
from misrank.models.model import Model

KEEP_BYTES = 7 * 2**28  # batches beyond this keep nothing, and run whole in every trial


class Trials:
    """A current circuit under resampling, whose intermediate values are kept."""

    def __init__(self, model: Model, batches: Sequence[Batch]) -> None:
        self._model, self._batches, graph = model, batches, model.graph
        nothing = np.zeros(len(graph.receivers), dtype=bool)
        all_scored = all(len(batch.scored) == batch.tokens.shape[1] for batch in batches)
        self._plan = Plan(graph, nothing, True, all_scored, intact_at_hand=True)
        # The step that gives the current circuit's input to `logits`, once there is one.
        self._current: list[int] = []
        # A token takes two caches, and about one delta for each source.
        a = model.architecture
        numbers = 2 * a.cached_per_token + len(graph.sources) * a.d_model
        sizes = accumulate(
            batch.tokens.numel() * numbers * model.dtype.itemsize for batch in batches
        )
        self._kept: dict[int, tuple[Executor, dict[int, Rows]]] = {
            index: (self._executor(batches[index]), {})
            for index, size in enumerate(sizes)
            if size <= KEEP_BYTES
        }

    def changes_nothing(self, mask: Mask) -> bool:
        """Put a [source, receiver] mask on trial, and say whether it runs as the current one."""
        self._forget()
        self._plan.add(mask)
        return self._plan.results == self._current

    def logits(self) -> Iterator[tuple[Batch, Tensor]]:
        """Each batch's [prompt, scored position, vocab] logits for the mask on trial."""
        keep = {i for step, i in self._plan.steps.items() if isinstance(step, Delta | Project)}
        for index, batch in enumerate(self._batches):
            executor, values = self._kept.get(index) or (self._executor(batch), {})
            (state,) = executor.run(self._plan, values, keep if index in self._kept else ())
            yield batch, network_of(self._model).logits(state)

    def accept(self) -> None:
        """Make the mask on trial the current one."""
        self._current = list(self._plan.results)

    def _forget(self) -> None:
        """Drop what the current circuit does not use, so that memory does not grow with trials."""
        used = self._plan.keep_only(self._current)
        for _, values in self._kept.values():
            for index in values.keys() - used:
                del values[index]

    def _executor(self, batch: Batch) -> Executor:
        ids = {Base.REPLACEMENT: batch.donors, Base.INTACT: batch.tokens}
        signals = {base: computed(self._model, tokens) for base, tokens in ids.items()}
        return Executor(
            self._model, batch.tokens, signals, slice(0, len(batch.tokens)), batch.scored
        )
