"""List a task's misrankings that qualify for restoration, each with its matched control.

It reads the shards itself. Were it to read `pairs.h5`, a change to the metrics or to another pool
would rerun every search.
"""

from dataclasses import asdict

from misrank.analysis.pairs import find_pairs
from misrank.restoration.cohort import qualifying
from misrank.steps.compute_scores import scores_of
from misrank.steps.job import Job
from misrank.storage.circuits import read_entries
from misrank.storage.records import write_record
from misrank.tolerance import Tolerance


def run(job: Job) -> None:
    settings, scores = job.settings, scores_of(job, ["kl", "agreement"])
    tolerance = Tolerance(settings["atol"], settings["rtol"])
    pairs = find_pairs(read_entries(job.inputs["circuits"]), scores, tolerance)
    cases = qualifying(job.wildcards["task"], scores, pairs, settings["min_deficit_pp"])
    write_record(job.outputs["cases"], {"cases": list(map(asdict, cases))})
