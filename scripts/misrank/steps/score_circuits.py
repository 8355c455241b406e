"""A shard: run some circuits on both splits, under every intervention."""

import numpy as np
import torch
from torch import Tensor

from misrank.circuit import Circuit
from misrank.engine.activations import batches
from misrank.engine.readout import Reader
from misrank.errors import MisrankError
from misrank.interventions import INTERVENTIONS
from misrank.steps.cached_contexts import CachedSplit
from misrank.steps.job import Job, Progress
from misrank.steps.model_job import open_model
from misrank.storage.activations import open_activations
from misrank.storage.circuits import read_entries
from misrank.storage.logits import INTACT, Shard, create_shard
from misrank.storage.prompts import read_prompts
from misrank.tasks.frozen import SCORED_SPLITS

_LOGITS_AT_ONCE = 2**24  # for one circuit; the intact model's are held twice more, in float64


def run(job: Job) -> None:
    model = open_model(job)
    prompts = read_prompts(job.input("prompts"))
    circuits = list(dict.fromkeys(e.circuit for e in read_entries(job.inputs["circuits"])))
    with open_activations(job.input("mean_bank")) as read:
        means = read([0])
    splits = {name: prompts.splits[name] for name in SCORED_SPLITS}
    runs = sum(len(split) * (len(split.donors) + 2) for split in splits.values())
    progress = Progress(len(circuits) * runs, "prompt runs")
    block = max(1, _LOGITS_AT_ONCE // (len(prompts.positions) * model.architecture.d_vocab_out))

    with create_shard(job.outputs["logits"], [circuit.identity for circuit in circuits]) as shard:
        for name, split in splits.items():
            with open_activations(job.input(name)) as read:
                cached = CachedSplit(model, split, read, means, job.batch_size)
                for rows in batches(model, len(split), split.tokens.shape[1], block):
                    _score(job, shard, name, cached, rows, circuits, prompts.positions, progress)


def _score(
    job: Job,
    shard: Shard,
    name: str,
    cached: CachedSplit,
    rows: slice,
    circuits: list[Circuit],
    positions: list[int],
    progress: Progress,
) -> None:
    graph, count = cached.model.graph, len(cached.split)
    (any_context,) = cached.contexts("zero", rows)
    intact = any_context.run(Circuit.from_nodes(graph, graph.sources), positions)
    reader = Reader(intact, torch.from_numpy(cached.split.options[rows]))

    def kept(logits: Tensor, what: str) -> dict[str, np.ndarray]:
        readout = reader(logits)
        if not readout.kl.isfinite().all():  # any logit that is not finite spoils the KL
            raise MisrankError(
                f"{what} has logits that are not finite, on the {name} prompts. Check the model's "
                "weights, or set its suite's `dtype` to float64."
            )
        tensors = readout._asdict() | ({"logits": logits} if job.settings["full_logits"] else {})
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    shard.write(f"{name}/{INTACT}", (1, 1, count), (0, 0, rows), kept(intact, "The intact model"))
    for intervention in INTERVENTIONS:
        contexts = cached.contexts(intervention, rows)
        shape = (len(circuits), len(contexts), count)
        for draw, context in enumerate(contexts):
            for index, logits in enumerate(context.run_many(circuits, positions)):
                arrays = kept(logits, f"Under {intervention}, {circuits[index].identity}")
                shard.write(f"{name}/{intervention}", shape, (index, draw, rows), arrays)
                progress.advance(len(logits))
