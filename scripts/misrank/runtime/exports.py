"""What the steps that write a model have in common."""

from misrank.models.model import Model
from misrank.runtime.job import Job
from misrank.storage.provenance import sha256


def save_model(job: Job, model: Model) -> None:
    weights = job.outputs["weights"]
    model.write(job.outputs["architecture"], weights)
    job.notes["weights"] = {weights.parent.name: sha256(weights)}
