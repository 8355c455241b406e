"""Try one small change to a circuit after another, computing only what lies downstream of it."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from misrank.engine.activations import batches, numbers_per_token
from misrank.engine.execute import Executor
from misrank.engine.layers import network_of
from misrank.engine.plan import Base, Delta, Plan, Project
from misrank.engine.signals import computed
from misrank.graph import Mask
from misrank.models.model import Model

KEEP_BYTES = 7 * 2**28  # batches beyond this keep nothing, and run whole in every trial


class Trials:
    """A current circuit under resampling, whose intermediate values are kept."""

    def __init__(
        self,
        model: Model,
        tokens: Tensor,
        donors: Tensor,
        scored: Sequence[int],
        batch_size: int | None,
    ) -> None:
        self._model, self._tokens, self._scored = model, tokens, scored
        self._signals = {
            Base.REPLACEMENT: computed(model, donors, keep=False),
            Base.INTACT: computed(model, tokens, keep=False),
        }
        graph, (n_prompts, length) = model.graph, tokens.shape
        nothing = np.zeros(len(graph.receivers), dtype=bool)
        self._plan = Plan(graph, nothing, True, len(scored) == length, intact_at_hand=True)
        self._current: list[
            int
        ] = []  # the step that gives its input to `logits`, once there is one
        self._batches = batches(model, n_prompts, length, batch_size)
        # Two caches, and about one delta for each source.
        numbers = 2 * numbers_per_token(model) + len(graph.sources) * model.architecture.d_model
        fitting = KEEP_BYTES // (numbers * length * model.dtype.itemsize)
        self._kept: dict[int, tuple[Executor, dict[int, Tensor]]] = {
            batch.start: (self._executor(batch), {})
            for batch in self._batches
            if batch.stop <= fitting
        }

    def changes_nothing(self, mask: Mask) -> bool:
        """Put a [source, receiver] mask on trial, and say whether it runs as the current one."""
        self._forget()
        self._plan.add(mask)
        return self._plan.results == self._current

    def logits(self) -> Iterator[tuple[slice, Tensor]]:
        """Each batch's [prompt, scored position, vocab] logits for the mask on trial."""
        keep = {i for step, i in self._plan.steps.items() if isinstance(step, Delta | Project)}
        for batch in self._batches:
            executor, values = self._kept.get(batch.start) or (self._executor(batch), {})
            (state,) = executor.run(
                self._plan, values, keep if batch.start in self._kept else set()
            )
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

    def _executor(self, batch: slice) -> Executor:
        return Executor(self._model, self._tokens, self._signals, batch, self._scored)
