"""Prompts once they are frozen: arrays that every circuit, method and intervention shares."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

ScoredSplit = Literal["validation", "test"]
SCORED_SPLITS: tuple[ScoredSplit, ...] = get_args(ScoredSplit)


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


@dataclass(frozen=True)
class FrozenPrompts:
    splits: dict[str, Split]
    positions: list[int]  # the scored ones
    semantic_agreement: bool
    notes: list[str] = field(default_factory=list)  # on how a user's file was read
