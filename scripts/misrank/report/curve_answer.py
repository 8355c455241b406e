"""The verdict on a task's curves, in words."""

import math
from collections.abc import Iterator
from itertools import groupby

from misrank.analysis.measures import Interval
from misrank.analysis.verdict import CurveVerdict, Recommendation
from misrank.core.wording import counted
from misrank.report.answer import Answer, Table, fitted
from misrank.report.labels import AREA_TITLES, METRIC_WORDS
from misrank.report.phrases import (
    MEASURE_HEADINGS,
    Speaker,
    advice,
    decided_grid,
    few_prompts,
    level_notes,
    measure_cells,
    percent,
    times_as_far,
)

_MOST_CURVES = 6  # whose Q is shown at each size
_QUESTION = (
    "Do the areas under each score's curves prefer the curve with the higher Q? Each pair is "
    "compared by four areas, under two rankings."
)
_RANKINGS = {"magnitude": " by magnitude", "signed": " by signed score", "listed": ""}


def curve_answer(verdict: CurveVerdict, task: str, model: str, where: str) -> Answer:
    """`where` says where the recommended circuit is."""
    scope, standing, chosen = verdict.scope, verdict.standing, verdict.recommendation
    speaker = Speaker(model, scope, standing, "curve", verdict.titles, " on average over sizes")
    sentences = [speaker.verdict(), speaker.gap()] if standing.pairs else []
    if chosen:
        sentences.append(_recommendation(chosen, speaker))
    elif not sentences:
        sentences.append("No circuit is smaller than the whole model. Add other `shares`.")
    sentences += [
        f"{verdict.titles[name]} overshoots, with up to {facts.overshoot:.1f} times the model's "
        f"{METRIC_WORDS[verdict.metric]}."
        for name, facts in verdict.curves.items()
        if facts.overshoots_far
    ]
    sentences += [speaker.competence(), *(speaker.reversals() if standing.pairs else ())]
    if scope.is_small:
        sentences.append(few_prompts(scope.split_sizes))
    opening, later = fitted([*sentences, *advice(standing, verdict.marks, "curves")])
    if standing.pairs:
        later += " The curves are compared with their scores ranked by magnitude."
    if chosen:
        level = f"a Q of {100 * verdict.q_level:g}%"
        why = (
            f"the smallest that reached {level}"
            if chosen.reached
            else f"the best, though short of {level}"
        )
        later += f" The circuit to take is {where}. On the other prompts, it was {why}."
    return Answer(
        kind="curves",
        title="Curves",
        tasks=[task],
        opening=opening,
        table=_measures(verdict),
        remarks=list(filter(None, [later.strip(), speaker.legend()])),
        grid=decided_grid(standing, verdict.marks, _QUESTION, "comparison"),
        notes=[
            *_notes(verdict),
            *speaker.notes(),
            *level_notes(facts.level for facts in verdict.curves.values()),
        ],
        details=[*speaker.pair_by_pair("curve_decisions"), *_sizes(verdict), *_areas(verdict)],
    )


def _circuit(chosen: Recommendation, title: str) -> str:
    size = counted(chosen.size, chosen.level)
    if chosen.ranking == "listed":
        return f"{title} ({size})"
    return f"the top {size} of {title}{_RANKINGS[chosen.ranking]}"


def _recommendation(chosen: Recommendation, speaker: Speaker) -> str:
    circuit = _circuit(chosen, speaker.titles[chosen.name])
    q = percent(chosen.measured.q.value)
    prompts = f"{counted(chosen.prompts, 'prompt')} not used to choose it"
    result = f"reaches {q}" if speaker.standing.pairs else f"{speaker.picks} on {q}"
    claim = f"that circuit {result} {'on' if speaker.standing.pairs else 'of'} {prompts}"
    if chosen.measured.is_further_than_empty:
        return (
            f"No circuit here is good: the best is {circuit}, and {claim}, but its whole output is "
            f"{times_as_far(chosen.measured)} times as far from the model's as with no circuit."
        )
    if not chosen.reached:
        return f"No circuit here is good enough. The best is {circuit}: {claim}."
    return f"Take {circuit}: {claim}."


def _measures(verdict: CurveVerdict) -> Table:
    scope = verdict.scope
    rows = [["", "prompts", *MEASURE_HEADINGS]]
    for name, measured in verdict.standing.measured.items():
        title = f"{verdict.titles[name]}, over all sizes"
        rows.append([title, f"{scope.prompts:,}", *measure_cells(measured)])
    if chosen := verdict.recommendation:
        title = f"{verdict.titles[chosen.name]}, {counted(chosen.size, chosen.level)}"
        rows.append([title, f"{chosen.prompts:,}", *measure_cells(chosen.measured)])
    return Table([*rows, ["empty circuit", f"{scope.prompts:,}", *measure_cells(scope.empty)]])


def _sizes(verdict: CurveVerdict) -> Iterator[Table]:
    ranked = {name: facts for name, facts in verdict.curves.items() if not facts.is_listed}
    for level in dict.fromkeys(facts.level for facts in ranked.values()):
        names = [name for name, facts in ranked.items() if facts.level == level][:_MOST_CURVES]
        cells: dict[tuple[float, int], dict[str, str]] = {}
        for name in names:
            for share, size, live_size, q in ranked[name].q_by_size:
                cells.setdefault((share, size), {})[name] = f"{percent(q)} ({live_size:,})"
        rows = [["share", f"{level}s", *(verdict.titles[name] for name in names)]]
        for (share, size), by_name in sorted(cells.items()):
            rows.append([f"{100 * share:g}%", f"{size:,}", *(by_name.get(n, "") for n in names)])
        yield Table(
            rows,
            f"Q at each size, on all {verdict.scope.prompts:,} prompts, so it can differ from the "
            "result of the circuit to take. Scores are ranked by magnitude. In brackets is the "
            "live size, which counts only what lies on a path from the input to the output.",
        )
    rows = [
        [verdict.titles[name], counted(size, facts.level), percent(q)]
        for name, facts in verdict.curves.items()
        for _, size, _, q in facts.q_by_size
        if facts.is_listed
    ]
    if rows:
        yield Table([["", "size", "Q"], *rows], "A circuit without scores is one point.")


def _areas(verdict: CurveVerdict) -> Iterator[Table]:
    def cell(area: Interval | None) -> str:
        return f"{area.value:z.3f} ({area.low:z.3f} to {area.high:z.3f})" if area else ""

    captions = {
        (
            "cpr",
            "cmd",
        ): f"The two areas of MIB, the Mechanistic Interpretability Benchmark, for the "
        f"{METRIC_WORDS[verdict.metric]}, scaled to be 0 for the empty circuit and 1 for the "
        "model. CPR is the area under that curve, with the largest signed scores first, and larger "
        "is better. CMD is the area between it and 1, by magnitude, and smaller is better.",
        (
            "cpr_log",
            "cmd_log",
        ): "The same areas over a logarithmic axis, on which small circuits count as much.",
    }
    curves = {verdict.titles[name]: f.areas for name, f in verdict.curves.items() if f.areas}
    for keys, caption in captions.items() if curves else ():
        rows = [[title, *(cell(areas.get(key)) for key in keys)] for title, areas in curves.items()]
        yield Table([["", *(AREA_TITLES[key] for key in keys)], *rows], caption)


def _notes(verdict: CurveVerdict) -> Iterator[str]:
    for intervention, flat in groupby(verdict.no_scale, lambda each: each.intervention):
        scores = "; ".join(f"{s.metric}, {s.intact:z.3g} against {s.empty:z.3g}" for s in flat)
        yield (
            f"Under {intervention} ablation, the model is not clearly better than the empty "
            f"circuit ({scores}), so faithfulness has no scale and those curves are left empty. "
            "Check that the model does this task and that the donors change its answer, or add "
            "prompts."
        )
    for name, title in verdict.titles.items():
        if not (facts := verdict.curves.get(name)) or facts.is_cut_short:
            yield f"The search of {title} was cut short, so it lacks small sizes and areas."
        if not facts:
            continue
        if not math.isnan(facts.overshoot):
            yield (
                f"The area CPR of {title} comes partly from overshooting the model's score. A "
                "perfect copy of the model has a CPR of 1, and more is no closer to it."
            )
        if facts.seems_negated:
            yield (
                f"The signed curve of {title} stays near 0 or below while the other rises, so its "
                "CPR says little. Its important edges seem to have negative scores, where MIB "
                "expects positive ones. Negate them, or go by magnitude."
            )
        if facts.first_tie:
            size, tied = facts.first_tie
            yield (
                f"At the size {size:,}, {tied:,} {facts.level}s of {title} were chosen by their "
                "names, since their scores are tied or missing."
            )
