"""Which of two circuits or methods is better, from their agreement on independent units."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from misrank.analysis import verdict
from misrank.analysis.betting import Bet, DecisionCriteria, Outcome
from misrank.analysis.cells import Row
from misrank.analysis.measures import Interval, Measurement
from misrank.analysis.pairs import pools
from misrank.analysis.scope import MOST_TEMPLATES
from misrank.analysis.verdict import Lead, Standing
from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.inventory import GIVEN_POOLS, Entry
from misrank.core.tolerance import Floats
from misrank.engine.wiring import Setting
from misrank.scoring.scores import Sample, Samples
from misrank.tasks.frozen import SCORED_SPLITS, Donors, joint_units
from misrank.tasks.templates import Templates


class Look(NamedTuple):
    """Units that arrive together."""

    units: Floats  # [circuit, unit]
    prompts: int


def looks(parts: Mapping[str, Sample], donors: Donors, measure: str = "agreement") -> list[Look]:
    blocks = sorted((name for name in parts if name not in SCORED_SPLITS), key=int)
    groups: list[list[str]] = [
        [name for name in SCORED_SPLITS if name in parts],
        *([name] for name in blocks),
    ]
    return [look([parts[name] for name in names], donors, measure) for names in groups]


def look(parts: Iterable[Sample], donors: Donors, measure: str = "agreement") -> Look:
    parts = list(parts)
    values = np.concatenate([part.measures[measure] for part in parts], axis=1)
    unit = joint_units([part.split for part in parts], donors)
    return Look(unit_means(values, unit), len(unit))


def unit_means(values: Floats, unit: np.ndarray) -> Floats:
    """[row, prompt] -> [row, unit]"""
    sizes = np.bincount(unit)
    return np.array([np.bincount(unit, row) for row in values]).reshape(-1, len(sizes)) / sizes


Names = tuple[str, str]


class BlockLimit(NamedTuple):
    """Blocks are drawn until every pair is decided, or there are this many prompts in all."""

    max_prompts: int
    standard: DecisionCriteria  # provenance records hold it under this name


class Decision(NamedTuple):
    bet: Bet  # on all the units
    deciding: Bet  # on those of the first look that gave an outcome
    prompts: int
    same_computation: bool = False

    @property
    def outcome(self) -> Outcome:
        return "same" if self.same_computation else self.deciding.outcome

    @property
    def gap(self) -> Interval:
        if self.same_computation:
            return Interval(self.bet.gap, 0.0, 0.0)
        low, high = self.bet.interval
        if self.deciding is not self.bet:  # the intervals of all looks hold together
            earlier = self.deciding.interval
            low = min(max(low, earlier[0]), self.bet.gap)
            high = max(min(high, earlier[1]), self.bet.gap)
        return Interval(self.bet.gap, low, high)

    def row(self) -> Row:
        return {"outcome": self.outcome, **self.gap.columns("gap"), "units": self.bet.units}


@dataclass(frozen=True)
class Contest:
    between: Literal["circuits", "methods"]
    members: dict[str, list[int]]  # each contestant's circuits, whose mean is its score
    computation: dict[str, object]  # equal for contestants that must score alike on any prompt

    @property
    def pairs(self) -> list[Names]:
        return list(combinations(self.members, 2))

    @property
    def circuits(self) -> set[int]:
        return {index for members in self.members.values() for index in members}

    def decide(
        self,
        looks: Sequence[Look],
        criteria: DecisionCriteria,
        pairs: Iterable[Names] | None = None,
    ) -> Iterator[tuple[Names, Decision]]:
        """A pair's decision stands from the first look that gives one."""
        units = np.concatenate([look.units for look in looks], axis=1)
        score = {name: units[places].mean(0) for name, places in self.members.items()}
        ends = list(accumulate(look.units.shape[1] for look in looks))
        prompts = sum(look.prompts for look in looks)
        for a, b in self.pairs if pairs is None else pairs:
            differences = score[a] - score[b]
            bet = Bet(differences, criteria, len(score))
            earlier = (Bet(differences[:end], criteria, len(score)) for end in ends[:-1])
            deciding = next(
                (earlier_bet for earlier_bet in earlier if earlier_bet.outcome != "undecided"), bet
            )
            yield (
                (a, b),
                Decision(bet, deciding, prompts, self.computation[a] == self.computation[b]),
            )


def users_circuits(entries: Iterable[Entry]) -> dict[str, Circuit]:
    """By name. A reference is among them only if there is another to set it against."""
    given = [entry for entry in entries if entry.method in ("reference", "user")]
    has_any = any(entry.method == "user" for entry in given)
    return {(entry.name or "reference"): entry.circuit for entry in given if has_any}


def contests(entries: Sequence[Entry], identities: Sequence[str]) -> list[Contest]:
    methods = {
        method: [same_circuit[0].circuit for _, same_circuit in sorted(pool.items())]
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
                (wiring.logits, [*wiring.live.items()])
                for wiring in map(wire, (c.mask for c in side))
            )
            for name, side in sides.items()
        }
        members = {
            name: [identities.index(c.identity) for c in side] for name, side in sides.items()
        }
        return Contest(between, members, computation)

    held = []
    if len(circuits) > 1:
        held.append(contest("circuits", circuits))
    if len(methods) > 1:
        held.append(contest("methods", methods))
    return held


_OF_OTHER = ("donors", "outcome", "gap", "gap_low", "gap_high", "units", "prompts")


def undecided_pairs(
    contests: Sequence[Contest], samples: Samples, criteria: DecisionCriteria
) -> int:
    return sum(
        decision.outcome == "undecided"
        for (kind, parts), contest in product(samples.items(), contests)
        for _, decision in contest.decide(looks(parts, kind), criteria)
    )


def decision_rows(
    contest: Contest,
    samples: Samples,
    criteria: DecisionCriteria,
    scored_share: float,
    templates: Templates | None = None,
) -> Iterator[Row]:
    """`scored_share` is the share of new rows that would go to validation or test."""

    def decided(kind: Donors, measure: str = "agreement") -> dict[Names, Decision]:
        return dict(contest.decide(looks(samples[kind], kind, measure), criteria))

    def row(decision: Decision, kind: Donors) -> Row:
        return decision.row() | {"prompts": decision.prompts, "donors": kind}

    kind, *other_kinds = samples
    by_top_token = decided(kind, "top_token")
    by_other_kind = {k: decided(k) for k in other_kinds}
    ring = len(samples[kind]["test"].split.donors) + 1 if kind == "rings" else 1
    q = np.concatenate([look.units for look in looks(samples[kind], kind)], axis=1).mean(1)
    by_template = _looks_by_template(samples[kind], kind, templates) if templates else {}
    for pair, decision in decided(kind).items():
        # Under `same_split` a stratum is one unit, however many prompts it has.
        is_open = decision.outcome == "undecided" and kind != "same_split"
        more = _more_prompts(decision, ring) if is_open else math.inf
        other = next((row(by_pair[pair], name) for name, by_pair in by_other_kind.items()), {})
        yield {
            "first": pair[0],
            "second": pair[1],
            **row(decision, kind),
            "rows_needed": rounded_up(more / scored_share),
            "prompts_needed": rounded_up(decision.prompts + more),
            "margin": criteria.margin,
            "between": contest.between,
            "same_computation": decision.same_computation,
            **{f"other_{key}": other.get(key, pd.NA) for key in _OF_OTHER},
            "first_q": q[contest.members[pair[0]]].mean(),
            "second_q": q[contest.members[pair[1]]].mean(),
            "top_outcome": by_top_token[pair].outcome,
            **by_top_token[pair].gap.columns("top_gap"),
            "reversed_template": reversed_template(contest, pair, decision, by_template, criteria),
        }


def _looks_by_template(
    parts: Mapping[str, Sample], donors: Donors, templates: Templates
) -> dict[str, Look]:
    """A ring can hold several templates. Its prompts of each are a unit of that one."""
    agreement = np.concatenate([part.measures["agreement"] for part in parts.values()], axis=1)
    return template_looks(
        agreement, joint_units([p.split for p in parts.values()], donors), templates
    )


def template_looks(agreement: Floats, unit: np.ndarray, templates: Templates) -> dict[str, Look]:
    """`agreement` is [circuit, prompt]."""
    if not 2 <= len(templates.names) <= MOST_TEMPLATES:
        return {}
    by_template = {}
    for index, name in enumerate(templates.names):
        chosen = templates.of_prompt == index
        renumbered = np.unique(unit[chosen], return_inverse=True)[1]
        by_template[name] = Look(unit_means(agreement[:, chosen], renumbered), int(chosen.sum()))
    return by_template


def reversed_template(
    contest: Contest,
    pair: Names,
    overall: Decision,
    looks: Mapping[str, Look],
    criteria: DecisionCriteria,
) -> str:
    """The first template on which the one that does not lead is decidedly better, if any."""
    leader = Lead.of(*pair, overall.outcome, Interval(overall.bet.gap, 0, 0)).leader
    against = "second" if leader == pair[0] else "first"
    for name, look in looks.items():
        stricter = criteria._replace(confidence=1 - (1 - criteria.confidence) / len(looks))
        ((_, decision),) = contest.decide([look], stricter, [pair])
        if decision.outcome == against:
            return name
    return ""


def standing(measured: Mapping[str, Measurement], decisions: Iterable[Row]) -> Standing:
    """From the rows of `decisions` or `curve_decisions`."""
    # Rounded, so that sums in another order can't break a tie.
    order = sorted(measured, key=lambda name: -round(measured[name].q.value, 12))

    def pair(row: Row) -> verdict.Pair:
        given = {key: value for key, value in row.items() if not pd.isna(value) and value != ""}

        def lead(prefix: str) -> Lead:
            gap = Interval.read(row, f"{prefix}gap")
            return Lead.of(row["first"], row["second"], row[f"{prefix}outcome"], gap)

        return verdict.Pair(
            q=lead(""),
            top_token=lead("top_"),
            same_computation=given.get("same_computation", False),
            other_donors=given.get("other_donors"),
            with_other_donors=lead("other_") if "other_donors" in given else None,
            reversed_template=given.get("reversed_template"),
            rows_needed=given.get("rows_needed"),
            prompts_needed=given.get("prompts_needed"),
        )

    pairs = sorted(map(pair, decisions), key=lambda pair: sorted(map(order.index, pair.q[:2])))
    return Standing({name: measured[name] for name in order}, pairs)


def _more_prompts(decision: Decision, ring: int) -> float:
    """Rings that are short now will fill up first."""
    bet = decision.bet
    return bet.units_needed() * max(ring, decision.prompts / bet.units) - decision.prompts


def rounded_up(count: float) -> object:
    """To two digits, since it is a rough guide. Missing if no count would do."""
    if not 0 < count < math.inf:
        return pd.NA
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step


def decide_columns(scores: pd.DataFrame, criteria: DecisionCriteria) -> pd.DataFrame:
    values = _checked(scores)
    rows = []
    for a, b in combinations(range(len(values)), 2):
        bet = Bet(values[a] - values[b], criteria, len(values))
        more = bet.units_needed() - bet.units if bet.outcome == "undecided" else math.inf
        row = Decision(bet, bet, bet.units).row() | {"rows_needed": rounded_up(more)}
        rows.append({"first": scores.columns[a], "second": scores.columns[b], **row})
    return pd.DataFrame(rows).astype({"rows_needed": "Float64"}).astype({"rows_needed": float})


def _checked(scores: pd.DataFrame) -> np.ndarray:
    """[column, row]"""
    shape = "a row for each independent unit and a column for each circuit"
    if not isinstance(scores, pd.DataFrame):
        raise MisrankError(f"Expected a DataFrame with {shape}, not a {type(scores).__name__}.")
    if scores.shape[1] < 2 or not len(scores):
        raise MisrankError(
            f"The scores need at least one row and two columns, and have the shape {scores.shape}. "
            f"Give {shape}."
        )
    if len(twice := scores.columns[scores.columns.duplicated()]):
        raise MisrankError(f"Two columns have the name {twice[0]!r}. Give each circuit its own.")
    for name, column in scores.items():
        where = f"The column {name!r} has"
        if (missing := column.isna()).any():
            raise MisrankError(
                f"{where} a NaN in row {missing.idxmax()}. Score it, or drop that row."
            )
        if column.infer_objects().dtype.kind not in "biuf":
            raise MisrankError(f"{where} values that are not numbers. Convert it, or drop it.")
        if len(outside := column[~column.between(0, 1)]):
            raise MisrankError(
                f"{where} {outside.iloc[0]} in row {outside.index[0]}, which is outside [0, 1]. "
                "The test needs bounded scores, such as agreement."
            )
    return scores.to_numpy(np.float64).T
