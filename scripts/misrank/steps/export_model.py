"""Export a model through TransformerLens, and verify our forward pass against it."""

import shutil
from pathlib import Path

import torch

from misrank.api import load_model, verified
from misrank.models.lens import boot
from misrank.runtime.exports import save_model
from misrank.runtime.job import Job, logger


def run(job: Job) -> None:
    torch.set_num_threads(job.threads)
    source = job.settings["source"]
    if Path(source, "architecture.json").is_file():  # another study's export, verified there
        save_model(job, load_model(source, device="cpu"))
        shutil.copyfile(Path(source, "tokenizer.json"), job.outputs["tokenizer"])
        return
    logger.info(f"loading {source}")
    original = boot(source)
    model, gap = verified(original)
    logger.info(f"the engine matches TransformerLens within {gap:.1e} in log-probability")
    save_model(job, model)
    job.outputs["tokenizer"].write_text(original.tokenizer_json, encoding="utf-8")
    job.notes["largest_log_probability_gap"] = gap
