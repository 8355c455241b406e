"""Every table, in the order of the report. docs/outputs.md describes their columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import pandas as pd

from misrank.analysis import circuit_tables, discovery_tables, pair_tables
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.cells import Row, TaskResult
from misrank.analysis.regret import regret
from misrank.core.edits import Band


class StudyResults(NamedTuple):
    tasks: Sequence[TaskResult]
    bands: Sequence[Band]
    large_deficit_pp: float
    resampling: Mapping[str, Resampling]  # by suite
    seed: int

    def each(self, rows: Callable[..., Iterable[Row]], *more: object) -> Iterable[Row]:
        return chain.from_iterable(rows(task, *more) for task in self.tasks)


class TableSpec(NamedTuple):
    caption: str
    rows: Callable[[StudyResults], pd.DataFrame | Iterable[Row]] | None = None  # for `write_tables`
    rule: str = "write_tables"
    columns: tuple[str, ...] = ()  # that it has even without a row

    @property
    def header(self) -> tuple[str, ...]:
        return "suite", "task", *self.columns


_VERDICT, _RESTORATION, _CASES = "write_verdicts", "write_restoration_tables", "write_case_tables"
FOUND = "write_found"  # which runs for `find`, and then writes these tables and no others
FOUND_TABLES = ("decisions", "ranking", "overlap", "recommendation", "choice", "curves")
EXAMINED = "write_examined"  # likewise for `examine`
CURVES, ROWS = "write_curves", "list_rows"  # which run only if a task has curves, or a file
SECTIONS = {
    "Nodes": {
        "parts": TableSpec(
            "What the circuit loses without each node or edge, and whether trimming took it out.",
            rule=EXAMINED,
            columns=("name", "component", "kind", "q_effect", "kl_effect", "spare", "logit_effect"),
        ),
        "positions": TableSpec(
            "What the model loses if a node's output comes from the donor at one position.",
            rule=EXAMINED,
            columns=("name", "node", "template", "position", "token", "effect"),
        ),
        "attention": TableSpec(
            "Where each head attends, from the position at which it matters most.",
            rule=EXAMINED,
            columns=("name", "node", "template", "from_position", "position", "token", "attention"),
        ),
    },
    "Decisions": {
        "decisions": TableSpec(
            "For each pair of circuits or of methods: which is better, if either is.",
            rule=_VERDICT,
        ),
        "ranking": TableSpec(
            "Your circuits, ranked by Q, with their other measures.",
            rule=_VERDICT,
        ),
        "verdicts": TableSpec(
            "For each pair of your circuits, whether each faithfulness score agrees with Q.",
            rule=_VERDICT,
        ),
        "overlap": TableSpec("How much the circuits of two seeds have in common.", rule=FOUND),
        "checklist": TableSpec(
            "The answer to each question that has a yes or a no.", rule=EXAMINED
        ),
        "stability": TableSpec(
            "How much two circuits have in common, beside what chance would give.", rule=EXAMINED
        ),
        "core": TableSpec(
            "What all the circuits have in common, and how far it falls behind each.", rule=EXAMINED
        ),
    },
    "Trimming and knock-outs": {
        "trimming": TableSpec(
            "The circuit without its spare parts, measured on the test prompts.", rule=EXAMINED
        ),
        "completeness": TableSpec(
            "The circuit's Q and the model's, with the same nodes knocked out of both.",
            rule=EXAMINED,
        ),
        "missing": TableSpec(
            "How much of the worst gap closes if an outside node or edge is added.", rule=EXAMINED
        ),
    },
    "Other prompts": {
        "worst_prompts": TableSpec(
            "The prompts on which the circuit is furthest from the model.", rule=EXAMINED
        ),
        "templates": TableSpec("The three measures on each template.", rule=EXAMINED),
        "carry_over": TableSpec(
            "The three measures on each further file, and their change from the first.",
            rule=EXAMINED,
        ),
    },
    "Size curves": {
        "recommendation": TableSpec(
            "The one circuit to take, measured on prompts that did not choose it.", rule=CURVES
        ),
        "choice": TableSpec(
            "Each circuit that could have been chosen, measured on the validation prompts.",
            rule=FOUND,
        ),
        "curve_decisions": TableSpec(
            "For each pair of curves: whose circuits have the higher Q, over all sizes.",
            rule=CURVES,
        ),
        "areas": TableSpec(
            "Each curve's areas, with MIB's two first, and the smallest size with the wanted Q.",
            rule=CURVES,
        ),
        "area_gaps": TableSpec(
            "Whether two curves' areas really differ, and whether Q puts them in the same order.",
            rule=CURVES,
        ),
        "curves": TableSpec("The three measures and the faithfulness at each size.", rule=CURVES),
    },
    "Misranking": {
        "misranking": TableSpec(
            "Misranked pairs beside what chance alone would give, by task and suite.",
            lambda study: pair_tables.misranking(study.tasks),
        ),
        "regret": TableSpec(
            "How much test Q is lost by choosing a circuit by each score, and not by the baseline.",
            lambda study: study.each(lambda t: regret(t, study.resampling[t.suite], study.seed)),
        ),
        "misranked_pairs": TableSpec(
            "Every misranked pair, with both circuits' scores and test Q.",
            lambda study: pd.concat(map(pair_tables.misranked_pairs, study.tasks)),
        ),
        "deficits": TableSpec(
            "How much test Q is lost by following the score, among misranked pairs.",
            lambda study: pair_tables.deficits(study.tasks, study.large_deficit_pp),
        ),
        "metric_errors": TableSpec(
            "How often each score is wrong where test Q differs, beside agreement as a baseline.",
            lambda study: pair_tables.metric_errors(study.tasks),
        ),
        "metric_overlap": TableSpec(
            "How far the metrics fail on the same pairs.",
            lambda study: pair_tables.metric_overlap(study.tasks),
        ),
    },
    "Controlled edits": {
        "bands": TableSpec(
            "The edits of each band, and their test Q.",
            lambda study: study.each(circuit_tables.bands, study.bands),
        ),
        "misranking_by_band": TableSpec(
            "Misranked pairs within each band of edits.",
            lambda study: pair_tables.misranking_by_band(study.tasks, study.bands),
        ),
    },
    "Discovery": {
        "discovery": TableSpec(
            "Each method's circuits on each task: their size, their test Q, and their overlap with "
            "the reference.",
            lambda study: study.each(discovery_tables.methods),
        ),
        "discovery_misranking": TableSpec(
            "Misranked pairs of all the discovery methods together, without the edits.",
            lambda study: pair_tables.discovery_misranking(study.tasks),
        ),
        "discovery_runs": TableSpec(
            "Each search: its circuit's size and test Q, its steps and time, and what ended it.",
            lambda study: study.each(discovery_tables.runs),
        ),
    },
    "Restoration": {
        "restoration_summary": TableSpec(
            "Repair rates and their controls, by share restored, ablation and kind of pair.",
            rule=_RESTORATION,
        ),
        "restoration": TableSpec(
            "Each pair under each condition: whether its ranking flipped, and which receivers did "
            "it.",
            rule=_RESTORATION,
        ),
        "restoration_cohort": TableSpec(
            "How many misranked pairs were wanted, qualified and were taken.", rule=_RESTORATION
        ),
        "restoration_attempts": TableSpec(
            "Every attempt of every search, with both circuits' scores.", rule=_RESTORATION
        ),
    },
    "Your prompts": {
        "prompt_rows": TableSpec(
            "Each row of your file: its split, tokens and answers, or why it was left out.",
            rule=ROWS,
        ),
    },
    "Circuits and models": {
        "anchors": TableSpec(
            "Scores and test Q of the empty and the full circuit, and of any reference.",
            lambda study: study.each(circuit_tables.anchors),
        ),
        "circuits": TableSpec(
            "Each distinct circuit of a pool, with its size and test Q.",
            lambda study: study.each(circuit_tables.circuits),
        ),
        "scores": TableSpec(
            "Each circuit's mean score by split, ablation and metric.",
            lambda study: study.each(circuit_tables.scores),
        ),
        "closures": TableSpec(
            "Each InterpBench case's native nodes, their closure, and how far its logits are "
            "from a run of those nodes.",
            rule=_CASES,
        ),
        "stand_ins": TableSpec(
            "How each stand-in does on fresh inputs, beside a constant answer.", rule=_CASES
        ),
    },
}
TABLES = {name: table for section in SECTIONS.values() for name, table in section.items()}
EXAMINED_TABLES = ("ranking", *(name for name, table in TABLES.items() if table.rule == EXAMINED))
