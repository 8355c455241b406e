"""List a task's misrankings that qualify for restoration, each with its matched control.

It reads the shards itself. Were it to read `pairs.h5`, a change to the metrics or to another pool
would rerun every search.
"""

from dataclasses import asdict

from misrank.analysis.cohort import qualifying
from misrank.analysis.pairs import find_pairs
from misrank.core.tolerance import Tolerance
from misrank.runtime.job import Job
from misrank.scoring.outputs import agreement, kl
from misrank.scoring.readouts import scores_of
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_prompts
from misrank.storage.records import write_record


def run(job: Job) -> None:
    settings, prompts = job.settings, read_prompts(job.input("prompts"))
    scores = scores_of(job.inputs["shards"], prompts, {"kl": kl, "agreement": agreement})
    tolerance = Tolerance(settings["atol"], settings["rtol"])
    pairs = find_pairs(read_entries(job.inputs["circuits"]), scores, tolerance)
    cases = qualifying(job.wildcards["task"], scores, pairs, settings["min_deficit_pp"])
    write_record(job.outputs["cases"], {"cases": list(map(asdict, cases))})
