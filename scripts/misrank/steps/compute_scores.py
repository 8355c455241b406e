"""Compute every metric for every circuit and prompt of a task, from its shards."""

import numpy as np

from misrank.analysis.metrics import NEED_ANSWERS, Outputs, accuracy, by_prompt
from misrank.analysis.scores import Scores
from misrank.interventions import INTERVENTIONS
from misrank.steps.job import Job
from misrank.storage.analysis import write_scores
from misrank.storage.logits import INTACT, Shard, open_shard
from misrank.storage.prompts import read_prompts
from misrank.tasks.frozen import SCORED_SPLITS
from misrank.tolerance import Floats


def run(job: Job) -> None:
    write_scores(job.outputs["scores"], scores_of(job, job.settings["metrics"]))


def scores_of(job: Job, metrics: list[str]) -> Scores:
    prompts = read_prompts(job.input("prompts"))
    positive = {split: prompts.splits[split].positive for split in SCORED_SPLITS}

    metrics = [m for m in metrics if positive["test"].size or m not in NEED_ANSWERS]

    def intact(shard: Shard, split: str, name: str = "option_logits") -> Floats:
        return shard.read(f"{split}/{INTACT}", name, 0)

    def score(shard: Shard, split: str, intervention: str, circuit: int) -> list[Floats]:
        arrays = {
            name: shard.read(f"{split}/{intervention}", name, circuit)
            for name in ("option_logits", "log_sum_exp", "kl", "top_token")
        }
        outputs = Outputs(
            **arrays,
            intact_option_logits=intact(shard, split),
            intact_top_token=intact(shard, split, "top_token"),
            positive=positive[split],
            semantic_agreement=prompts.semantic_agreement,
        )
        return [by_prompt(metric, outputs) for metric in metrics]

    found: dict[str, dict[str, Floats]] = {}  # by circuit and split: [intervention, metric, prompt]
    for path in job.inputs["shards"]:
        with open_shard(path) as shard:
            for index, identity in enumerate(shard.circuits):
                if identity not in found:
                    found[identity] = {
                        split: np.array([score(shard, split, i, index) for i in INTERVENTIONS])
                        for split in SCORED_SPLITS
                    }
    with open_shard(job.inputs["shards"][0]) as shard:
        right = {s: float(accuracy(intact(shard, s), positive[s]).mean()) for s in SCORED_SPLITS}
    circuits = sorted(found)
    values = {s: np.stack([found[key][s] for key in circuits], axis=2) for s in SCORED_SPLITS}
    return Scores(circuits, metrics, values, right)
