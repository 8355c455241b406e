"""Who is compared with whom: a user's circuits, and the discovery methods."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Literal, NamedTuple

import numpy as np

from misrank.analysis.betting import Bet, Outcome, Standard
from misrank.analysis.evidence import Look
from misrank.analysis.pairs import pools
from misrank.core.circuit import Circuit
from misrank.core.inventory import GIVEN_POOLS, Entry
from misrank.engine.wiring import Setting

Pair = tuple[str, str]


class Decision(NamedTuple):
    bet: Bet
    prompts: int
    same_computation: bool

    @property
    def outcome(self) -> Outcome:
        return "same" if self.same_computation else self.bet.outcome

    def row(self) -> dict[str, object]:
        low, high = (0.0, 0.0) if self.same_computation else self.bet.interval
        gaps = {"gap": self.bet.gap, "gap_low": low, "gap_high": high}
        return {"outcome": self.outcome, **gaps, "units": self.bet.units}


@dataclass(frozen=True)
class Contest:
    between: Literal["circuits", "methods"]
    members: dict[str, list[int]]  # each contestant's circuits, whose mean is its score
    computation: dict[str, object]  # equal for contestants that must score alike on any prompt

    @property
    def pairs(self) -> list[Pair]:
        return list(combinations(self.members, 2))

    def decide(
        self, looks: Sequence[Look], standard: Standard, pairs: Iterable[Pair], first_look: int = 0
    ) -> Iterator[tuple[Pair, Decision]]:
        """A pair's decision stands from the first look that gives one."""
        units = np.concatenate([look.units for look in looks], axis=1)
        score = {name: units[own].mean(0) for name, own in self.members.items()}
        counts = accumulate(look.units.shape[1] for look in looks)
        ends = list(zip(counts, accumulate(look.prompts for look in looks), strict=True))
        for a, b in pairs:
            for end, prompts in ends[first_look:]:
                bet = Bet(score[a][:end] - score[b][:end], standard, len(score))
                decision = Decision(bet, prompts, self.computation[a] == self.computation[b])
                if decision.outcome != "undecided":
                    break
            yield (a, b), decision


def users_circuits(entries: Iterable[Entry]) -> dict[str, Circuit]:
    """By name. A reference is among them only if there is another to set it against."""
    own = [entry for entry in entries if entry.method in ("reference", "user")]
    has_any = any(entry.method == "user" for entry in own)
    return {entry.origin.get("name", "reference"): entry.circuit for entry in own if has_any}


def contests(entries: Sequence[Entry], identities: Sequence[str]) -> list[Contest]:
    methods = {
        method: [found[0].circuit for _, found in sorted(pool.items())]
        for method, pool in pools(entries).items()
        if method not in ("reference", *GIVEN_POOLS)
    }
    circuits = {name: [circuit] for name, circuit in users_circuits(entries).items()}

    def contest(
        between: Literal["circuits", "methods"], sides: dict[str, list[Circuit]]
    ) -> Contest:
        wire = Setting(entries[0].circuit.graph, resample=True, all_scored=True).wire
        computation: dict[str, object] = {
            name: sorted(
                (own.logits, [*own.live.items()]) for own in map(wire, (c.mask for c in side))
            )
            for name, side in sides.items()
        }
        members = {name: [identities.index(c.identity) for c in own] for name, own in sides.items()}
        return Contest(between, members, computation)

    found = [contest("circuits", circuits)] if len(circuits) > 1 else []
    return found + ([contest("methods", methods)] if len(methods) > 1 else [])
