"""What the page has below its findings, and what stands behind each kind of answer.

A section has its tables in analysis/tables.py, and its words and figures here.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from misrank.analysis.marks import Mark
from misrank.analysis.study_verdicts import pool_rows, restoration_verdicts, rows_of
from misrank.core.wording import counted, joined
from misrank.report.answer import Answer
from misrank.report.findings import Findings
from misrank.report.labels import METHOD_TITLES
from misrank.report.phrases import percent
from misrank.report.study_answer import restoration_sentences


class Result(NamedTuple):
    text: str
    tasks: set[str]  # that it is about


class FigureKind(NamedTuple):
    title: str  # `{}` is what a figure is of: its task, its metric, or the title that it came with
    caption: str
    terms: str = ""  # that the picture itself has, for `terms_in`


class PageSection(NamedTuple):
    question: str
    text: str = ""
    figures: Mapping[str, FigureKind] = {}  # by their folder within figures/
    kinds: Sequence[str] = ()  # of answers. If a task has such a tab, its other tabs skip this
    results: Callable[[Findings], Iterable[Result]] = lambda findings: ()
    tasks: Callable[[Findings], Iterable[str]] = lambda findings: findings.subjects
    has_node_maps: bool = False


def _with_several_pairs(findings: Findings) -> list[str]:
    """The decisions say all that there is to say about a single pair."""
    tasks = findings.subjects
    return [task for task in tasks if len(rows_of(findings.tables, "circuits", [task])) > 2]


def _discovery_results(findings: Findings) -> Iterator[Result]:
    table = rows_of(findings.tables, "discovery", list(findings.subjects))
    if table.empty:
        return
    for task, subject in findings.subjects.items():
        if len(rows := table[table["task"] == task]):
            text = _methods_on_a_task(rows, every_method=table["method"].unique())
            yield Result(f"On {subject.label}, {text}", {task})
    for suite in dict.fromkeys(subject.suite for subject in findings.subjects.values()):
        skipped = {
            task: subject.label
            for task, subject in findings.subjects.items()
            if subject.suite == suite and task not in {*table["task"], *findings.curves}
        }
        if skipped:
            labels = joined(list(skipped.values()), most=len(skipped), word="or")
            yield Result(f"Discovery did not run on {labels}.", set(skipped))


def _methods_on_a_task(rows: pd.DataFrame, every_method: Iterable[str]) -> str:
    ranked = rows.sort_values("mean_q", ascending=False, kind="stable").to_dict("records")
    means = [
        f"{q} for {joined([METHOD_TITLES[row['method']] for row in equals])}"
        for q, equals in groupby(ranked, key=lambda row: percent(row["mean_q"]))
    ]
    anchors = {"reference_q": "the reference", "random_q": "random circuits of that size"}
    beside = [
        f"{percent(ranked[0][column])} for {name}"
        for column, name in anchors.items()
        if pd.notna(ranked[0][column])
    ]
    sentences = [
        f"the mean test Q at the size {ranked[0]['target_size']:,} is {'; '.join(means)}.",
        f"It is {joined(beside)}.",
    ]
    sentences += [
        f"{METHOD_TITLES[row['method']]} missed that size in {row['missed_target']} of "
        f"{counted(row['runs'], 'run')}."
        for row in ranked
        if row["missed_target"]
    ]
    if absent := [METHOD_TITLES[m] for m in every_method if m not in set(rows["method"])]:
        sentences.append(f"{joined(absent)} did not run there.")
    return " ".join(sentences)


def _restoration_results(findings: Findings) -> Iterator[Result]:
    subjects = findings.subjects
    for verdict in restoration_verdicts(findings.tables, findings.confidence):
        if text := restoration_sentences(verdict):
            yield Result(text, {task for task in subjects if subjects[task].suite == verdict.suite})


_DRAWING = (
    "Information flows upwards, from the input to the logits. A circuit of nodes is drawn as a "
    "grid, and one of edges as a graph."
)
_BARS = (
    "A bar is the share of the pairs that are misranked, with ties among the pairs. Its dark part "
    "is beyond noise, and the black tick is what chance alone would give. Q is from the test "
    "prompts alone."
)
SECTIONS = {
    "Decisions": PageSection(
        "Which is better?",
        "Circuits and methods are compared by Q, on the validation and test prompts together. The "
        "test stays valid however often you add prompts and ask again.",
        figures={"circuits": FigureKind("{}", _DRAWING)},
        kinds=["circuits", "methods"],
    ),
    "Size curves": PageSection(
        "How large must a circuit be?",
        "A curve keeps a growing share of the model's components, starting with those that a "
        "method scored highest. Here faithfulness is scaled to be 0 for the empty circuit and 1 "
        "for the whole model.",
        figures={
            "curves": FigureKind(
                "{}",
                "Each point is from all the scored prompts, so the ringed one can differ from "
                "that circuit's result on the prompts that did not choose it. Shading is the "
                "interval of a curve that is ranked by magnitude. A dashed curve is ranked by "
                "signed score.",
                terms="Q, top token, KL recovered, logit difference, probability difference, edge",
            ),
            "graphs": FigureKind(
                "{}",
                f"{_DRAWING} Where there are scores, the circuit has the share and the ranking of "
                "the recommended one.",
            ),
        },
        kinds=["curves"],
    ),
    "Misranking": PageSection(
        "Where does faithfulness go wrong?",
        "A pair of equal-size circuits is misranked when a faithfulness score prefers the one with "
        "the lower Q. Here scores are from the validation prompts, and Q is from the test prompts "
        "alone, so that the two are independent.",
        figures={
            "scatter": FigureKind(
                "faithfulness against Q, {}",
                "Each mark is a circuit. A row has a metric, and a column has an ablation. Lines "
                "join up to three misranked pairs, those with the largest gaps in test Q. A "
                "panel's count is out of all pairs, with ties among them.",
                terms="KL divergence, logit difference, probability difference, agreement, "
                "reference, edit",
            )
        },
        kinds=["circuits", "pools"],
        tasks=_with_several_pairs,
    ),
    "Controlled edits": PageSection(
        "Does it matter how different the circuits are?",
        "An edit swaps some of the reference circuit's components for random ones, and so keeps "
        "its size. A band is how much is swapped: one component, or a share of them. In a small "
        "circuit, several bands come to the same edits. Each edit is paired with the reference, "
        "and with the other edits of its band.",
        figures={"bands": FigureKind("misranking by size of edit, for {}", _BARS, "ablation")},
        kinds=["pools"],
    ),
    "Discovery": PageSection(
        "How do the discovery methods compare?",
        "Each method searches for a circuit of a given size, once for each seed. Its circuits are "
        "paired with each other, and with the reference if there is one. The means below are "
        "observed, and not tested.",
        figures={
            "methods": FigureKind(
                "the methods side by side, for {}",
                _BARS,
                terms="ablation, reference, EAP, ACDC, Edge-SP",
            )
        },
        kinds=["methods", "pools"],
        results=_discovery_results,
    ),
    "Restoration": PageSection(
        "Can a misranking be repaired?",
        "Restoration takes pairs that KL divergence misranks. It gives some receivers of both "
        "circuits the signals that they get in the whole model, and searches for a set that flips "
        "the ranking. Such a set can hold most of the model's receivers. A repair means something "
        "only if it happens more often than in two controls, which restore another prompt's "
        "signals, or try to reverse a correct ranking.",
        figures={
            "restoration": FigureKind(
                "the repair rate beside both controls",
                "A bar is the share of the pairs whose ranking flipped when that share of the "
                "groups of receivers was restored.",
                terms="KL divergence, misranking, signal, interval",
            )
        },
        kinds=["circuits", "pools"],
        results=_restoration_results,
    ),
    "Your prompts": PageSection(
        "How were your prompts read?",
        "Rows that were left out come first. A dot parts two tokens. If the model has a start "
        "token, it is not shown.",
    ),
    "Circuits and models": PageSection(
        "What was measured?",
        "The empty circuit keeps nothing, and the full circuit is the whole model. They are "
        "landmarks and not bounds: another circuit can score below the first or above the second.",
    ),
}

# In place of those, on the page of `find`.
FOUND_SECTIONS = SECTIONS | {
    "Decisions": PageSection(
        "How good is the circuit?",
        "It is set against the other method's circuit of the same size, and against any reference. "
        "All this is measured on the test prompts, which played no part in training or choosing.",
        figures={"circuits": FigureKind("{}", _DRAWING)},
        kinds=["found"],
    ),
    "Size curves": PageSection(
        "How was it chosen?",
        "Each method ranks all the model's components, and a circuit takes them from the top. The "
        "size and the method were chosen on the validation prompts.",
        figures={
            "curves": FigureKind(
                "{}",
                "Each point is from the test prompts, and shading is its interval. The chosen "
                "circuit is ringed. Faithfulness is 0 for the empty circuit and 1 for the model.",
                terms="Q, top token, KL recovered, logit difference, edge, Anneal, EAP",
            )
        },
        kinds=["found"],
    ),
}

# And on the page of `examine`.
EXAMINED_SECTIONS = SECTIONS | {
    "Nodes": PageSection(
        "What does each part do?",
        "What is lost without a node or an edge is measured in the circuit, on validation prompts. "
        "Where a node matters, where it attends and what it does to the answer are measured in the "
        "whole model, on some prompts of each of the largest templates.",
        figures={
            "nodes": FigureKind(
                "{}",
                "The nodes by layer, and by the token at which each matters most. The tokens are "
                "those of one prompt of the largest template.",
                terms="head, edge, logit difference, template",
            )
        },
        kinds=["examined"],
        has_node_maps=True,
    ),
    "Decisions": PageSection(
        "Is it enough, needed and stable?",
        "Nothing was chosen for these, so the three measures take the validation and the test "
        "prompts together. Necessity and the rank among random circuits take test prompts.",
        figures={
            "circuits": FigureKind(
                "{}", f"{_DRAWING} A score here is the KL recovered that is lost without the part."
            )
        },
        kinds=["examined"],
    ),
    "Trimming and knock-outs": PageSection(
        "Is it minimal and complete?",
        "Trimming takes out as much as it can while the circuit stays within the margin. A "
        "knock-out replaces the same nodes in the circuit and in the model. If the model then "
        "copes and the circuit does not, the model has a backup that the circuit lacks.",
        kinds=["examined"],
    ),
    "Other prompts": PageSection(
        "Where does it fail?",
        "A mean can hide a kind of prompt on which a circuit does badly.",
        kinds=["examined"],
    ),
}


class Backing(NamedTuple):
    """The tables behind a kind of answer."""

    opening: Sequence[str] = ()  # and behind its first table
    grid: str = ""
    listed: str = ""  # whose rows a cell lists
    columns: Sequence[str] = ()  # of that list
    about: str = ""  # what it holds


_OF_A_PAIR = ["task", "better", "worse", "f_better", "f_worse"]
BACKINGS = {
    "found": Backing(opening=["ranking", "decisions"]),
    "examined": Backing(opening=["checklist", "ranking", "trimming"]),
    "circuits": Backing(
        opening=["ranking", "decisions"],
        grid="verdicts",
        listed="verdicts",
        columns=[*_OF_A_PAIR, "verdict", "decision", "q_gap", "f_gap"],
        about="These are all pairs of equal size. Scores are from the validation prompts.",
    ),
    "methods": Backing(opening=["decisions"]),
    "curves": Backing(
        opening=["curve_decisions", "recommendation", "curves"],
        grid="area_gaps",
        listed="area_gaps",
        columns=["first", "second", "ranking", "area", "verdict", "outcome", "gap", "q_gap"],
        about="Each pair of curves is compared by four areas, under each ranking.",
    ),
    "pools": Backing(
        opening=["circuits"],
        grid="misranking",
        listed="misranked_pairs",
        columns=[*_OF_A_PAIR, "deficit_pp", "supported"],
        about="These are the pairs that it gets wrong. Those beyond noise come first, and then "
        "those with the largest gap in Q.",
    ),
}


def cell_rows(answer: Answer, mark: Mark, table: pd.DataFrame) -> list[int]:
    """The rows of `Backing.listed` that a cell of the grid counts, the most telling first."""
    select = pool_rows if answer.kind == "pools" else rows_of
    rows = select({"listed": table}, "listed", mark.misleads_on or answer.tasks)
    rows = rows[(rows["metric"] == mark.metric) & (rows["intervention"] == mark.intervention)]
    if answer.kind == "pools":
        rows = rows.sort_values("supported", ascending=False, kind="stable")
    elif answer.kind == "circuits":
        rows = rows.sort_values("verdict", key=lambda each: each != "misleads", kind="stable")
    return rows.index.tolist()
