"""Average every source's output over the bank, for each position."""

import torch

from misrank.core.padding import length_runs
from misrank.engine.activations import mean_activations
from misrank.runtime.job import Job
from misrank.runtime.models import open_model
from misrank.storage.activations import write_activations
from misrank.storage.prompts import read_prompts


def run(job: Job) -> None:
    model, bank = open_model(job), read_prompts(job.input("prompts")).splits["bank"].tokens
    runs = length_runs(bank)
    means = (
        mean_activations(model, torch.from_numpy(bank[rows, :length]), job.batch_size)
        for rows, length in runs
    )
    write_activations(job.outputs["mean_bank"], [length for _, length in runs], means)
