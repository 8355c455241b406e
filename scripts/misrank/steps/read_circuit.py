"""Read one of a user's circuits, or a user's reference with its anchors."""

from misrank.core.inventory import Entry, anchors
from misrank.models.architecture import Architecture
from misrank.runtime.job import Job
from misrank.storage.circuit_files import read_circuit
from misrank.storage.circuits import write_entries


def run(job: Job) -> None:
    architecture, settings = Architecture.read(job.input("architecture")), job.settings
    entries = []
    if "circuit_file" in job.inputs:
        circuit = read_circuit(
            job.input("circuit_file"), architecture, settings["size"], settings["signed"]
        )
        entries.append(Entry(settings["method"], circuit, {"name": settings["name"]}))
    if settings["method"] == "reference":
        entries += anchors(architecture.graph, settings["level"])
    write_entries(job.outputs["circuits"], architecture.graph, entries)
