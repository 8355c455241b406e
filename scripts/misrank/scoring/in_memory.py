"""Score circuits as a shard's job does, but without any file."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.interventions import Intervention
from misrank.core.tolerance import Floats
from misrank.models.model import Model
from misrank.scoring.caches import Cache, OnDemandCache, bank_means, held
from misrank.scoring.outputs import MEASURES, Metric, Outputs, agreement, by_prompt
from misrank.scoring.readouts import read_outputs, scores_of
from misrank.scoring.scores import Measures, Scores
from misrank.scoring.shard import Shard
from misrank.scoring.splits import CachedSplit, OnLogits, run_circuits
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
        callers_metrics: Mapping[str, Mapping[str, OnLogits]],
    ) -> Scores:
        """`callers_metrics` is by split."""
        splits = self.prompts.splits
        shard = Shard([circuit.identity for circuit in circuits], {})
        means = self.means()
        cached: dict[str, CachedSplit] = {
            name: replace(self.cached(splits[name], means), callers_metrics=callers_metrics[name])
            for name in SCORED_SPLITS
        }
        run_circuits(circuits, cached, shard, report=report)
        return scores_of([shard], self.prompts, metrics)

    def measures(self, circuits: Sequence[Circuit], split: Split) -> Measures:
        """On any other prompts or donors of the same task."""
        values = measure(circuits, self.cached(split), self.prompts, metrics=MEASURES.values())
        return dict(zip(MEASURES, values, strict=True))

    def means(self) -> Cache:
        return held(bank_means(self.model, self.prompts.splits["bank"].tokens, self.batch_size))

    def cached(self, split: Split, means: Cache | None = None) -> CachedSplit:
        return CachedSplit(
            self.model,
            split,
            positions=self.prompts.positions,
            cache=OnDemandCache(self.model, split.sequences),
            means=means,
            batch_size=self.batch_size,
        )


def measure(
    circuits: Sequence[Circuit],
    cached: CachedSplit,
    prompts: FrozenPrompts,
    intervention: Intervention = "resample",
    metrics: Collection[Metric] = (agreement,),
    report: Callable[[float], None] = lambda share: None,
) -> Floats:
    """[metric, circuit, prompt]. The split need not be one of the frozen ones."""
    runs = outputs_of(circuits, cached, prompts, intervention, report)
    return np.stack([[by_prompt(metric, run) for metric in metrics] for run in runs], axis=1)


def outputs_of(
    circuits: Sequence[Circuit],
    cached: CachedSplit,
    prompts: FrozenPrompts,
    intervention: Intervention = "resample",
    report: Callable[[float], None] = lambda share: None,
) -> Iterator[Outputs]:
    distinct = {circuit: index for index, circuit in enumerate(dict.fromkeys(circuits))}
    shard = Shard([], {})
    prompts = replace(prompts, splits={"only": cached.split})
    run_circuits(list(distinct), {"only": cached}, shard, [intervention], report=report)
    return (read_outputs(shard, prompts, "only", intervention, distinct[c]) for c in circuits)
