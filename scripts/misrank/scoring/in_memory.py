"""Score circuits as a shard's job does, but without any file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from misrank.core.circuit import Circuit
from misrank.core.tolerance import Floats
from misrank.models.model import Model
from misrank.scoring.caches import Cache, Computed, bank_means, held
from misrank.scoring.outputs import Metric, agreement, by_prompt
from misrank.scoring.readouts import resampled_outputs, scores_of
from misrank.scoring.runs import run_circuits
from misrank.scoring.scores import Scores
from misrank.scoring.shard import Shard
from misrank.scoring.splits import CachedSplit
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts, Split


@dataclass(frozen=True)
class Scorer:
    model: Model
    prompts: FrozenPrompts
    batch_size: int | None = None

    def scores(
        self,
        circuits: Sequence[Circuit],
        metrics: Mapping[str, Metric],
        report: Callable[[float], None],
    ) -> Scores:
        splits, shard = self.prompts.splits, Shard([circuit.identity for circuit in circuits], {})
        means = held(bank_means(self.model, splits["bank"].tokens, self.batch_size))
        cached: dict[str, CachedSplit] = {
            name: self._cached(splits[name], means) for name in SCORED_SPLITS
        }
        run_circuits(circuits, cached, shard, report=report)
        return scores_of([shard], self.prompts, metrics)

    def agreement(self, circuits: Sequence[Circuit], split: Split) -> list[Floats]:
        """[circuit][prompt], under resampling, on any other prompts or donors of the same task."""
        shard = Shard([circuit.identity for circuit in circuits], {})
        run_circuits(circuits, {"more": self._cached(split, None)}, shard, ["resample"])
        runs = resampled_outputs([shard], replace(self.prompts, splits={"more": split}), "more")
        return [by_prompt(agreement, runs[identity]) for identity in shard.circuits]

    def _cached(self, split: Split, means: Cache | None) -> CachedSplit:
        cache, positions = Computed(self.model, split.sequences), self.prompts.positions
        return CachedSplit(self.model, split, positions, cache, means, self.batch_size)
