"""Count the misrankings that survive when Q takes counterfactual donors. F stays as it is."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from misrank.analysis.cells import Row
from misrank.analysis.pairs import PAIR_TYPES
from misrank.core.interventions import INTERVENTIONS
from misrank.core.tolerance import Tolerance
from misrank.runtime.job import Job
from misrank.scoring.outputs import agreement, by_prompt
from misrank.scoring.readouts import resampled_outputs
from misrank.storage.analysis import read_bootstrap, read_pairs, read_scores
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_prompts
from misrank.storage.tables import FORMAT, write_table


def run(job: Job) -> None:
    # Settings come with their keys sorted, and so in another order than the files.
    files = {
        path.parents[2].name: (path, shard)
        for path, shard in zip(job.inputs["prompts"], job.inputs["shards"], strict=True)
    }
    rows = (row for task, own in files.items() for row in _rows(job, task, *own))
    write_table(job.outputs["counterfactual_q"], rows)
    job.notes["output_format"] = FORMAT.stamp


def _rows(job: Job, task: str, prompts: Path, shard: Path) -> Iterator[Row]:
    own = job.settings["tasks"][task]
    scores, pairs = read_scores(job.input(f"{task}_scores")), read_pairs(job.input(f"{task}_pairs"))
    supported = read_bootstrap(job.input(f"{task}_bootstrap")).supported
    runs = resampled_outputs(shard, read_prompts(prompts), "test")
    found = {identity: by_prompt(agreement, run).mean() for identity, run in runs.items()}
    q = np.array([found.get(identity, np.nan) for identity in scores.circuits])
    verdict = Tolerance(**own["tolerance"]).order(q[pairs.first], q[pairs.second]) * pairs.f_order
    anchors = {
        f"{entry.method}_q": found[entry.circuit.identity]
        for entry in read_entries(job.inputs[f"{task}_circuits"])
        if entry.method in ("reference", "empty")
    }
    for method, pair_type in product(own["methods"], PAIR_TYPES):
        chosen = np.isin(pairs.group, pairs.groups_of([method], pair_type, None))
        for i, m in np.ndindex(verdict.shape[:2]):
            before, now = pairs.misranked[i, m, chosen], verdict[i, m, chosen]
            yield own["labels"] | {
                "method": method,
                "pair_type": pair_type,
                "intervention": INTERVENTIONS[i],
                "metric": scores.metrics[m],
                "pairs": chosen.sum(),
                "misranked": before.sum(),
                "survive": (before & (now < 0)).sum(),
                "become_ties": (before & (now == 0)).sum(),
                "supported": supported[i, m, chosen].sum(),
                "supported_survive": (supported[i, m, chosen] & (now < 0)).sum(),
                "misranked_anew": (~before & (now < 0)).sum(),
                **anchors,
            }
