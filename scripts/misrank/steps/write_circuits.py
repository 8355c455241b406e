"""Write the circuits that a task's searches found, as text and as EAP-IG's JSON."""

from misrank.models.architecture import Architecture
from misrank.runtime.job import Job, StepSettings
from misrank.storage.circuit_files import write_json, write_text
from misrank.storage.circuits import read_entries


def run(job: Job, settings: StepSettings) -> None:
    architecture = Architecture.read(job.input("architecture"))
    for entry in read_entries(job.inputs["circuits"]):
        if "seed" in entry.origin:
            name = f"{entry.method}_{entry.origin['seed']}"
            write_text(job.outputs[f"{name}_txt"], entry.circuit)
            write_json(job.outputs[f"{name}_json"], entry.circuit, architecture)
