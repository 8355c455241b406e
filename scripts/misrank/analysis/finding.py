"""Which circuit `find` hands over, chosen on the validation prompts and judged on the test ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.cells import Row
from misrank.analysis.decisions import Contest, decision_rows, standing, unit_means
from misrank.analysis.measures import Measurement, measurement
from misrank.analysis.scope import scope_of
from misrank.analysis.size_curves import Tracing, curves_of, measures_by_unit
from misrank.analysis.units import Units
from misrank.analysis.verdict import FindVerdict, Overlap, Scope
from misrank.core.circuit import Circuit, pruned
from misrank.core.scored import ScoredGraph
from misrank.core.seen import fingerprints
from misrank.core.tolerance import Floats, Tolerance
from misrank.scoring.scores import Sample, with_every_measure
from misrank.scoring.sweep import Sweep
from misrank.tasks.frozen import FrozenPrompts, ScoredSplit
from misrank.tasks.templates import Templates, templates_of

_TESTED_SHARE = 0.25  # of a file's rows


class Choosing(NamedTuple):
    size: int | None
    q_level: float  # times the full graph's
    kl_level: float
    criteria: DecisionCriteria
    tolerance: Tolerance
    from_file: bool


class Search(NamedTuple):
    """One method's ranking from one seed, with its circuit of each size scored."""

    method: str
    seed: int
    validation: Sweep
    test: Sweep

    @property
    def ranking(self) -> ScoredGraph:
        assert isinstance(self.test.source, ScoredGraph)
        return self.test.source


class Candidate(NamedTuple):
    search: Search
    point: int  # its place in the sweeps
    measured: Measurement  # on the validation prompts
    reached: bool

    @property
    def size(self) -> int:
        return self.search.test.points[self.point].size

    @property
    def merit(self) -> float:
        recovered = float(np.nan_to_num(self.measured.kl_recovered.value))
        return round(self.measured.q.value + recovered, 12)


class _Contestant(NamedTuple):
    circuit: Circuit
    seed: int | None
    sweep: Sweep  # of the test prompts
    point: int


@dataclass(frozen=True)
class Finding:
    searches: Sequence[Search]  # our method's come first, and so win a tie
    reference: tuple[str, Sweep] | None  # its name, and its test scores
    prompts: FrozenPrompts
    texts: list[str]  # of the test prompts
    bos: int | None
    choosing: Choosing

    @cached_property
    def chosen(self) -> Candidate:
        """Of the smallest size that reaches both levels, or else the best of all."""
        allowed = [c for c in self._candidates if self.choosing.size in (None, c.size)]
        if self.choosing.size is None and (reached := [c for c in allowed if c.reached]):
            allowed = [c for c in reached if c.size == min(c.size for c in reached)]
        return max(allowed, key=lambda candidate: (candidate.merit, -candidate.size))

    def circuit(self, search: Search) -> Circuit:
        """At the chosen size. It has seen what its search has, and the prompts that chose it."""
        chose = fingerprints(self.prompts.splits["validation"].sequences.tolist(), self.bos)
        return search.ranking.live_top(self.chosen.size).having_seen(self.prompts.seen | chose)

    @cached_property
    def best(self) -> dict[str, Search]:
        """By method, with the chosen one first: the seed that is best at the chosen size."""
        best = {self.chosen.search.method: self.chosen.search}
        at_size = (c for c in self._candidates if c.size == self.chosen.size)
        for candidate in sorted(at_size, key=lambda candidate: -candidate.merit):
            best.setdefault(candidate.search.method, candidate.search)
        return best

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        return {
            "ranking": [self._ranking_row(name) for name in self.verdict.standing.measured],
            "decisions": self._decisions,
            "curves": list(self._curve_rows()),
            "recommendation": [self._recommendation_row()],
            "choice": [self._choice_row(candidate) for candidate in self._candidates],
            "overlap": self._overlap_rows,
        }

    @cached_property
    def verdict(self) -> FindVerdict:
        measured = {name: self._measured(name) for name in self._contestants}
        return FindVerdict(
            scope=self._scope,
            standing=standing(measured, self._decisions),
            chosen=self.chosen.search.method,
            sizes={
                name: (len(each.circuit), str(each.circuit.level))
                for name, each in self._contestants.items()
            },
            size_was_given=self.choosing.size is not None,
            reached=self.chosen.reached,
            good_size=min((c.size for c in self._candidates if c.reached), default=None),
            q_level=self.choosing.q_level,
            kl_level=self.choosing.kl_level,
            overlap=self._overlap(),
        )

    # The choice, on the validation prompts

    @cached_property
    def _candidates(self) -> list[Candidate]:
        units = self._units("validation")
        empty, full = _ends(self.searches[0].validation, units)
        wanted_q = round(self.choosing.q_level * full["agreement"].mean(), 12)
        candidates = []
        for search in self.searches:
            for point in range(len(search.validation.points)):
                by_unit = _at(search.validation, point, units)
                measured = measurement(by_unit, empty["kl"], self.choosing.criteria.confidence)
                has_q = round(measured.q.value, 12) >= wanted_q
                has_kl = measured.kl_recovered.value >= self.choosing.kl_level
                candidates.append(Candidate(search, point, measured, bool(has_q and has_kl)))
        return candidates

    def _choice_row(self, candidate: Candidate) -> Row:
        point = candidate.search.validation.points[candidate.point]
        return {
            "name": candidate.search.method,
            "seed": candidate.search.seed,
            "size": point.size,
            "live_size": point.live_size,
            "chosen": candidate is self.chosen,
            "reached": candidate.reached,
            **candidate.measured.columns(),
            "prompts": len(self.prompts.splits["validation"]),
        }

    def _units(self, split: ScoredSplit) -> Units:
        return Units(self.prompts.only(split).units())

    # What is reported, on the test prompts

    @cached_property
    def _contestants(self) -> dict[str, _Contestant]:
        contestants = {
            method: _Contestant(self.circuit(search), search.seed, search.test, self.chosen.point)
            for method, search in self.best.items()
        }
        if self.reference:
            name, sweep = self.reference
            assert isinstance(sweep.source, Circuit)
            contestants[name] = _Contestant(sweep.source, None, sweep, 0)
        return contestants

    def _measured(self, name: str) -> Measurement:
        _, _, sweep, point = self._contestants[name]
        units = self._units("test")
        empty, _ = _ends(self.searches[0].test, units)
        return measurement(_at(sweep, point, units), empty["kl"], self._scope.confidence)

    @cached_property
    def _templates(self) -> Templates | None:
        if not self.choosing.from_file:
            return None
        return templates_of(self.prompts.only("test"), {"test": self.texts})

    @cached_property
    def _scope(self) -> Scope:
        sweep, units = self.searches[0].test, self._units("test")
        empty, full = _ends(sweep, units)
        assert sweep.competence is not None
        full["right"], full["top_right"] = unit_means(sweep.competence, units.of_prompt)
        return scope_of(
            self.prompts.only("test"),
            self._templates,
            count=len(units.of_prompt),
            empty=empty,
            full=full,
            criteria=self.choosing.criteria,
        )

    @cached_property
    def _decisions(self) -> list[Row]:
        contestants = self._contestants
        values = np.stack([each.sweep.values[:, each.point] for each in contestants.values()], 1)
        measures = with_every_measure(dict(zip(self.searches[0].test.metrics, values, strict=True)))
        contest = Contest(
            "circuits",
            members={name: [place] for place, name in enumerate(contestants)},
            computation={name: pruned(each.circuit) for name, each in contestants.items()},
        )
        samples = {self.prompts.donors: {"test": Sample(self.prompts.splits["test"], measures)}}
        criteria = self.choosing.criteria
        return list(decision_rows(contest, samples, criteria, _TESTED_SHARE, self._templates))

    def _ranking_row(self, name: str) -> Row:
        circuit, seed, sweep, point = self._contestants[name]
        return {
            "name": name,
            "circuit": circuit.identity,
            "seed": seed,
            "chosen": name == self.chosen.search.method,
            "size": len(circuit),
            "live_size": len(pruned(circuit)),
            "level": circuit.level,
            **self._measured(name).columns(),
            "kl": 0.0 - _at(sweep, point, self._units("test"))["kl"].mean(),
            **self._scope.columns(),
        }

    def _recommendation_row(self) -> Row:
        search, method = self.chosen.search, self.chosen.search.method
        point = search.test.points[self.chosen.point]
        return {
            "name": method,
            **{key: getattr(point, key) for key in ("ranking", "share", "size", "live_size")},
            "level": search.test.level,
            "q_level": self.choosing.q_level,
            "kl_level": self.choosing.kl_level,
            "reached": self.chosen.reached,
            **self._measured(method).columns(),
            "fresh_prompts": self._scope.prompts,
        }

    def _curve_rows(self) -> Iterator[Row]:
        sweeps = {method: search.test for method, search in self.best.items()}
        first = self.searches[0].test
        if self.reference and self.reference[1].level == first.level:
            sweeps[self.reference[0]] = replace(self.reference[1], empty=first.empty)
        tracing = Tracing(
            shares=[point.share for point in first.points],
            q_level=self.choosing.q_level,
            standard=self.choosing.criteria,
            tolerance=self.choosing.tolerance,
            from_file=self.choosing.from_file,
        )
        units = self._units("test")
        for curve in curves_of({n: {"resample": [s]} for n, s in sweeps.items()}, units, tracing):
            yield from curve.point_rows()

    # Seeds

    @cached_property
    def _by_seed(self) -> dict[int, Circuit]:
        method = self.searches[0].method
        return {s.seed: self.circuit(s) for s in self.searches if s.method == method}

    @cached_property
    def _overlap_rows(self) -> list[Row]:
        rows: list[Row] = []
        for (first_seed, first), (second_seed, second) in combinations(self._by_seed.items(), 2):
            shared = int((first.kept & second.kept).sum())
            rows.append(
                {
                    "first_seed": first_seed,
                    "second_seed": second_seed,
                    "first_size": len(first),
                    "second_size": len(second),
                    "shared": shared,
                    "overlap": shared / max(len(first), len(second), 1),
                }
            )
        return rows

    def _overlap(self) -> Overlap | None:
        if not (shares := [row["overlap"] for row in self._overlap_rows]):
            return None
        in_all = np.all([circuit.kept for circuit in self._by_seed.values()], axis=0)
        return Overlap(len(self._by_seed), float(np.mean(shares)), min(shares), int(in_all.sum()))


def _at(sweep: Sweep, point: int, units: Units) -> dict[str, Floats]:
    """By measure: [unit]."""
    return _by_unit(sweep, sweep.values[:, point], units)


def _ends(sweep: Sweep, units: Units) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The same of the empty circuit, and of the full one."""
    return _by_unit(sweep, sweep.empty, units), _by_unit(sweep, sweep.intact, units)


def _by_unit(sweep: Sweep, values: Floats, units: Units) -> dict[str, Floats]:
    by_measure: Mapping[str, Floats] = measures_by_unit(sweep, values[:, None], units)
    return {name: of_points[0] for name, of_points in by_measure.items()}
