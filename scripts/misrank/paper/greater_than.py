"""Other conventions for Greater-Than under resampling, each of which changes one thing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from misrank.core.tolerance import Floats
from misrank.scoring.metrics import pd
from misrank.scoring.outputs import Metric, Outputs, agreement, kl
from misrank.scoring.scores import Scores
from misrank.tasks.frozen import FrozenPrompts, Split


@dataclass(frozen=True)
class Variant:
    donors: str = "same_split"
    draws: int | None = None  # how many of the donor draws count; by default all
    years: range = range(100)  # prompts that start in other years are left out; donors are not
    answer: str = "best ending"


VARIANTS = {
    "default": Variant(),
    "counterfactual donors": Variant(donors="counterfactual"),
    "one donor": Variant(draws=1),
    "years 10-89": Variant(years=range(10, 90)),
    "years 02-49": Variant(years=range(50)),
    "years 50-98": Variant(years=range(50, 100)),
    "P outweighs N": Variant(answer="weight"),
    "top token is in P": Variant(answer="top token"),
    "intact model's ending": Variant(answer="intact"),
}


def variant_scores(
    variant: Variant, prompts: FrozenPrompts, runs: Mapping[str, Mapping[str, Outputs]]
) -> Scores | None:
    """From each split's runs, by circuit. None if no prompt of a split is left."""
    circuits, values = sorted(runs["test"]), {}
    for name, own in runs.items():
        split = prompts.splits[name]
        # The endings up to and including the start year are N.
        kept = np.isin((~split.positive[:, 0]).sum(-1) - 1, variant.years)
        if not kept.any():
            return None
        by_position = [
            [metric(own[circuit])[: variant.draws] for circuit in circuits]
            for metric in (kl, _is_right(variant.answer, split))
        ]
        values[name] = np.array([by_position]).mean(-1).mean(-2)[..., kept]
    return Scores(circuits, ["kl", "agreement"], values, {})


def _is_right(answer: str, split: Split) -> Metric:
    def top_token(outputs: Outputs) -> Floats:
        return ((outputs.top_token[..., None] == split.options) & split.positive).any(-1) * 1.0

    readings: dict[str, Metric] = {
        "best ending": agreement,
        "weight": lambda outputs: (pd(outputs) > 0).astype(np.float64),
        "top token": top_token,
        "intact": lambda outputs: agreement(replace(outputs, semantic_agreement=False)),
    }
    return readings[answer]
