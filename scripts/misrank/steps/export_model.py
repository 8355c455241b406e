"""Export a model through TransformerLens, and verify our forward pass against it."""

import shutil
from pathlib import Path

import torch

from misrank.engine.verification import verified
from misrank.models.lens import boot
from misrank.models.model import Model
from misrank.models.sources import is_export
from misrank.runtime.job import Job, StepSettings, logger


class Settings(StepSettings):
    hub_name: str | None  # otherwise it is given a folder
    copy_weights: bool


def run(job: Job, settings: Settings) -> None:
    torch.set_num_threads(job.threads)
    source, origin = settings.hub_name or str(job.input("folder")), ""
    if is_export(source):  # another study's export, verified there
        model = Model.read(Path(source, "architecture.json"), Path(source, "weights.safetensors"))
        shutil.copyfile(Path(source, "tokenizer.json"), job.outputs["tokenizer"])
    else:
        logger.info(f"loading {source}")
        model, gap = verified(original := boot(source))
        logger.info(f"the engine matches TransformerLens within {gap:.1e} in log-probability")
        job.outputs["tokenizer"].write_text(original.tokenizer_json, encoding="utf-8")
        job.notes["largest_log_probability_gap"] = gap
        if original.hub:
            job.notes["hub"] = original.hub
            origin = "" if settings.copy_weights else "{repository}@{commit}".format(**original.hub)
    model.write(job.outputs["architecture"], job.outputs["weights"], origin)
