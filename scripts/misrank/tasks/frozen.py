"""Prompts once they are frozen: arrays that every circuit, method and intervention shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from misrank.core.padding import row_keys
from misrank.core.seen import Seen

ScoredSplit = Literal["validation", "test"]
SCORED_SPLITS: tuple[ScoredSplit, ...] = get_args(ScoredSplit)
# docs/decisions.md describes them. A file's donor column counts as counterfactuals.
Donors = Literal["same_split", "rings", "counterfactual"]
DONORS: tuple[Donors, ...] = get_args(Donors)
# What Q counts: the model's choice among the listed answers, any right answer, or its top token.
Choice = Literal["listed", "right", "top"]


@dataclass(frozen=True)
class Split:
    sequences: NDArray[np.int64]  # [sequence, position]: prompts by length, then donors; padded
    donors: NDArray[np.int64]  # [draw, prompt]: indices into `sequences`
    stratum: NDArray[np.int64]  # [prompt]
    options: NDArray[np.int64]  # [prompt, scored position, option]: the ids in P and N; padded
    positive: NDArray[np.bool_]  # [prompt, scored position, option]: whether it is in P

    def __len__(self) -> int:
        return len(self.stratum)

    @property
    def tokens(self) -> NDArray[np.int64]:
        """[prompt, position]"""
        return self.sequences[: len(self)]

    def units(self, donors: Donors) -> NDArray[np.int64]:
        """[prompt]: its independent unit, counted from 0. Prompts that share donors are in one."""
        if donors == "counterfactual":
            return _row_units([self])
        # The first draw goes round each ring, so its smallest member names it.
        ring, ahead = np.arange(len(self)), self.donors[0]
        for _ in range(len(self).bit_length()):
            ring, ahead = np.minimum(ring, ring[ahead]), ahead[ahead]
        return np.unique(ring, return_inverse=True)[1]

    def part(self, rows: NDArray[np.int64], draw: int) -> "Split":
        """Some of the prompts, followed by their donors of one draw."""
        sequences = self.sequences[np.concatenate([rows, self.donors[draw, rows]])]
        donors = np.arange(len(rows))[None] + len(rows)
        return Split(sequences, donors, self.stratum[rows], self.options[rows], self.positive[rows])

    def spread_rows(self, most: int) -> NDArray[np.int64]:
        """Up to so many, evenly through the lengths and strata."""
        return np.unique(np.linspace(0, len(self) - 1, most).round().astype(np.int64))

    def with_rings(self, draws: int) -> "Split":
        """The same prompts, with each other as donors. One alone in its stratum is left out."""
        kept = np.bincount(self.stratum)[self.stratum] > 1
        stratum = self.stratum[kept]
        donors = ring_donors(stratum, draws)
        return Split(self.tokens[kept], donors, stratum, self.options[kept], self.positive[kept])


def joint_units(splits: Iterable[Split], donors: Donors) -> NDArray[np.int64]:
    """[prompt], through several splits."""
    if donors == "counterfactual":
        return _row_units(splits)
    units = np.empty(0, np.int64)
    for split in splits:
        units = np.append(units, units.max(initial=-1) + 1 + split.units(donors))
    return units


def _row_units(splits: Iterable[Split]) -> NDArray[np.int64]:
    """Each prompt with its donor is a unit, which also holds the row that swaps the two."""
    unit_of: dict[frozenset[bytes], int] = {}
    units = []
    for split in splits:
        prompts, donors = row_keys(split.tokens), row_keys(split.sequences[split.donors[0]])
        for pair in zip(prompts, donors, strict=True):
            units.append(unit_of.setdefault(frozenset(pair), len(unit_of)))
    return np.array(units, np.int64)


def ring_donors(strata: NDArray[np.int64], draws: int) -> NDArray[np.int64]:
    """[draw, prompt], for prompts in random order: closed rings of `draws` + 1 neighbours.

    A remainder joins its stratum's last ring.
    """
    rings = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        rings += np.split(members, range(draws + 1, len(members) - draws, draws + 1))
    return next_in_ring(rings, draws)


def next_in_ring(rings: list[NDArray[np.int64]], draws: int) -> NDArray[np.int64]:
    """[draw, prompt]: each prompt's donors are the next ones in its ring.

    So they differ from it, and from each other where the ring is long enough. Every prompt is a
    donor once in each draw.
    """
    donors = np.empty((draws, sum(map(len, rings))), dtype=np.int64)
    for ring in rings:
        steps = 1 + np.arange(draws) % max(1, len(ring) - 1)
        donors[:, ring] = ring[(np.arange(len(ring)) + steps[:, None]) % len(ring)]
    return donors


@dataclass(frozen=True)
class FrozenPrompts:
    splits: dict[str, Split]
    positions: list[int]  # the scored ones
    semantic_agreement: bool
    notes: list[str] = field(default_factory=list)  # on how a user's file was read
    donors: Donors = "same_split"
    seen: Seen = frozenset()  # what the user's circuits were found on, and so was kept out
    templates: dict[str, list[str]] = field(default_factory=dict)  # by split, if a file names them

    @property
    def scored(self) -> list[Split]:
        """A file that was read for curves has all of them in `test`."""
        return [self.splits[name] for name in SCORED_SPLITS if name in self.splits]

    @property
    def choice(self) -> Choice:
        if not self.splits["test"].positive.size:
            return "top"
        return "right" if self.semantic_agreement else "listed"

    def units(self) -> NDArray[np.int64]:
        """[prompt], through all scored splits."""
        return joint_units(self.scored, self.donors)

    def only(self, name: ScoredSplit) -> "FrozenPrompts":
        """One split, which is then called `test`."""
        templates = {"test": self.templates[name]} if self.templates else {}
        return replace(self, splits={"test": self.splits[name]}, templates=templates)

    def for_curves(self) -> "FrozenPrompts":
        """Intervals need many units, so rings take the place of donors from a whole split."""
        if self.donors != "same_split":
            return self
        scored = {name: self.splits[name] for name in SCORED_SPLITS}
        rings: dict[str, Split] = {
            name: split.with_rings(len(split.donors)) for name, split in scored.items()
        }
        return replace(self, splits={**self.splits, **rings}, donors="rings")
