"""One task's circuits and methods: their ranking, their decisions, and the verdict on them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from misrank.analysis import marks
from misrank.analysis.betting import POWER, DecisionCriteria
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.cells import Row
from misrank.analysis.decisions import (
    Contest,
    contests,
    decision_rows,
    looks,
    rounded_up,
    standing,
    users_circuits,
)
from misrank.analysis.measures import Interval, Measurement, measurement
from misrank.analysis.pairs import correct, misranked
from misrank.analysis.scope import scope_of
from misrank.analysis.units import Units
from misrank.analysis.verdict import CircuitFacts, CompareVerdict, EqualSize, Lead, Scope
from misrank.core.circuit import Circuit, pruned
from misrank.core.inventory import Entry
from misrank.core.tolerance import Floats
from misrank.scoring.metrics import BOUNDED
from misrank.scoring.outputs import MEASURES
from misrank.scoring.scores import Controls, Samples, Scores, all_samples
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts
from misrank.tasks.templates import Templates, templates_of


class Judging(NamedTuple):
    resampling: Resampling
    seed: int
    margin: float
    from_file: bool  # and otherwise from a template
    discovery_share: float
    seen: bool  # whether the user has said which prompts the circuits were found on

    @property
    def criteria(self) -> DecisionCriteria:
        return DecisionCriteria(self.resampling.confidence, self.margin)


@dataclass(frozen=True)
class Comparison:
    entries: Sequence[Entry]
    scores: Scores
    prompts: FrozenPrompts
    texts: Mapping[str, list[str]]  # of the prompts, by split
    extra: Samples
    controls: Mapping[str, Controls]  # by identity
    judging: Judging

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        return {
            "ranking": [self._ranking_row(circuit) for circuit in self._names],
            "decisions": self._decisions,
            "verdicts": [row for a, b in combinations(self._names, 2) for row in self._judge(a, b)],
        }

    @cached_property
    def verdicts(self) -> list[CompareVerdict]:
        """On the user's circuits, and on the methods if their prompts have independent units."""
        verdicts = [self._on_circuits()] if self._circuits else []
        for contest in self._contests:
            if contest.between == "methods" and self.prompts.donors != "same_split":
                measured = {name: self._measured(at) for name, at in contest.members.items()}
                rows = [row for row in self._decisions if row["between"] == "methods"]
                verdicts.append(CompareVerdict("methods", self._scope, standing(measured, rows)))
        return verdicts

    @cached_property
    def samples(self) -> Samples:
        return all_samples(self.prompts, self.scores, self.extra)

    # The measures, on all the prompts that decisions rest on

    @cached_property
    def _by_unit(self) -> dict[str, Floats]:
        """By measure: [circuit, unit]."""
        parts, donors = self.samples[self.prompts.donors], self.prompts.donors
        return {
            name: np.concatenate([look.units for look in looks(parts, donors, name)], axis=1)
            for name in MEASURES
        }

    def _units_of(self, places: Sequence[int]) -> dict[str, Floats]:
        return {name: values[places].mean(0) for name, values in self._by_unit.items()}

    def _measured(self, places: Sequence[int]) -> Measurement:
        empty_kl = self._by_unit["kl"][self._anchor("empty")]
        return measurement(self._units_of(places), empty_kl, self.judging.criteria.confidence)

    def _place(self, circuit: Circuit) -> int:
        return self.scores.circuits.index(circuit.identity)

    def _anchor(self, kind: str) -> int:
        return self._place(next(entry.circuit for entry in self.entries if entry.method == kind))

    @cached_property
    def _templates(self) -> Templates | None:
        return templates_of(self.prompts, self.texts) if self.judging.from_file else None

    @cached_property
    def _scope(self) -> Scope:
        return scope_of(
            self.prompts,
            self._templates,
            count=sum(len(part.split) for part in self.samples[self.prompts.donors].values()),
            empty=self._units_of([self._anchor("empty")]),
            full=self._units_of([self._anchor("full")]),
            criteria=self.judging.criteria,
        )

    # Decisions

    @cached_property
    def _contests(self) -> list[Contest]:
        return contests(self.entries, self.scores.circuits)

    @cached_property
    def _decisions(self) -> list[Row]:
        splits = self.prompts.splits
        share = 1.0
        if self.judging.from_file:
            scored = sum(len(splits[name]) for name in SCORED_SPLITS)
            share = (1 - self.judging.discovery_share) * scored / (scored + len(splits["bank"]))
        criteria = self.judging.criteria
        return [
            row
            for contest in self._contests
            for row in decision_rows(contest, self.samples, criteria, share, self._templates)
        ]

    # The user's circuits

    @cached_property
    def _circuits(self) -> dict[str, Circuit]:
        return users_circuits(self.entries)

    @cached_property
    def _sizes(self) -> dict[Circuit, int]:
        return {entry.circuit: entry.size for entry in self.entries if entry.name}

    @cached_property
    def _names(self) -> dict[Circuit, list[str]]:
        """Of each distinct circuit, from the highest Q."""
        q = self._by_unit["agreement"].mean(1).round(12)
        ranked = sorted(self._circuits.values(), key=lambda circuit: -q[self._place(circuit)])
        return {c: [name for name, named in self._circuits.items() if named == c] for c in ranked}

    def _ranking_row(self, circuit: Circuit) -> Row:
        scores, scope = self.scores, self._scope
        place = self._place(circuit)
        measured = self._measured([place]).columns()
        controls = self.controls[circuit.identity]
        on_mistakes = scores.q_by_prompt[place, [] if scores.mistakes is None else scores.mistakes]
        intact = scores.q_by_prompt[self._anchor("full")]
        units = Units(self.prompts.splits["test"].units(self.prompts.donors))
        lost = units.mean(intact - controls.complement)
        ends = lost.interval(scope.confidence, least=units.unseen(scope.confidence))
        return {
            "name": " and ".join(self._names[circuit]),
            "circuit": circuit.identity,
            "size": self._sizes[circuit],
            "level": circuit.level,
            **{key: measured.pop(key) for key in ("q", "q_low", "q_high")},
            "q_on_mistakes": np.mean(on_mistakes) if len(on_mistakes) else np.nan,
            "mistakes": pd.NA if scores.mistakes is None else len(on_mistakes),
            "live_size": len(pruned(circuit)),
            **Interval(float(lost.value), *np.clip(ends, -1, 1)).columns("necessity"),
            "random_q": controls.random.mean(),
            "random_necessity": (intact - controls.random_complement).mean(),
            **measured,
            "test_q": scores.q[place],
            **scope.columns(),
        }

    def _judge(self, a: Circuit, b: Circuit) -> Iterator[Row]:
        """Whether each faithfulness score agrees with Q, if the two are of equal size."""
        if (a.level, self._sizes[a]) != (b.level, self._sizes[b]):
            return
        names = {self._names[a][0], self._names[b][0]}
        decision = next(
            row
            for row in self._decisions
            if row["between"] == "circuits" and {row["first"], row["second"]} == names
        )
        gap = Interval.read(decision, "gap")
        lead = Lead.of(decision["first"], decision["second"], decision["outcome"], gap)
        if lead.leader in self._names[b]:
            a, b = b, a
        is_decided = lead.relation == "better"
        for at, cell in self.scores.cells():
            f = self.scores.values["validation"][at][[self._place(a), self._place(b)]]
            f_gap, sign, needed = self._faithfulness_gap(f, is_bounded=cell["metric"] in BOUNDED)
            verdict = "agrees" if correct(is_decided, sign) else "unclear"
            if not is_decided:
                for_q = decision["prompts_needed"]
                needed = math.inf if pd.isna(for_q) else max(needed, for_q)
            yield {
                "better_name": " and ".join(self._names[a]),
                "worse_name": " and ".join(self._names[b]),
                "better": a.identity,
                "worse": b.identity,
                **cell,
                "verdict": "misleads" if misranked(is_decided, sign) else verdict,
                "decision": lead.relation,
                "rows_needed": decision["rows_needed"],
                "prompts_needed": rounded_up(needed),
                **lead.gap.columns("q_gap"),
                **f_gap.columns("f_gap"),
                "f_better": f[0].mean(),
                "f_worse": f[1].mean(),
            }

    def _faithfulness_gap(self, f: Floats, is_bounded: bool) -> tuple[Interval, int, float]:
        """The gap in two rows of F, its sign if that is beyond noise, and the prompts needed."""
        confidence = self._scope.confidence
        tie = self.judging.resampling.tolerance.margin(*f.mean(-1))
        units = Units(self.prompts.splits["validation"].units(self.prompts.donors))
        estimate = units.mean(f[0] - f[1])
        least = units.unseen(confidence) if is_bounded else tie
        gap = Interval(float(estimate.value), *estimate.interval(confidence, least))
        if sign := int(gap.low > tie) - int(gap.high < -tie):
            return gap, sign, 0
        if abs(gap.value) <= tie or np.isnan(estimate.error):
            return gap, 0, math.inf
        z = NormalDist().inv_cdf((1 + confidence) / 2) + NormalDist().inv_cdf(POWER)
        growth = max((z * estimate.error / gap.value) ** 2, least / abs(gap.value), 1.5)
        return gap, 0, sum(self._scope.split_sizes) * float(growth)

    def _on_circuits(self) -> CompareVerdict:
        given = [entry for entry in self.entries if entry.method in ("reference", "user")]
        rows = {row["circuit"]: row for row in self.tables["ranking"]}
        measured = {name: self._measured([self._place(c)]) for name, c in self._circuits.items()}
        decisions = [row for row in self._decisions if row["between"] == "circuits"]
        return CompareVerdict(
            between="circuits",
            scope=self._scope,
            standing=standing(measured, decisions),
            circuits={
                entry.name or "reference": self._facts(entry, rows[entry.circuit.identity])
                for entry in given
            },
            marks=marks.of_decisions(pd.DataFrame(self.tables["verdicts"])),
            mistakes=0 if self.scores.mistakes is None else int(self.scores.mistakes.sum()),
            equal_size=equal_size(given),
            prompts_are_new=self.judging.seen,
        )

    def _facts(self, entry: Entry, row: Row) -> CircuitFacts:
        means = self.scores.mean("validation")
        faithfulness: dict[str, dict[str, float]] = {}
        for at, cell in self.scores.cells():
            by_intervention = faithfulness.setdefault(cell["metric"], {})
            by_intervention[cell["intervention"]] = float(means[at][self._place(entry.circuit)])
        return CircuitFacts(
            level=str(entry.circuit.level),
            size=entry.size,
            live_size=row["live_size"],
            random_q=float(row["random_q"]),
            necessity=Interval.read(row, "necessity"),
            random_necessity=float(row["random_necessity"]),
            q_on_mistakes=float(row["q_on_mistakes"]),
            faithfulness=faithfulness,
            knows_its_prompts=bool(entry.circuit.seen),
            warning=entry.warning,
        )


def equal_size(entries: Sequence[Entry]) -> EqualSize | None:
    """Only a file with scores can change its size, and to no more edges than it scores."""
    edges = [entry for entry in entries if not entry.circuit.level.of_nodes]
    scored = [entry for entry in edges if entry.scored_edges]
    fixed = [entry.size for entry in edges if entry not in scored]
    scored_sizes = {entry.size for entry in scored}
    most = min((entry.scored_edges or 0 for entry in scored), default=0)
    targets = [size for size in fixed or [min(scored_sizes | {most})] if 0 < size <= most]
    if not targets or (len(scored_sizes) == 1 and scored_sizes <= set(targets)):
        return None
    return EqualSize(targets[0], for_all=len(set(fixed)) < 2 and len(edges) == len(entries))
