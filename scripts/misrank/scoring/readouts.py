"""From a task's shards to its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from misrank.core.interventions import INTERVENTIONS
from misrank.core.tolerance import Floats
from misrank.scoring.outputs import Metric, Outputs, accuracy, by_prompt
from misrank.scoring.scores import Scores
from misrank.storage.logits import INTACT, Shard, open_shard
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts


def read_outputs(
    shard: Shard, prompts: FrozenPrompts, split: str, intervention: str, circuit: int
) -> Outputs:
    names = ("option_logits", "log_sum_exp", "kl", "top_token")
    return Outputs(
        **{name: shard.read(f"{split}/{intervention}", name, circuit) for name in names},
        intact_option_logits=shard.read(f"{split}/{INTACT}", "option_logits", 0),
        intact_top_token=shard.read(f"{split}/{INTACT}", "top_token", 0),
        positive=prompts.splits[split].positive,
        semantic_agreement=prompts.semantic_agreement,
    )


def resampled_outputs(path: Path, prompts: FrozenPrompts, split: str) -> dict[str, Outputs]:
    """By circuit."""
    with open_shard(path) as shard:
        return {
            identity: read_outputs(shard, prompts, split, "resample", index)
            for index, identity in enumerate(shard.circuits)
        }


def scores_of(
    shards: Sequence[Path], prompts: FrozenPrompts, metrics: Mapping[str, Metric]
) -> Scores:
    def score(shard: Shard, split: str, circuit: int) -> Floats:
        """[intervention, metric, prompt]"""
        runs = (read_outputs(shard, prompts, split, i, circuit) for i in INTERVENTIONS)
        return np.array([[by_prompt(metric, run) for metric in metrics.values()] for run in runs])

    found: dict[str, dict[str, Floats]] = {}  # by circuit and split
    for path in shards:
        with open_shard(path) as shard:
            for index, identity in enumerate(shard.circuits):
                if identity not in found:
                    found[identity] = {split: score(shard, split, index) for split in SCORED_SPLITS}
    with open_shard(shards[0]) as shard:
        intact = {s: shard.read(f"{s}/{INTACT}", "option_logits", 0) for s in SCORED_SPLITS}
    right = {s: float(accuracy(intact[s], prompts.splits[s].positive).mean()) for s in intact}
    circuits = sorted(found)
    values = {s: np.stack([found[key][s] for key in circuits], axis=2) for s in SCORED_SPLITS}
    return Scores(circuits, list(metrics), values, right)
