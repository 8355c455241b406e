"""Anneal beside EAP, EAP-IG and the reference: which is best, and whether KL ranks its circuits."""

import math
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from misrank.analysis.betting import Bet, DecisionCriteria
from misrank.analysis.bootstrap import Resampling, bootstrap
from misrank.analysis.cells import Row, TaskResult, select
from misrank.analysis.decisions import look
from misrank.analysis.measures import measurement
from misrank.analysis.pairs import find_pairs
from misrank.analysis.units import Units
from misrank.core.seeding import stream
from misrank.core.tolerance import Floats
from misrank.report.labels import METHOD_TITLES
from misrank.report.style import DARK, METHOD_STYLES, MISRANKED, TEXT, add_legend, new_figure, tidy
from misrank.scoring.scores import all_samples
from misrank.storage.prompts import read_prompts
from misrank.tasks.registry import TASKS
from pooled import Evidence

ANNEAL, ON_ANSWERS, REFERENCE = "Anneal", "Anneal on the answers", "The reference"
# By size: the study of the three methods, and that of Anneal on the answers.
SIZES = {
    "whole": ("anneal", "anneal_answers"),
    "quarter": ("anneal_quarter", "anneal_answers_quarter"),
}
_STYLES = {
    ANNEAL: METHOD_STYLES["anneal"],
    ON_ANSWERS: (MISRANKED, "o"),
    "EAP-IG": METHOD_STYLES["eap_ig"],
    "EAP": METHOD_STYLES["eap"],
    REFERENCE: (DARK, "X"),
}
_MEASURES = {"q": "same answer (Q)", "top_token": "same top token", "kl_recovered": "KL recovered"}
_CRITERIA = DecisionCriteria(confidence=0.95, margin=0.02)


class Side(NamedTuple):
    size: int
    circuits: int
    by_unit: dict[str, Floats]  # by measure: [unit], the mean over its circuits
    empty_kl: Floats


def _sides(evidence: Evidence, size: str) -> dict[str, dict[str, Side]]:
    """By task and title. Both studies must have the same prompts and donors."""
    on_kl, on_answers = SIZES[size]
    sources = [(on_kl, "anneal"), (on_answers, "anneal"), (on_kl, "eap_ig"), (on_kl, "eap")]
    results = {study: list(evidence.results(study)) for study in SIZES[size]}
    prompts = {}
    for task in (result.task for result in results[on_kl]):
        prompts[task], paired = (
            read_prompts(evidence.folders[study] / f"tasks/{task}/prompts.h5") for study in results
        )
        for own, other in zip(prompts[task].scored, paired.scored, strict=True):
            np.testing.assert_equal(vars(own), vars(other))
    sides: dict[str, dict[str, Side]] = {}
    for title, (study, method) in zip(_STYLES, [*sources, (on_kl, "reference")], strict=True):
        for result in results[study]:
            parts = all_samples(prompts[result.task], result.scores, {})["rings"].values()
            units = {m: look(parts, "rings", m).units for m in ("agreement", "top_token", "kl")}
            places, empty = _places(result, method), _places(result, "empty")[0]
            sides.setdefault(result.task, {})[title] = Side(
                size=next(entry.size for entry in result.entries if entry.method == method),
                circuits=len(places),
                by_unit={name: values[places].mean(0) for name, values in units.items()},
                empty_kl=units["kl"][empty],
            )
    return sides


def _places(result: TaskResult, method: str) -> list[int]:
    """Of its distinct circuits, in the scores."""
    own = {entry.circuit.identity for entry in result.entries if entry.method == method}
    return sorted(map(result.scores.circuits.index, own))


def contests(evidence: Evidence) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each contestant's three measures, and each pair that has a decided winner."""
    standings, decisions = [], []
    for size in SIZES:
        for task, sides in _sides(evidence, size).items():
            labels = {"task": task, "share": size}
            for title, side in sides.items():
                measured = measurement(side.by_unit, side.empty_kl, _CRITERIA.confidence)
                counts = {"size": side.size, "circuits": side.circuits, "units": len(side.empty_kl)}
                standings.append(labels | {"name": title} | counts | measured.columns())
            for (a, b), name in product(combinations(sides, 2), sides[ANNEAL].by_unit):
                outcome = _outcome(name, sides[a].by_unit[name] - sides[b].by_unit[name])
                decisions.append(labels | {"by": name} | _won(a, b, outcome))
        # The workflow decides between its own three methods under the other kind of donor.
        for row in evidence.table_of(SIZES[size][0], "decisions").itertuples():
            won = _won(METHOD_TITLES[row.first], METHOD_TITLES[row.second], row.other_outcome)
            decisions.append({"task": row.task, "share": size, "by": row.other_donors} | won)
    return pd.DataFrame(standings), pd.DataFrame(decisions).dropna()


def _outcome(measure: str, differences: Floats) -> str:
    """KL has no bound to bet on, so it gets Student's interval, widened for all the pairs."""
    if measure != "kl":
        return Bet(differences, _CRITERIA, len(_STYLES)).outcome
    confidence = 1 - (1 - _CRITERIA.confidence) / math.comb(len(_STYLES), 2)
    low, high = Units(np.arange(len(differences))).mean(differences).interval(confidence)
    return "first" if low > 0 else "second" if high < 0 else "undecided"


def _won(first: str, second: str, outcome: str) -> Row:
    if outcome not in ("first", "second"):
        return {}
    winner, loser = (first, second) if outcome == "first" else (second, first)
    return {"winner": winner, "loser": loser}


def misrankings(evidence: Evidence) -> pd.DataFrame:
    """KL's, among Anneal's circuits, with Q and then the top token as the measure of quality."""
    rows = []
    for size, (study, _) in SIZES.items():
        settings = evidence.settings(study)
        for result in evidence.results(study):
            on_top = _by_top_token(result, settings.resampling[result.suite], settings.seed)
            for quality, judged in (("q", result), ("top_token", on_top)):
                labels = {"task": result.task, "share": size, "quality": quality}
                rows.append(labels | _of_anneal(judged))
    return pd.DataFrame(rows)


def _by_top_token(result: TaskResult, resampling: Resampling, seed: int) -> TaskResult:
    test = result.scores.values["test"].copy()
    test[result.scores.baseline] = result.scores.measures["test"]["top_token"]
    scores = replace(result.scores, values=result.scores.values | {"test": test})
    entries = [entry for entry in result.entries if entry.method == "anneal"]
    pairs = find_pairs(entries, scores, resampling.tolerance)
    drawn = bootstrap(scores, pairs, resampling, stream(seed, result.task, "bootstrap"))
    return replace(result, scores=scores, pairs=pairs, bootstrap=drawn)


def _of_anneal(result: TaskResult) -> Row:
    scores, places = result.scores, _places(result, "anneal")
    cell = select([result], ["anneal"], "C-C")["resample", "kl"]
    q, f = 100 * scores.q[places], scores.measures["validation"]["kl"][places].mean(1)
    return {
        **cell.counts(),
        "noise": cell.noise,
        "largest_deficit_pp": cell.deficits.max(initial=0),
        "favourite_pp": q[f.argmax()] - q.mean(),
    }


def contest_figure(standings: pd.DataFrame) -> Figure:
    figure = new_figure(3.9)
    key: dict[str, Artist] = {}
    cells = standings.groupby(["task", "share"], sort=False)
    order = list(product(standings["task"].unique(), SIZES))
    for axes, (column, title) in zip(
        figure.subplots(1, 3, sharey=True), _MEASURES.items(), strict=True
    ):
        for place, (name, (colour, marker)) in enumerate(_STYLES.items()):
            rows = pd.DataFrame(cells.get_group(at).set_index("name").loc[name] for at in order)
            y = np.arange(len(order)) + 0.15 * (place - 2)
            axes.hlines(y, rows[f"{column}_low"], rows[f"{column}_high"], color=colour, lw=0.8)
            (key[name],) = axes.plot(rows[column], y, marker, color=colour, ms=3)
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.set_yticks(np.arange(len(order) - 1) + 0.5, minor=True)
        tidy(axes, "x", title)
        axes.grid(axis="y", which="minor", color="0.82")
        axes.tick_params(axis="y", which="both", length=0)
    sizes = cells["size"].first()
    labels = [f"{TASKS[t].title}\n{sizes[t, share]} {TASKS[t].level}s" for t, share in order]
    axes.set_yticks(range(len(order)), labels, size=TEXT - 1)
    axes.set_ylim(len(order) - 0.5, -0.5)
    key[f"{REFERENCE}, at its own size"] = key.pop(REFERENCE)
    add_legend(figure, key, most_columns=3)
    return figure
