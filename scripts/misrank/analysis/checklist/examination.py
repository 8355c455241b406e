"""All the answers about a user's circuits, as tables and verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.cells import Row
from misrank.analysis.checklist import completeness, minimality, nodes, sufficiency
from misrank.analysis.checklist.failures import Failing
from misrank.analysis.checklist.sufficiency import Levels
from misrank.analysis.checklist.verdict import ExamineVerdict, NodeFacts
from misrank.analysis.measures import Interval
from misrank.analysis.scope import scope_of
from misrank.analysis.tables import EXAMINED_TABLES
from misrank.analysis.verdict import Scope
from misrank.core.circuit import Circuit, pruned
from misrank.core.inventory import Entry
from misrank.core.seen import fingerprints
from misrank.examination.results import (
    EMPTY,
    FULL,
    Behaviour,
    Elsewhere,
    KnockOuts,
    LeftOut,
    Runs,
    Traces,
    Trimming,
    nodes_of,
)
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts
from misrank.tasks.templates import Templates, one_template, templates_of

_UNKNOWN = Interval(np.nan, np.nan, np.nan)


class Checking(NamedTuple):
    levels: Levels
    criteria: DecisionCriteria
    from_file: bool
    seen: bool  # whether the user has said which prompts the circuits were found on


class Examined(NamedTuple):
    """One circuit, and all its runs."""

    entry: Entry
    behaviour: Behaviour
    left_out: LeftOut
    trimming: Trimming
    knock_outs: KnockOuts
    traces: Traces

    @property
    def name(self) -> str:
        return str(self.entry.name)

    @property
    def runs(self) -> Runs:
        """Nothing was chosen for the circuit as a whole, so both splits count."""
        return self.behaviour.validation.then(self.behaviour.test)


@dataclass(frozen=True)
class Examination:
    examined: Sequence[Examined]
    core: Runs | None  # if there are several circuits
    elsewhere: Mapping[str, Elsewhere]  # by file
    prompts: FrozenPrompts
    texts: Mapping[str, list[str]]  # by split
    bos: int | None
    checking: Checking

    @cached_property
    def verdicts(self) -> list[ExamineVerdict]:
        return [self._verdict(place) for place in range(len(self.examined))]

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        tables: dict[str, list[Row]] = {name: [] for name in EXAMINED_TABLES}
        for place, one in enumerate(self.examined):
            for table, rows in self._tables(place).items():
                tables[table] += [{"name": one.name} | row for row in rows]
        return tables | {"stability": list(sufficiency.overlap_rows(self._circuits))}

    def trimmed(self, place: int) -> Circuit:
        """It has seen what its circuit has, and the prompts that trimmed it."""
        one, validation = self.examined[place], self.prompts.splits["validation"]
        seen = self.prompts.seen | fingerprints(validation.sequences.tolist(), self.bos)
        return one.entry.circuit.keeping(one.trimming.kept).having_seen(seen)

    def losses(self, place: int) -> dict[str, float]:
        """By component: the KL recovered that its circuit loses without it, for a drawing."""
        components = set(self.examined[place].entry.circuit.components)
        rows = (row for row in self._parts[place] if row["component"] in components)
        return {row["component"]: float(np.fmax(row["kl_effect"], 0)) for row in rows}

    @cached_property
    def _circuits(self) -> dict[str, Circuit]:
        return {one.name: one.entry.circuit for one in self.examined}

    @cached_property
    def _templates(self) -> Templates:
        if self.checking.from_file:
            return templates_of(self.prompts, self.texts)
        return one_template(self.prompts)

    @cached_property
    def _scope(self) -> Scope:
        runs = self.examined[0].runs
        return scope_of(
            self.prompts,
            self._templates if self.checking.from_file else None,
            count=len(runs.units),
            empty=runs.by_unit(EMPTY),
            full=runs.by_unit(FULL),
            criteria=self.checking.criteria,
        )

    @cached_property
    def _failing(self) -> list[Failing]:
        splits = self.prompts.splits
        texts = [text for name in SCORED_SPLITS for text in self.texts[name][: len(splits[name])]]
        criteria = self.checking.criteria
        return [Failing(one.behaviour, texts, self._templates, *criteria) for one in self.examined]

    @cached_property
    def _parts(self) -> list[list[Row]]:
        confidence, by_circuit = self.checking.criteria.confidence, []
        for one in self.examined:
            circuit = one.entry.circuit
            direct = nodes.logit_effects(nodes_of(circuit), one.traces, confidence)
            rows = minimality.part_rows(circuit, one.left_out, one.trimming, confidence)
            by_circuit.append(
                [r | direct.get(r["component"], _UNKNOWN).columns("logit_effect") for r in rows]
            )
        return by_circuit

    def _verdict(self, place: int) -> ExamineVerdict:
        one, criteria = self.examined[place], self.checking.criteria
        circuit, stable = one.entry.circuit, None
        if self.core:
            stable = sufficiency.stable(one.name, self._circuits, one.runs + self.core, criteria)
        notes = [
            f"In {file}: {note}" for file, there in self.elsewhere.items() for note in there.notes
        ]
        return ExamineVerdict(
            name=one.name,
            size=len(circuit),
            level=str(circuit.level),
            nodes=len(nodes_of(circuit)),
            scope=self._scope,
            enough=sufficiency.enough(one.behaviour, self.checking.levels, criteria.confidence),
            needed=sufficiency.needed(one.behaviour, criteria),
            minimal=minimality.minimal(circuit, one.left_out, one.trimming, criteria),
            complete=completeness.complete(circuit, one.knock_outs, criteria),
            failures=self._failing[place].verdict,
            carries_over=[
                sufficiency.carries_over(one.runs, self._scope.choice, there, place, file, criteria)
                for file, there in self.elsewhere.items()
            ],
            stable=stable,
            most_needed=self._leading_node(place, "kl_effect"),
            most_raising=self._leading_node(place, "logit_effect"),
            score=one.traces.score,
            untraced_templates=one.traces.untraced,
            knows_its_prompts=self.checking.seen or bool(circuit.seen),
            notes=[*filter(None, [one.entry.warning]), *notes],
        )

    def _leading_node(self, place: int, column: str) -> NodeFacts | None:
        one = self.examined[place]
        rows = [row for row in self._parts[place] if row["kind"] == "node" and row[column] > 0]
        if not rows:
            return None
        row = max(rows, key=lambda row: row[column])
        traced = nodes_of(one.entry.circuit)
        return nodes.facts(traced, one.traces, row["component"], Interval.read(row, column))

    def _tables(self, place: int) -> dict[str, list[Row]]:
        one, verdict, failing = self.examined[place], self.verdicts[place], self._failing[place]
        traced, confidence = nodes_of(one.entry.circuit), self.checking.criteria.confidence
        return {
            "checklist": list(_checklist_rows(verdict)),
            "ranking": [self._ranking_row(place)],
            "trimming": [self._trimming_row(place)],
            "parts": self._parts[place],
            "positions": list(nodes.position_rows(traced, one.traces, confidence)),
            "attention": list(nodes.attention_rows(traced, one.traces, confidence)),
            "completeness": list(completeness.completeness_rows(one.knock_outs, confidence)),
            "missing": list(completeness.missing_rows(one.knock_outs, confidence)),
            "worst_prompts": list(failing.worst_rows()),
            "templates": failing.template_rows(),
            "carry_over": [
                {"file": there.file, **there.measured.columns(), **there.gap.columns("change")}
                | {"prompts": there.prompts}
                for there in verdict.carries_over
            ],
            "core": [
                {"size": stable.core, "level": stable.level, **stable.measured.columns()}
                | stable.loss.columns("loss")
                for stable in filter(None, [verdict.stable])
            ],
        }

    def _ranking_row(self, place: int) -> Row:
        circuit, verdict = self.examined[place].entry.circuit, self.verdicts[place]
        return {
            "circuit": circuit.identity,
            "size": len(circuit),
            "live_size": len(pruned(circuit)),
            "level": circuit.level,
            **verdict.enough.measured.columns(),
            "random_rank": verdict.enough.rank,
            "best_random_q": verdict.enough.best_random_q,
            **verdict.needed.necessity.columns("necessity"),
            "random_necessity": verdict.needed.control,
            **self._failing[place].quantiles(),
            **self._scope.columns(),
        }

    def _trimming_row(self, place: int) -> Row:
        minimal, trimmed = self.verdicts[place].minimal, self.trimmed(place)
        return {
            "circuit": trimmed.identity,
            "size": len(trimmed),
            "spare_count": minimal.spare,
            **minimal.measured.columns(),
            **minimal.loss.columns("loss"),
            "largest_q_loss": minimal.largest_q_loss,
            "largest_kl_loss": minimal.largest_kl_loss,
            "confirmed": minimal.is_confirmed,
            "units": minimal.test_units,
        }


def _checklist_rows(verdict: ExamineVerdict) -> Iterator[Row]:
    statuses = [
        ("enough", verdict.enough.status),
        ("needed", verdict.needed.status),
        ("minimal", verdict.minimal.status),
        ("complete", verdict.complete.status),
        *((f"carries over to {there.file}", there.status) for there in verdict.carries_over),
        *(("stable", stable.status) for stable in filter(None, [verdict.stable])),
    ]
    return ({"question": question, "answer": status} for question, status in statuses)
