"""Draw one block of seeds' candidates, in every attainable band."""

from misrank.core.edits import attainable, edit, swap_count
from misrank.core.inventory import Entry
from misrank.runtime.job import Job
from misrank.storage.circuits import read_entries, write_entries


def run(job: Job) -> None:
    reference = read_entries(job.inputs["reference"])[0].circuit
    size, universe = len(reference), len(reference.kept)
    counts = sorted({swap_count(band, size) for band in job.settings["bands"]})
    offset = job.settings["seed_offset"]
    entries = [
        Entry("edit", edit(reference, swaps, seed + offset * swaps), {"seed": seed, "swaps": swaps})
        for seed in job.settings["seeds"]
        for swaps in counts
        if attainable(swaps, size, universe)
    ]
    write_entries(job.outputs["circuits"], reference.graph, entries)
