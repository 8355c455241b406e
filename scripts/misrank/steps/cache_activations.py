"""Store the intact run of one split's prompts and donors."""

from collections.abc import Iterator

import torch

from misrank.engine.activations import Activations, batches, intact_run
from misrank.steps.job import Job, Progress
from misrank.steps.model_job import open_model
from misrank.storage.activations import write_activations
from misrank.storage.prompts import read_prompts


def run(job: Job) -> None:
    model = open_model(job)
    split = read_prompts(job.input("prompts")).splits[job.wildcards["split"]]
    sequences = torch.from_numpy(split.sequences)
    progress = Progress(len(sequences), "prompts")

    def runs() -> Iterator[Activations]:
        for batch in batches(model, len(sequences), sequences.shape[1], job.batch_size):
            yield intact_run(model, sequences[batch])
            progress.advance(batch.stop - batch.start)

    write_activations(job.outputs["activations"], len(sequences), runs())
