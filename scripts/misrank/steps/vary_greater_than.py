"""Repeat Greater-Than under resampling on fresh prompts, and under other conventions."""

from itertools import product

import numpy as np

from misrank.analysis.bootstrap import bootstrap
from misrank.analysis.cells import ratio
from misrank.analysis.pairs import PAIR_TYPES, find_pairs
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.paper.greater_than import VARIANTS, variant_scores
from misrank.runtime.job import Job
from misrank.scoring.readouts import resampled_outputs
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_prompts
from misrank.storage.tables import FORMAT, write_table
from misrank.tasks.frozen import SCORED_SPLITS


def run(job: Job) -> None:
    settings, (own,) = job.settings, job.settings["tasks"].values()
    entries, tolerance = read_entries(job.inputs["circuits"]), Tolerance(**own["tolerance"])
    rows = []
    for (index, seed), donors in product(
        enumerate(settings["prompt_seeds"]), ("same_split", "counterfactual")
    ):
        prompts = read_prompts(job.inputs[f"{donors}_prompts"][index])
        runs = {
            split: resampled_outputs(job.inputs[f"{donors}_{split}"][index], prompts, split)
            for split in SCORED_SPLITS
        }
        for name, variant in VARIANTS.items():
            if variant.donors != donors or not (scores := variant_scores(variant, prompts, runs)):
                continue
            pairs, rng = (
                find_pairs(entries, scores, tolerance),
                stream(settings["seed"], seed, name),
            )
            drawn = bootstrap(scores, pairs, tolerance, own["draws"], settings["confidence"], rng)
            for pair_type in PAIR_TYPES:
                chosen = np.isin(pairs.group, pairs.groups_of(["edit"], pair_type, None))
                misranked = pairs.misranked[0, 0, chosen].sum()
                rows.append(
                    own["labels"]
                    | {
                        "variant": name,
                        "prompt_seed": seed,
                        "pair_type": pair_type,
                        "misranked": misranked,
                        "pairs": chosen.sum(),
                        "rate": ratio(misranked, chosen.sum()),
                        "supported": drawn.supported[0, 0, chosen].sum(),
                        "reference_q": scores.q[scores.circuits.index(entries[0].circuit.identity)],
                        "test_prompts": scores.q_by_prompt.shape[1],
                    }
                )
    rows.sort(key=lambda row: list(VARIANTS).index(row["variant"]))
    write_table(job.outputs["greater_than_samples"], rows)
    job.notes["output_format"] = FORMAT.stamp
