"""From a task's shards to its scores."""

from collections.abc import Iterable, Mapping

import numpy as np

from misrank.core.interventions import INTERVENTIONS, Intervention
from misrank.core.tolerance import Floats
from misrank.scoring.outputs import MEASURES, Metric, Outputs, accuracy, by_prompt
from misrank.scoring.scores import Measures, Scores
from misrank.scoring.shard import CALLERS, INTACT, Shard
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts


def read_outputs(
    shard: Shard, prompts: FrozenPrompts, split: str, intervention: Intervention, circuit: int
) -> Outputs:
    names = ("option_logits", "log_sum_exp", "kl", "top_token")
    return Outputs(
        **{name: shard.read(f"{split}/{intervention}", name, circuit) for name in names},
        intact_option_logits=shard.read(f"{split}/{INTACT}", "option_logits", 0),
        intact_top_token=shard.read(f"{split}/{INTACT}", "top_token", 0),
        options=prompts.splits[split].options,
        positive=prompts.splits[split].positive,
        semantic_agreement=prompts.semantic_agreement,
        callers_metric=lambda name: shard.read(f"{split}/{intervention}", CALLERS + name, circuit),
    )


def resampled_outputs(
    shards: Iterable[Shard], prompts: FrozenPrompts, split: str
) -> dict[str, Outputs]:
    """By circuit."""
    return {
        identity: read_outputs(shard, prompts, split, "resample", index)
        for shard in shards
        for index, identity in enumerate(shard.circuits)
    }


def scores_of(
    shards: Iterable[Shard], prompts: FrozenPrompts, metrics: Mapping[str, Metric]
) -> Scores:
    def score(shard: Shard, split: str, circuit: int) -> tuple[Floats, Floats]:
        """[intervention, metric, prompt] and [measure, prompt]"""
        runs = {i: read_outputs(shard, prompts, split, i, circuit) for i in INTERVENTIONS}
        values = [[by_prompt(metric, run) for metric in metrics.values()] for run in runs.values()]
        measures = [by_prompt(measure, runs["resample"]) for measure in MEASURES.values()]
        return np.array(values), np.array(measures)

    scored: dict[str, dict[str, tuple[Floats, Floats]]] = {}  # by circuit and split
    intact: dict[str, Floats] = {}
    for shard in shards:
        intact = intact or {
            split: shard.read(f"{split}/{INTACT}", "option_logits", 0) for split in SCORED_SPLITS
        }
        for index, identity in enumerate(shard.circuits):
            if identity not in scored:
                scored[identity] = {split: score(shard, split, index) for split in SCORED_SPLITS}
    right = {split: accuracy(intact[split], prompts.splits[split].positive) for split in intact}
    circuits = sorted(scored)
    values: dict[str, Floats] = {}
    measures: dict[str, Measures] = {}
    for split in SCORED_SPLITS:
        values[split] = np.stack([scored[key][split][0] for key in circuits], axis=2)
        by_measure = np.stack([scored[key][split][1] for key in circuits], axis=1)
        measures[split] = dict(zip(MEASURES, by_measure, strict=True))
    return Scores(
        circuits=circuits,
        metrics=list(metrics),
        values=values,
        intact_accuracy={split: float(is_right.mean()) for split, is_right in right.items()},
        mistakes=(right["test"][0] == 0).any(-1) if prompts.splits["test"].positive.size else None,
        measures=measures,
    )
