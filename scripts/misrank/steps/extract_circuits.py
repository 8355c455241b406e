"""Take a circuit of the wanted size from each search's record."""

from misrank.core.inventory import Entry
from misrank.discovery.record import extract
from misrank.runtime.job import Job
from misrank.storage.circuits import read_entries, write_entries
from misrank.storage.searches import read_searches


def run(job: Job) -> None:
    reference = read_entries(job.inputs["reference"])[0].circuit  # without one, the empty circuit
    graph, level, size = reference.graph, reference.level, job.settings["size"] or len(reference)
    entries = []
    for seed, record in read_searches(job.input("searches"), graph, level).items():
        origin = {"seed": seed, "target_size": size, "steps": record.steps}
        origin |= {"seconds": record.seconds, "stopped_by": record.stopped_by}
        entries.append(Entry(job.wildcards["method"], extract(record, graph, level, size), origin))
    write_entries(job.outputs["circuits"], graph, entries)
