"""Made-up circuits whose true Q is known, on prompts that the real code deals and gives donors."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.decisions import Contest, decision_rows, looks
from misrank.analysis.measures import measurement
from misrank.inputs.dealing import Dealing, deal
from misrank.inputs.encoding import Encoded
from misrank.scoring.scores import Sample, with_every_measure
from misrank.tasks.base import Prompt, Task
from misrank.tasks.frozen import SCORED_SPLITS
from misrank.tasks.splits import Dealer
from misrank.tasks.templates import Templates

CRITERIA = DecisionCriteria(0.95, 0.02)
CAUSES = ("prompt", "donor", "both")


class Numbers(Task):
    """A prompt is one random number."""

    def capacity(self, stratum):
        return 2**40

    def sample(self, rng, stratum):
        return Prompt((int(rng.integers(2**40)),), [[0]], [[True]])

    def counterfactual(self, rng, tokens):
        return (int(rng.integers(2**40)),)

    def decode(self, tokens):
        return str(tokens)


def uniform(keys):
    """A fixed number in [0, 1) for each key, by SplitMix64's mixing."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return (keys ^ (keys >> np.uint64(31))) / 2.0**64


@dataclass
class World:
    q: list  # each circuit's
    cause: str  # what decides whether a circuit agrees
    seed: int

    def __post_init__(self):
        members = {f"c{index}": [index] for index in range(len(self.q))}
        self.contest = Contest("circuits", members, members)

    def scored(self, split):
        ids = split.sequences[:, 0].astype(np.uint64)
        prompt, donor = ids[: len(split)], ids[split.donors]
        key = {"prompt": prompt + 0 * donor, "donor": donor, "both": prompt * 2**23 + donor}
        salt = np.arange(len(self.q), dtype=np.uint64)[:, None, None] * 0x9E3779B97F4A7C15
        agrees = uniform(key[self.cause] + salt) < np.array(self.q)[:, None, None]
        return Sample(split, with_every_measure({"agreement": agrees.mean(1)}))

    def drawn(self, count, donors="rings"):
        """That many looks at a built-in task: 200 prompts, and then block after block."""
        dealer = Dealer(Numbers(), "numbers", self.seed, donors, 3)
        splits = dealer.freeze({"validation": 100, "test": 100}).splits
        blocks = islice(dealer.blocks(splits.values()), count - 1)
        splits |= {str(number): block for number, block in enumerate(blocks, 1)}
        return {name: self.scored(split) for name, split in splits.items()}

    def file(self, rows):
        """The first rows of one endless file, with three lengths."""
        ids = np.random.default_rng(self.seed).integers(2**40, size=rows).tolist()
        prompts = [
            Encoded(i, (x,) * (1 + x % 3), (), (0,), (1,), "", "") for i, x in enumerate(ids)
        ]
        splits = deal(prompts, Dealing(Path("made up"), 0, 0, 3)).splits
        return {name: self.scored(splits[name]) for name in SCORED_SPLITS}

    def row(self, parts):
        """The first pair's, as decisions.csv has it for a file."""
        return next(decision_rows(self.contest, {"rings": parts}, CRITERIA, 0.8))

    def decision(self, parts):
        ((_, found),) = self.contest.decide(looks(parts, "rings"), CRITERIA, [("c0", "c1")])
        return found

    def claims_a_winner(self, parts, units="rings"):
        """`units="counterfactual"` wrongly takes each prompt as a unit."""
        own = looks(parts, units)
        pairs = self._promising(np.concatenate([look.units for look in own], axis=1))
        found = self.contest.decide(own, CRITERIA, pairs)
        return any(decision.outcome in ("first", "second") for _, decision in found)

    def _promising(self, units):
        """To save time: no pair gets a winner unless a single stake reaches the goal."""
        count, pairs = len(units), []
        goal, stakes = np.log(count * (count - 1) / 0.05), 0.95 / 2 ** np.arange(6)
        for a in range(count):
            wealth = np.log1p(stakes[:, None, None] * (units[a] - units)).cumsum(-1)
            pairs += [(f"c{a}", f"c{b}") for b in np.flatnonzero(wealth.max((0, 2)) >= goal - 1e-6)]
        return pairs


def false_claims(seed, templates, prompts=400, effect=0.0):
    """What is claimed of two circuits, in a file whose donors decide. Without `effect` it is false.

    The first is better on one template, and on the others the two are equal. So are they in their
    top tokens, and the first is as far from the model as the empty circuit.
    """
    rng, world = np.random.default_rng(seed), World([0.5] * 4, "donor", seed)
    parts, template = world.file(prompts * 5 // 4), []
    for name, (split, measures) in parts.items():
        template += (chosen := rng.integers(templates, size=len(split))).tolist()
        agreement, top_token = measures["agreement"][:2].copy(), measures["agreement"][2:].copy()
        agreement[0, chosen == 0], agreement[1, chosen == 0] = 1, 0
        agreement[1, chosen == 1] += (1 - agreement[1, chosen == 1]) * 3 * effect
        top_token[1] += (1 - top_token[1]) * 2 * effect
        skewed = rng.lognormal(size=(2, len(split)))[:, split.donors].mean(1)
        kl = -skewed * [[1 + 5 * effect], [1]]
        parts[name] = Sample(split, {"agreement": agreement, "top_token": top_token, "kl": kl})
    present, of_prompt = np.unique(template, return_inverse=True)
    named = Templates(of_prompt, [f"t{index}" for index in present])
    contest = World([0, 0], "donor", seed).contest
    row = next(decision_rows(contest, {"rings": parts}, CRITERIA, 0.8, named))
    by_unit = {name: looks(parts, "rings", name)[0].units for name in parts["test"].measures}
    first = measurement({name: units[0] for name, units in by_unit.items()}, by_unit["kl"][1], 0.95)
    return {
        "a template goes the other way": row["gap"] > 0 and bool(row["reversed_template"]),
        "the top token has a winner": row["top_outcome"] in ("first", "second"),
        "further than the empty circuit": first.is_further_than_empty,
    }
