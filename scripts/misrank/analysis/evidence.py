"""What decisions rest on: each circuit's agreement, by independent unit and by look."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from misrank.core.tolerance import Floats
from misrank.scoring.scores import Scores
from misrank.tasks.frozen import SCORED_SPLITS, Donors, FrozenPrompts, Split


class Scored(NamedTuple):
    split: Split
    agreement: Floats  # [circuit, prompt], under resampling; NaN where a circuit was not run


# By kind of donor, and then by `validation`, `test` or a later block's number.
Samples = dict[Donors, dict[str, Scored]]


class Look(NamedTuple):
    """Units that arrive together."""

    units: Floats  # [circuit, unit]
    prompts: int


def all_samples(prompts: FrozenPrompts, scores: Scores, further: Samples) -> Samples:
    """The task's own donors come first. Nothing was chosen on either split, so both count."""
    own: dict[str, Scored] = {
        s: Scored(prompts.splits[s], scores.values[s][scores.baseline]) for s in SCORED_SPLITS
    }
    others = {kind: parts for kind, parts in further.items() if kind != prompts.donors}
    return {prompts.donors: {**own, **further.get(prompts.donors, {})}, **others}


def looks(parts: Mapping[str, Scored], donors: Donors) -> list[Look]:
    blocks = sorted((name for name in parts if name not in SCORED_SPLITS), key=int)
    groups: list[list[str]] = [
        [name for name in SCORED_SPLITS if name in parts],
        *([name] for name in blocks),
    ]
    return [look([parts[name] for name in names], donors) for names in groups]


def look(parts: Iterable[Scored], donors: Donors) -> Look:
    parts = list(parts)
    units = [unit_means(part.agreement, part.split.units(donors)) for part in parts]
    return Look(np.concatenate(units, axis=1), sum(len(part.split) for part in parts))


def unit_means(values: Floats, unit: np.ndarray) -> Floats:
    """[row, prompt] -> [row, unit]"""
    return np.array([np.bincount(unit, row) for row in values]) / np.bincount(unit)
