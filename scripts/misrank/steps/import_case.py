"""Import a published InterpBench model, and the list of its native nodes."""

from misrank.models.interpbench import case_folder, read_case, read_native_nodes
from misrank.runtime.exports import save_model
from misrank.runtime.job import Job
from misrank.storage.records import write_record


def run(job: Job) -> None:
    folder = case_folder(job.wildcards["case"], job.settings["folder"])
    save_model(job, read_case(folder))
    write_record(job.outputs["case"], {"native_nodes": read_native_nodes(folder)})
