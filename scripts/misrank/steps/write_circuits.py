"""Write the circuits that a task's searches found, as text and as EAP-IG's JSON."""

from misrank.runtime.job import Job, StepSettings
from misrank.storage.circuit_files import write_json, write_text


def run(job: Job, settings: StepSettings) -> None:
    architecture = job.architecture()
    for entry in job.entries():
        if "seed" in entry.origin:
            name = f"{entry.method}_{entry.origin['seed']}"
            write_text(job.outputs[f"{name}_txt"], entry.circuit)
            write_json(job.outputs[f"{name}_json"], entry.circuit, architecture)
