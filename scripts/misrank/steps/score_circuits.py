"""A shard: run some circuits on both splits, under every intervention."""

import numpy as np
from torch import Tensor

from misrank.core.interventions import INTERVENTIONS
from misrank.runtime.job import Job, Progress
from misrank.scoring.splits import CachedSplit, open_splits
from misrank.storage.circuits import read_entries
from misrank.storage.logits import INTACT, create_shard


def run(job: Job) -> None:
    circuits = list(dict.fromkeys(e.circuit for e in read_entries(job.inputs["circuits"])))
    identities = [circuit.identity for circuit in circuits]

    def kept(cached: CachedSplit, rows: slice, logits: Tensor, what: str) -> dict[str, np.ndarray]:
        tensors = cached.read_out(rows, logits, what)._asdict()
        if job.settings["full_logits"]:
            tensors["logits"] = logits
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    interventions = job.settings.get("interventions", INTERVENTIONS)
    with open_splits(job) as splits, create_shard(job.outputs["logits"], identities) as shard:
        runs = sum(
            len(c.split) * (len(c.split.donors) + len(interventions) - 1) for c in splits.values()
        )
        progress = Progress(len(circuits) * runs, "prompt runs")
        for name, cached, rows in ((n, c, rows) for n, c in splits.items() for rows in c.blocks):
            intact = kept(cached, rows, cached.intact_logits(rows), "The intact model")
            shard.write(f"{name}/{INTACT}", (1, 1, len(cached.split)), (0, 0, rows), intact)
            for intervention in interventions:
                contexts = cached.contexts(intervention, rows)
                shape = (len(circuits), len(contexts), len(cached.split))
                for draw, context in enumerate(contexts):
                    for index, logits in enumerate(context.run_many(circuits, cached.positions)):
                        arrays = kept(
                            cached, rows, logits, f"Under {intervention}, {identities[index]}"
                        )
                        shard.write(f"{name}/{intervention}", shape, (index, draw, rows), arrays)
                    # Circuits finish in bursts, so counting them singly would skew the estimate.
                    progress.advance(len(circuits) * len(cached.split.tokens[rows]))
