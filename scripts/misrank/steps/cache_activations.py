"""Store the intact run of one split's prompts and donors."""

from collections.abc import Iterator

import torch

from misrank.core.padding import lengths
from misrank.engine.activations import Activations, intact_run
from misrank.engine.batching import length_batches
from misrank.runtime.job import Job, Progress
from misrank.runtime.models import open_model
from misrank.storage.activations import write_activations
from misrank.storage.prompts import read_prompts


def run(job: Job) -> None:
    model = open_model(job)
    split = read_prompts(job.input("prompts")).splits[job.wildcards["split"]]
    own_lengths = lengths(split.sequences)
    by_length = split.sequences[own_lengths.argsort(kind="stable")]
    progress = Progress(len(by_length), "prompts")

    def runs() -> Iterator[Activations]:
        for rows, length in length_batches(model, by_length, job.batch_size):
            yield intact_run(model, torch.from_numpy(by_length[rows, :length]))
            progress.advance(rows.stop - rows.start)

    write_activations(job.outputs["activations"], own_lengths.tolist(), runs())
