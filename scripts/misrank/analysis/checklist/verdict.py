"""The answers about one circuit, as typed values. `report/` puts them into words."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from misrank.analysis.measures import Interval, Measurement
from misrank.analysis.verdict import Scope

# A `yes` and a `no` both need evidence.
Status = Literal["yes", "no", "unclear"]


class Gap(NamedTuple):
    """Between two circuits, or two sets of prompts."""

    q: Interval
    kl: Interval  # in KL recovered

    def columns(self, name: str) -> dict[str, float]:
        return self.q.columns(f"q_{name}") | self.kl.columns(f"kl_{name}")


@dataclass(frozen=True)
class Enough:
    status: Status
    measured: Measurement
    q_level: float  # times the full graph's
    kl_level: float
    rank: int  # among the random circuits and it, from 1. It loses ties
    randoms: int
    best_random_q: float


@dataclass(frozen=True)
class Needed:
    status: Status
    necessity: Interval
    control: float
    beyond_control: Interval


@dataclass(frozen=True)
class Minimal:
    status: Status
    spare: int
    dead: int  # among those, on no path
    loss: Gap  # on the test prompts
    largest_q_loss: float  # that those allow
    largest_kl_loss: float
    test_units: int
    is_confirmed: bool  # that both are within the margin
    is_too_costly: bool  # beyond noise
    measured: Measurement  # of what is left


@dataclass(frozen=True)
class Complete:
    status: Status
    is_the_model: bool
    sets: int  # that were tried
    worst: list[str]
    model_q: float
    circuit_q: float
    gap: Gap  # the model's lead
    unharmed_gap: float  # in Q, with nothing knocked out
    doubt: tuple[list[str], Interval] | None  # another set that did not pass, and its gap in Q
    missing: list[str]
    closed: Gap | None  # by all of those together


@dataclass(frozen=True)
class Failures:
    status: Status  # `no` if a template fails. There is no `yes`
    worst_prompt: str
    model_token: str
    circuit_token: str
    tail: float  # the KL divergence that a tenth of the prompts exceed, over the empty circuit's
    template: str | None  # the weakest on the validation prompts
    template_gap: Gap | None  # on the test prompts, from the other templates


@dataclass(frozen=True)
class CarriesOver:
    status: Status
    file: str
    prompts: int
    measured: Measurement
    gap: Gap  # from the first prompts
    by_top_token: bool  # in place of Q, which counts something else there


@dataclass(frozen=True)
class Stable:
    status: Status
    circuits: int
    level: str
    overlap: float  # with the others, on average
    by_chance: float
    core: int
    measured: Measurement  # of the core
    loss: Gap


class NodeFacts(NamedTuple):
    name: str
    value: Interval
    token: str  # at which it matters most
    attends_to: str | None = None  # the token, other than BOS
    attends_to_answer: bool = False
    attention: float = 0


@dataclass(frozen=True)
class ExamineVerdict:
    name: str
    size: int
    level: str
    nodes: int
    scope: Scope
    enough: Enough
    needed: Needed
    minimal: Minimal
    complete: Complete
    failures: Failures
    carries_over: list[CarriesOver]
    stable: Stable | None
    most_needed: NodeFacts | None  # by KL recovered
    most_raising: NodeFacts | None  # the answer's logit
    score: str  # of the effects at positions
    untraced_templates: int
    knows_its_prompts: bool
    notes: list[str]
