"""Search a share of a task's cases, under the real restoration and both controls."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance
from misrank.restoration.cases import CONDITIONS, Case
from misrank.restoration.groups import eligible_groups, excluded_edges, wrong_prompts
from misrank.restoration.search import search
from misrank.runtime.job import Job, Progress
from misrank.scoring.splits import CachedSplit, open_splits
from misrank.storage.circuits import read_entries
from misrank.storage.records import read_record, write_record


def run(job: Job) -> None:
    cohort = map(Case.from_dict, read_record(job.input("cohort"))["cases"])
    own = [case for case in cohort if case.task == job.wildcards["task"]]
    cases = own[int(job.wildcards["part"]) :: job.settings["parts"]]
    found = []
    with ExitStack() as stack:
        if cases:
            splits = stack.enter_context(open_splits(job))
            circuits = {e.circuit.identity: e.circuit for e in read_entries(job.inputs["circuits"])}
        progress = Progress(len(cases) * len(CONDITIONS), "searches")
        for case in cases:
            for condition in CONDITIONS:
                if pair := (case.control if condition == "correct_pair" else case.pair):
                    both = circuits[pair.better], circuits[pair.worse]
                    record = _search(job.settings, splits, case, condition, *both)
                    found.append({"case": asdict(case), "condition": condition, **record})
                progress.advance()
    write_record(job.outputs["searches"], {"searches": found})


def _search(
    settings: Mapping[str, Any],
    splits: Mapping[str, CachedSplit],
    case: Case,
    condition: str,
    better: Circuit,
    worse: Circuit,
) -> dict[str, Any]:
    groups, edges = (
        eligible_groups(better, worse, settings["groups"]),
        excluded_edges(better, worse),
    )
    # A repair makes the better circuit win. The control reverses a ranking that was right.
    order = slice(None, None, -1 if condition == "correct_pair" else 1)

    def receivers(subset: tuple[str, ...]) -> list[str]:
        return [receiver for group in subset for receiver in groups[group]]

    @cache  # small levels often draw a subset twice
    def score(subset: tuple[str, ...], name: str) -> tuple[float, float]:
        cached, lenders = splits[name], None
        if condition == "wrong_prompt":
            lenders = wrong_prompts(cached.split, stream(settings["seed"], case.name, name))
        kl = np.zeros(2)
        for rows in cached.blocks:
            contexts = cached.contexts(case.intervention, rows, lenders)
            for context in contexts:
                runs = context.run_many([better, worse], cached.positions, receivers(subset))
                for index, logits in enumerate(runs):
                    readout = cached.read_out(rows, logits, f"In the case {case.name}, a circuit")
                    kl[index] += float(readout.kl.mean(-1).sum()) / len(contexts)
        first, second = (0.0 - kl / len(cached.split))[order].tolist()
        return first, second

    tolerance = Tolerance(settings["atol"], settings["rtol"])
    budget = settings["levels"], settings["attempts"]
    rows = []
    for attempt in search(list(groups), score, tolerance, *budget, settings["seed"], case.name):
        restored = receivers(attempt.groups)
        test = list(attempt.test or (None, None))
        scores = [*list(attempt.validation)[order], *test[order]]
        names = ("validation_better", "validation_worse", "test_better", "test_worse")
        rows.append(
            {
                "level": attempt.level,
                "attempt": attempt.attempt,
                "outcome": attempt.outcome,
                **dict(zip(names, scores, strict=True)),
                "edges": sum(edges[receiver] for receiver in restored),
                "groups": attempt.groups,
                "receivers": restored,
            }
        )
    return {"eligible_groups": len(groups), "attempts": rows}
