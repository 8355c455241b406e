"""Try one small change to a circuit after another, computing only what lies downstream of it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from torch import Tensor

from misrank.core.graph import Mask
from misrank.engine.activations import Scratch, computed, resampled, room_to_keep
from misrank.engine.batching import Batch
from misrank.engine.execute import Executor
from misrank.engine.plan import plan
from misrank.engine.transformer import network_of
from misrank.engine.wiring import Base, Setting, Wiring, members
from misrank.models.model import Model

KEEP_BYTES = 7 * 2**28  # on the CPU. Batches beyond it keep nothing, and run whole in every trial


class Trials:
    """Circuits under resampling. The deltas of the latest one are kept for the next."""

    def __init__(self, model: Model, batches: Sequence[Batch]) -> None:
        self._model, self._batches = model, batches
        a = model.architecture
        all_scored = all(len(batch.scored) == batch.tokens.shape[1] for batch in batches)
        self._setting = Setting(
            model.graph,
            resample=True,
            all_scored=all_scored,
            intact_at_hand=True,
            post_norm=a.post_norm,
        )
        self._scratch = Scratch(model.weights["embed"])
        self._current: Wiring | None = None
        self._trial: Wiring | None = None
        self._held: Wiring | None = None  # whose deltas the kept batches have
        # A token takes two caches, and a delta for each source.
        numbers = 2 * a.cached_per_token + len(model.graph.sources) * a.d_model
        sizes = accumulate(b.tokens.numel() * numbers * model.dtype.itemsize for b in batches)
        room = room_to_keep(model, KEEP_BYTES)
        self._kept = {
            index: self._executor(batches[index], (len(model.graph.sources), 0, 0))
            for index, size in enumerate(sizes)
            if size <= room
        }
        for executor in self._kept.values():
            executor.pools[Base.REPLACEMENT].zero_()  # a product may multiply any slot by zero

    def changes_nothing(self, mask: Mask) -> bool:
        """Put a [source, receiver] mask on trial, and say whether it runs as the current one."""
        self._trial = self._setting.wire(mask)
        return self._trial == self._current

    def logits(self) -> Iterator[tuple[Batch, Tensor]]:
        """Each batch's [prompt, scored position, vocab] logits for the mask on trial."""
        wiring = self._trial
        assert wiring is not None
        changes = plan(self._setting, wiring, _outdated(self._held, wiring))
        whole = plan(self._setting, wiring) if len(self._kept) < len(self._batches) else changes
        self._held = None
        for index, batch in enumerate(self._batches):
            if index in self._kept:
                state = self._kept[index].run(changes)
            else:
                state = self._executor(batch, whole.sizes).run(whole)
            yield batch, network_of(self._model).logits(state)
        self._held = wiring

    def accept(self) -> None:
        """Make the mask on trial the current one."""
        self._current = self._trial

    def forget(self) -> None:
        """Rounding depends on which heads ran together. After this, no earlier trial affects it."""
        self._held = None

    def _executor(self, batch: Batch, sizes: Sequence[int]) -> Executor:
        signals = {
            Base.REPLACEMENT: resampled(self._model, batch.tokens, batch.donors),
            Base.INTACT: computed(self._model, batch.tokens),
        }
        return Executor(
            self._model,
            batch.tokens,
            signals,
            batch=slice(0, len(batch.tokens)),
            scored=batch.scored,
            sizes=sizes,
            scratch=self._scratch,
        )


def _outdated(held: Wiring | None, wiring: Wiring) -> int:
    """The sources whose deltas are missing, too narrow, or those of other inputs."""
    if held is None:
        return -1
    used = wiring.used[Base.REPLACEMENT]
    outdated = used & ~held.used[Base.REPLACEMENT] | wiring.wide & ~held.wide
    for source in members(used):
        reads = wiring.live.get(source, ())
        if reads != held.live.get(source, ()) or any(parents & outdated for _, parents in reads):
            outdated |= 1 << source
    return outdated
