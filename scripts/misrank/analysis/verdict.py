"""What a run has found, as typed values. `report/` puts them into words, and adds no judgement."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from misrank.analysis.cells import Row
from misrank.analysis.marks import Mark
from misrank.analysis.measures import Interval, Measurement
from misrank.tasks.frozen import Choice, Donors

FEW_PROMPTS = 50  # in a split, below which every result is noisy
_LITTLE_ROOM = 0.2  # in Q, between the empty circuit and the full one
_FAR_OVERSHOOT = 1.5  # times the model's own score
_COMPETENT = 0.6  # of the prompts, on which a model that does a task is right

Relation = Literal["better", "same", "undecided"]


@dataclass(frozen=True)
class Scope:
    """The prompts that a verdict rests on, and what the whole model does on them."""

    prompts: int
    split_sizes: list[int]
    templates: int
    donors: Donors
    distinct_donors: int | None  # if a file's own donors repeat
    from_file: bool
    choice: Choice
    confidence: float
    margin: float
    model_right: float  # how often its choice among the listed answers is; NaN without answers
    model_top_right: float
    empty: Measurement
    full_q: float
    notes: list[str]  # on how the prompts were read

    @property
    def is_small(self) -> bool:
        return min(self.split_sizes) < FEW_PROMPTS

    @property
    def has_little_room(self) -> bool:
        return self.full_q - self.empty.q.value < _LITTLE_ROOM

    def columns(self) -> Row:
        """What a table shows beside its circuits' measures."""
        return {
            "prompts": self.prompts,
            "empty_q": self.empty.q.value,
            "empty_top_token": self.empty.top_token.value,
            "model_right": self.model_right,
            "model_top_right": self.model_top_right,
            "templates": self.templates,
            "distinct_donors": self.distinct_donors,
        }

    @property
    def model_fails(self) -> bool:
        return self.model_right < _COMPETENT


class Lead(NamedTuple):
    """One decision between two contestants. Unless one is better, the larger score leads."""

    leader: str
    other: str
    relation: Relation
    gap: Interval

    @classmethod
    def of(cls, first: str, second: str, outcome: str, gap: Interval) -> Self:
        relation: Relation = "better" if outcome in ("first", "second") else outcome  # type: ignore[assignment]
        if outcome == "second" or (outcome != "first" and gap.value < 0):
            return cls(second, first, relation, Interval(-gap.value, -gap.high, -gap.low))
        return cls(first, second, relation, gap)

    @property
    def winner(self) -> str | None:
        return self.leader if self.relation == "better" else None


@dataclass(frozen=True)
class Pair:
    q: Lead
    top_token: Lead
    same_computation: bool = False
    other_donors: Donors | None = None
    with_other_donors: Lead | None = None
    reversed_template: str | None = None  # on which the one that does not lead is better
    rows_needed: int | None = None
    prompts_needed: int | None = None

    @property
    def top_token_dissents(self) -> bool:
        """Whether it has a winner that Q does not have."""
        return self.top_token.winner not in (None, self.q.winner)

    @property
    def other_donors_dissent(self) -> bool:
        other = self.with_other_donors
        return other is not None and other.winner not in (None, self.q.winner)


@dataclass(frozen=True)
class Standing:
    """Circuits, methods or curves, set against each other."""

    measured: dict[str, Measurement]  # by name, from the highest Q
    pairs: list[Pair]  # in the same order

    @property
    def best(self) -> str | None:
        winners = [pair.q.winner for pair in self.pairs]
        return next((n for n in self.measured if winners.count(n) == len(self.measured) - 1), None)

    @property
    def all_same(self) -> bool:
        return all(pair.q.relation == "same" for pair in self.pairs)

    @property
    def unbeaten(self) -> list[str]:
        beaten = {pair.q.other for pair in self.pairs if pair.q.winner}
        return [name for name in self.measured if name not in beaten]

    @property
    def top_pair(self) -> Pair:
        """The best and the next, or else the first two that neither beats."""
        if self.best:
            return next(pair for pair in self.pairs if pair.q.winner == self.best)
        return next((pair for pair in self.pairs if not pair.q.winner), self.pairs[0])

    @property
    def leading_pairs(self) -> list[Pair]:
        """Those on which the claim about the top rests."""
        top = self.top_pair
        others = [pair for pair in self.pairs if pair is not top]
        if self.all_same:
            return [top, *others]
        return [top, *(pair for pair in others if top.q.leader in pair.q[:2])]

    @property
    def further_than_empty(self) -> list[str]:
        return [name for name, measured in self.measured.items() if measured.is_further_than_empty]

    @property
    def is_qualified(self) -> bool:
        """Whether another measure speaks against what Q says of the top."""
        if not self.pairs:
            return bool(self.further_than_empty)
        top = self.top_pair.q
        praised = {top.leader} if top.winner else {top.leader, top.other}
        dissents = any(pair.top_token_dissents for pair in self.leading_pairs)
        return dissents or bool(praised & set(self.further_than_empty))


@dataclass(frozen=True)
class CircuitFacts:
    level: str
    size: int
    live_size: int
    random_q: float
    necessity: Interval
    random_necessity: float
    q_on_mistakes: float
    faithfulness: dict[str, dict[str, float]]  # by metric and intervention
    knows_its_prompts: bool  # whether it holds the hashes of those that it was found on
    warning: str | None  # on how its file was read


class EqualSize(NamedTuple):
    """The `size` that brings circuits with scores to another's."""

    size: int
    for_all: bool


@dataclass(frozen=True)
class CompareVerdict:
    between: Literal["circuits", "methods"]
    scope: Scope
    standing: Standing
    circuits: dict[str, CircuitFacts] = field(default_factory=dict)  # methods have none
    marks: list[Mark] = field(default_factory=list)
    mistakes: int = 0  # of the model, on the test prompts
    equal_size: EqualSize | None = None
    prompts_are_new: bool = True  # as far as the user has said

    @property
    def sizes_differ(self) -> bool:
        return len({(facts.level, facts.size) for facts in self.circuits.values()}) > 1


@dataclass(frozen=True)
class Recommendation:
    """The one circuit to take from some curves, measured on prompts that did not choose it."""

    name: str
    ranking: str
    level: str
    size: int
    reached: bool  # the wanted Q, on the prompts that chose it
    prompts: int
    measured: Measurement


@dataclass(frozen=True)
class CurveFacts:
    level: str
    q_by_size: list[tuple[float, int, int, float]]  # the share, size, live size and Q
    is_listed: bool  # as one point
    is_cut_short: bool
    areas: dict[str, Interval]  # each under the ranking that MIB reports it with
    overshoot: float = math.nan  # its largest faithfulness, if much of its CPR lies above 1
    seems_negated: bool = False
    first_tie: tuple[int, int] | None = None  # a size, and how many were chosen by their names

    @property
    def overshoots_far(self) -> bool:
        return self.overshoot >= _FAR_OVERSHOOT


class NoScale(NamedTuple):
    intervention: str
    metric: str
    intact: float
    empty: float


@dataclass(frozen=True)
class CurveVerdict:
    scope: Scope
    standing: Standing  # of the whole curves, by their means over the sizes
    curves: dict[str, CurveFacts]
    titles: dict[str, str]  # of each curve that was asked for
    metric: str  # of the areas that are shown
    q_level: float
    recommendation: Recommendation | None
    marks: list[Mark]
    no_scale: list[NoScale]


@dataclass(frozen=True)
class PoolVerdict:
    """Of some tasks' edits and discovered circuits."""

    tasks: list[str]
    mean_q: dict[str, dict[str, float]]  # by task and pool, from the highest
    marks: list[Mark]
    split_sizes: list[int]  # of the task with the fewest prompts
    lacks_units: bool  # to decide between its methods

    @property
    def is_small(self) -> bool:
        return min(self.split_sizes) < FEW_PROMPTS

    def leads_on(self, pool: str) -> list[str]:
        """The tasks on which no pool has a higher mean Q."""
        return [t for t, q in self.mean_q.items() if q.get(pool, -1) >= max(q.values()) - 1e-9]


@dataclass(frozen=True)
class RestorationVerdict:
    """Of one suite."""

    suite: str
    weights: str
    flipped: dict[str, tuple[int, int]]  # by condition, with the number of cases
    beats_controls: bool
    taken: int
    wanted: int


class Overlap(NamedTuple):
    """Of pairs of the seeds' circuits: the share of the larger one that the other has too."""

    seeds: int
    mean: float
    least: float
    in_all: int  # components


@dataclass(frozen=True)
class FindVerdict:
    scope: Scope  # of the test prompts
    standing: Standing  # of each method's circuit, and of any reference
    chosen: str  # the method whose circuit is handed over
    sizes: dict[str, tuple[int, str]]  # by name: how many components, and of which level
    size_was_given: bool
    reached: bool  # both levels, on the validation prompts
    good_size: int | None  # the smallest that did
    q_level: float
    kl_level: float
    overlap: Overlap | None

    def against(self, name: str) -> Pair:
        return next(pair for pair in self.standing.pairs if {self.chosen, name} == set(pair.q[:2]))
