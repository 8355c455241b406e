"""The workflow's caches, shards and scores, in one process and without a file."""

from collections.abc import Sequence

from misrank.core.circuit import Circuit
from misrank.models.model import Model
from misrank.scoring.caches import Cache, bank_means, intact_runs
from misrank.scoring.metrics import available
from misrank.scoring.readouts import scores_of
from misrank.scoring.runs import run_circuits
from misrank.scoring.scores import Scores
from misrank.scoring.shard import Shard
from misrank.scoring.splits import CachedSplit
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts


def score(
    model: Model, prompts: FrozenPrompts, circuits: Sequence[Circuit], metrics: Sequence[str]
) -> Scores:
    means = Cache.in_memory(bank_means(model, prompts.splits["bank"].tokens, None))
    shard = Shard([circuit.identity for circuit in circuits], {})
    for name in SCORED_SPLITS:
        split = prompts.splits[name]
        cache = Cache.in_memory(intact_runs(model, split.sequences, None))
        cached = CachedSplit(model, split, prompts.positions, cache, means, None)
        run_circuits(circuits, {name: cached}, shard)
    return scores_of([shard], prompts, available(metrics, prompts))
