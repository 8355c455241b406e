"""The runs that only decisions need: under the other kind of donor, and on fresh blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from misrank.analysis.betting import Standard
from misrank.analysis.contests import Contest, Pair, contests
from misrank.analysis.evidence import Samples, Scored, all_samples, look
from misrank.core.inventory import Entry
from misrank.scoring.in_memory import Scorer
from misrank.scoring.scores import Scores
from misrank.tasks.frozen import SCORED_SPLITS, Donors, FrozenPrompts, Split
from misrank.tasks.splits import Dealer

Open = list[tuple[Contest, list[Pair]]]  # the pairs that are still undecided


class Until(NamedTuple):
    """Blocks are drawn until every pair is decided, or there are this many prompts in all."""

    max_prompts: int
    standard: Standard


@dataclass(frozen=True)
class Supply:
    """Where other donors and more prompts come from. A file has no dealer, and no more prompts."""

    prompts: FrozenPrompts
    donor_draws: int
    dealer: Dealer | None = None
    seen: Sequence[Split] = ()  # on which circuits were found

    def with_other_donors(self) -> dict[Donors, dict[str, Split]]:
        prompts = self.prompts
        if prompts.donors == "counterfactual":
            found = {
                name: prompts.splits[name].with_rings(self.donor_draws) for name in SCORED_SPLITS
            }
            usable: dict[str, Split] = {name: own for name, own in found.items() if len(own)}
            return {"rings": usable} if usable else {}
        if self.dealer and self.dealer.task.has_counterfactuals:
            dealer = replace(self.dealer, donors="counterfactual")
            return {dealer.donors: {s: dealer.with_donors(prompts, s) for s in SCORED_SPLITS}}
        return {}

    def blocks(self, donors: Donors, max_prompts: int) -> Iterator[Split]:
        if not self.dealer:
            return
        count = sum(len(self.prompts.splits[name]) for name in SCORED_SPLITS)
        earlier = [*self.prompts.splits.values(), *self.seen]
        for block in replace(self.dealer, donors=donors).blocks(earlier):
            if (count := count + len(block)) > max_prompts:
                return
            yield block


def score_further(
    scorer: Scorer,
    supply: Supply,
    entries: Sequence[Entry],
    scores: Scores,
    until: Until | None,
    report: Callable[[Donors, int, int], None],
) -> Samples:
    """`report` is told the prompts so far and the pairs that are undecided."""
    by_identity = {entry.circuit.identity: entry.circuit for entry in entries}
    everything = [(contest, contest.pairs) for contest in contests(entries, scores.circuits)]
    if not everything:
        return {}

    def run(split: Split, open_: Open) -> Scored:
        needed = sorted(
            {i for c, pairs in open_ for pair in pairs for n in pair for i in c.members[n]}
        )
        agreement = np.full((len(scores.circuits), len(split)), np.nan)
        agreement[needed] = scorer.agreement(
            [by_identity[scores.circuits[i]] for i in needed], split
        )
        return Scored(split, agreement)

    further: Samples = {
        kind: {name: run(split, everything) for name, split in splits.items()}
        for kind, splits in supply.with_other_donors().items()
    }
    if not until:
        return further
    for kind, first in all_samples(supply.prompts, scores, further).items():
        looks, open_, blocks = (
            [look(first.values(), kind)],
            everything,
            supply.blocks(kind, until.max_prompts),
        )
        while True:
            found = (
                (c, c.decide(looks, until.standard, pairs, first_look=-1)) for c, pairs in open_
            )
            open_ = [(c, [pair for pair, d in own if d.outcome == "undecided"]) for c, own in found]
            count = sum(len(pairs) for _, pairs in open_)
            report(kind, sum(one.prompts for one in looks), count)
            if not (count and (block := next(blocks, None))):
                break
            scored = further.setdefault(kind, {})[str(len(looks))] = run(block, open_)
            looks.append(look([scored], kind))
    return further
