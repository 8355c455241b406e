"""Average every source's output over the bank, for each position."""

import torch

from misrank.engine.activations import mean_activations
from misrank.steps.job import Job
from misrank.steps.model_job import open_model
from misrank.storage.activations import write_activations
from misrank.storage.prompts import read_prompts


def run(job: Job) -> None:
    bank = torch.from_numpy(read_prompts(job.input("prompts")).splits["bank"].tokens)
    means = mean_activations(open_model(job), bank, job.batch_size)
    write_activations(job.outputs["mean_bank"], 1, [means])
