"""Deal a task's prompts into disjoint splits, and give each prompt its donors."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from misrank.core.errors import MisrankError
from misrank.core.seeding import stream
from misrank.tasks.base import Prompt, Task, Tokens
from misrank.tasks.frozen import FrozenPrompts, Split

Ids = NDArray[np.int64]
Donors = Literal["same_split", "counterfactual"]
DONORS: tuple[Donors, ...] = get_args(Donors)


@dataclass(frozen=True)
class Dealer:
    task: Task
    name: str
    seed: int
    donors: Donors
    donor_draws: int

    def freeze(self, sizes: Mapping[str, int]) -> FrozenPrompts:
        """Disjoint splits of these sizes. Each is drawn from a random stream of its own."""
        strata = {name: self._strata(size) for name, size in sizes.items()}
        self._check_capacity(Counter(stratum for split in strata.values() for stratum in split))
        taken: set[Tokens] = set()
        splits = {
            name: self._split(
                stream(self.seed, self.name, name), strata[name], taken, name != "bank"
            )
            for name in sizes
        }
        return FrozenPrompts(splits, list(self.task.positions), self.task.semantic_agreement)

    def discovery(self, frozen: FrozenPrompts, seed: int, size: int) -> Split:
        """A seed's prompts. They avoid the frozen splits, and ignore the other seeds."""
        strata, others = self._strata(size), frozen.splits.values()
        self._check_capacity(Counter([*strata, *(s for split in others for s in split.stratum)]))
        taken = {tuple(tokens) for split in others for tokens in split.tokens.tolist()}
        return self._split(stream(self.seed, self.name, "discovery", seed), strata, taken, True)

    def _strata(self, size: int) -> list[int]:
        """Each prompt's stratum. A stratum must hold a prompt, its donors, and one to spare."""
        order = stream(self.seed, self.name, "strata").permutation(self.task.strata).tolist()
        used = order[: max(1, size // max(5, self.donor_draws + 2))]
        return sorted(used[index % len(used)] for index in range(size))

    def _check_capacity(self, wanted: Counter[int]) -> None:
        for stratum, count in wanted.items():
            if count > (most := self.task.capacity(stratum)):
                where = f" in the stratum {stratum}" if len(self.task.strata) > 1 else ""
                raise MisrankError(
                    f"The task {self.name} can make at most {most:,} distinct prompts{where}, and "
                    f"the splits need {count:,}. Ask for fewer under `prompts`, or add words to "
                    "its lists."
                )

    def _split(self, rng: Generator, strata: list[int], taken: set[Tokens], donate: bool) -> Split:
        prompts: list[Prompt] = []
        while len(prompts) < len(strata):
            prompt = self.task.sample(rng, strata[len(prompts)])
            if prompt.tokens not in taken:
                taken.add(prompt.tokens)
                prompts.append(prompt)
        sequences = np.array([prompt.tokens for prompt in prompts])
        if not donate:
            donors = np.empty((0, len(prompts)), dtype=np.int64)
        elif self.donors == "counterfactual" and self.task.has_counterfactuals:
            sequences, donors = self._counterfactuals(rng, prompts, taken)
        else:
            donors = same_split_donors(rng, np.array(strata), self.donor_draws)
        options = np.array([prompt.options for prompt in prompts])
        positive = np.array([prompt.positive for prompt in prompts])
        return Split(sequences, donors, np.array(strata), options, positive)

    def _counterfactuals(
        self, rng: Generator, prompts: list[Prompt], taken: set[Tokens]
    ) -> tuple[Ids, Ids]:
        index_of = {prompt.tokens: index for index, prompt in enumerate(prompts)}

        def donor(prompt: Prompt) -> int:
            # A counterfactual can itself be a valid prompt, and must not be another split's.
            for _ in range(1000):
                tokens = self.task.counterfactual(rng, prompt.tokens)
                if tokens in index_of or tokens not in taken:
                    return index_of.setdefault(tokens, len(index_of))
            raise MisrankError(
                f"The task {self.name} has run out of donors. Add words to its lists."
            )

        draws = [[donor(prompt) for prompt in prompts] for _ in range(self.donor_draws)]
        if all(draw == draws[0] for draw in draws):  # nothing random: one draw has the same mean
            draws = draws[:1]
        return np.array(list(index_of)), np.array(draws)


def same_split_donors(rng: Generator, strata: Ids, draws: int) -> Ids:
    """[draw, prompt]: each prompt's donors are the next ones in a shuffled ring of its stratum.

    So they differ from it, and from each other where the ring is long enough. Every prompt is a
    donor once in each draw.
    """
    donors = np.empty((draws, len(strata)), dtype=np.int64)
    for stratum in np.unique(strata):
        ring = rng.permutation(np.flatnonzero(strata == stratum))
        for draw in range(draws):
            donors[draw, ring] = np.roll(ring, -(1 + draw % max(1, len(ring) - 1)))
    return donors
