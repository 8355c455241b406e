"""The worst misranked pairs of a task: how the two circuits differ, and on which prompts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from misrank.core.inventory import Entry
from misrank.scoring.scores import Scores

PAIRS, PROMPTS, COMPONENTS = 3, 5, 40


def worst_pairs(
    misranked: pd.DataFrame, entries: Sequence[Entry], scores: Scores, test_prompts: Sequence[str]
) -> list[dict[str, Any]]:
    by_identity = {entry.circuit.identity: entry for entry in reversed(entries)}
    ordered = misranked.sort_values("deficit_pp", ascending=False, kind="stable")
    found = []
    for _, cells in list(ordered.groupby(["better", "worse"], sort=False))[:PAIRS]:
        first = cells.iloc[0]
        better, worse = by_identity[first["better"]], by_identity[first["worse"]]
        q = scores.q_by_prompt[[scores.circuits.index(first[side]) for side in ("better", "worse")]]
        gap = q[0] - q[1]
        shown = [index for index in np.argsort(-gap, kind="stable")[:PROMPTS] if gap[index] > 0]
        own = {"deficit_pp": first["deficit_pp"], "differing_prompts": int((gap != 0).sum())}
        own["fooled"] = sorted(set(cells["metric"] + " under " + cells["intervention"]))
        own["sides"] = (
            _side(better, worse, first["q_better"]),
            _side(worse, better, first["q_worse"]),
        )
        found.append(own | {"prompts": [(test_prompts[index], *q[:, index]) for index in shown]})
    return found


def _side(entry: Entry, other: Entry, q: float) -> dict[str, Any]:
    own = sorted(set(entry.circuit.components) - set(other.circuit.components))
    origin = [f"{key} {entry.origin[key]}" for key in ("swaps", "seed") if key in entry.origin]
    name = entry.origin.get("name") or ", ".join([entry.method, *origin])
    listed = {"count": len(own), "components": own[:COMPONENTS]}
    return {"name": name, "identity": entry.circuit.identity, "q": q, **listed}
