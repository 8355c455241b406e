"""The verdict on a task's circuits, or on its methods, in words."""

from collections.abc import Iterator

from misrank.analysis.verdict import CompareVerdict
from misrank.core.levels import HEAD
from misrank.core.wording import counted, joined
from misrank.inputs.prompt_file import MAX_ROWS
from misrank.report.answer import Answer, Option, Table, fitted
from misrank.report.labels import METHOD_TITLES, metric_label
from misrank.report.phrases import (
    MEASURE_HEADINGS,
    Speaker,
    advice,
    decided_grid,
    ends,
    few_prompts,
    level_notes,
    measure_cells,
    percent,
    points,
)
from misrank.tasks.splits import BLOCK

_MOST_CIRCUITS = 6  # whose faithfulness is shown
_QUESTION = "Does each faithfulness score prefer the circuit with the higher Q?"


def compare_answer(verdict: CompareVerdict, task: str, model: str, option: Option) -> Answer:
    standing, scope = verdict.standing, verdict.scope
    of_circuits = verdict.between == "circuits"
    titles = {name: name if of_circuits else METHOD_TITLES[name] for name in standing.measured}
    speaker = Speaker(model, scope, standing, "circuit" if of_circuits else "method", titles)
    if standing.pairs:
        sentences = [speaker.verdict(), speaker.gap(), speaker.competence(), *speaker.reversals()]
    else:
        sentences = [*_alone(speaker), speaker.competence()]
    if scope.is_small:
        sentences.append(few_prompts(scope.split_sizes if scope.from_file else [scope.prompts]))
    if verdict.sizes_differ:
        mlps = ", counting every MLP for a list of heads" if _mixes_heads(verdict) else ""
        sentences.append(f"Their sizes differ, and the larger can win by that alone{mlps}.")
    sentences += advice(standing, verdict.marks, "circuits")
    opening, later = fitted([*sentences, _way_to_decide(verdict, option)])
    return Answer(
        kind=verdict.between,
        title="Your circuits" if of_circuits else "Methods",
        tasks=[task],
        opening=opening,
        table=_measures(verdict, speaker),
        remarks=list(filter(None, [later, speaker.legend()])),
        grid=decided_grid(standing, verdict.marks, _QUESTION, "pair"),
        notes=[*speaker.notes(), *_notes(verdict, option)],
        details=[*speaker.pair_by_pair("decisions"), *(_details(verdict) if of_circuits else ())],
    )


def _mixes_heads(verdict: CompareVerdict) -> bool:
    """With another level, beside which a count of heads hides their MLPs."""
    levels = {facts.level for facts in verdict.circuits.values()}
    return HEAD in levels and len(levels) > 1


def _alone(speaker: Speaker) -> list[str]:
    ((name, measured),) = speaker.standing.measured.items()
    scope = speaker.scope
    claim = (
        f"{name} {speaker.picks} on {percent(measured.q.value)} of "
        f"{counted(scope.prompts, 'prompt')}, against {percent(scope.empty.q.value)} for the empty "
        "circuit"
    )
    low, high = percent(measured.q.low), percent(measured.q.high)
    sure = f"At {100 * scope.confidence:g}% confidence, its share is between {low} and {high}."
    return [speaker.qualified(claim), sure]


def _way_to_decide(verdict: CompareVerdict, option: Option) -> str:
    if not verdict.standing.pairs:
        return ""
    pair = verdict.standing.top_pair
    if pair.rows_needed is None or pair.prompts_needed is None:
        return ""
    what = "rows" if verdict.scope.from_file else "prompts"
    text = f"About {pair.rows_needed:,} more {what} would probably decide it"
    most = -(-(pair.prompts_needed + 2 * BLOCK) // 100) * 100  # only whole blocks are drawn
    if max(pair.rows_needed, most) > MAX_ROWS * 0.8:
        return f"{text}, which is more than misrank takes. A larger margin needs fewer."
    if verdict.scope.from_file:
        return f"{text}."
    if verdict.between == "methods":  # so it is a study's config
        return f"{text}: raise `prompts.validation` and `prompts.test`."
    return f"{text}: {option('max_prompts', most)}."


def _measures(verdict: CompareVerdict, speaker: Speaker) -> Table:
    scope = verdict.scope
    rows = [["", "size", *MEASURE_HEADINGS, "Q if random"]]
    for name, measured in verdict.standing.measured.items():
        size, random = "", ""
        if facts := verdict.circuits.get(name):
            size, random = counted(facts.size, facts.level), percent(facts.random_q)
            if facts.level == HEAD and _mixes_heads(verdict):
                size += " + MLPs"
        rows.append([speaker.titles[name], size, *measure_cells(measured), random])
    rows.append(["empty circuit", "", *measure_cells(scope.empty), ""])
    return Table(rows if verdict.circuits else [[row[0], *row[2:-1]] for row in rows])


def _notes(verdict: CompareVerdict, option: Option) -> Iterator[str]:
    circuits = verdict.circuits
    if verdict.sizes_differ:
        way_out = "Only a file with a score for enough edges can be brought to another size."
        if equal := verdict.equal_size:
            which = "them" if equal.for_all else "some of them"
            way_out = f"To make {which} equal, give {option('size', equal.size)}."
        yield f"Faithfulness scores are judged only on circuits of equal size. {way_out}"
    if dead := [name for name, facts in circuits.items() if not facts.live_size]:
        yield (
            f"No path leads from the input to the output in {joined(dead, 5)}. Under resample "
            "ablation, such a circuit is the empty one."
        )
    yield from (facts.warning for facts in circuits.values() if facts.warning)
    if not (verdict.prompts_are_new or all(facts.knows_its_prompts for facts in circuits.values())):
        yield (
            "If you found a circuit on some of these prompts, its Q is too high. List those with "
            f"{option('seen', 'FILE')}."
        )
    yield from level_notes(facts.level for facts in circuits.values())


def _details(verdict: CompareVerdict) -> Iterator[str | Table]:
    names, test_prompts = list(verdict.standing.measured), verdict.scope.split_sizes[-1]
    rows = [["", "live size", "necessity (points)", "if random"]]
    if verdict.mistakes:
        rows[0].append(f"Q on the model's {counted(verdict.mistakes, 'mistake')}")
    for name in names:
        facts = verdict.circuits[name]
        necessity = f"{points(facts.necessity.value)} ({ends(facts.necessity)})"
        cells = [f"{facts.live_size:,}", necessity, points(facts.random_necessity)]
        rows.append([name, *cells, percent(facts.q_on_mistakes)][: len(rows[0])])
    yield Table(
        rows,
        "A circuit's necessity is how much Q the model loses without it, here on the "
        f"{test_prompts:,} test prompts alone. Random circuits have as many edges from each "
        "source, or as many heads and MLPs. The live size counts only what lies on a path from "
        "the input to the output.",
    )

    shown = {name: verdict.circuits[name].faithfulness for name in names[:_MOST_CIRCUITS]}
    first = next(iter(shown.values()))
    rows = [["metric", "circuit", *next(iter(first.values()))]]
    for metric in first:
        for name, faithfulness in shown.items():
            scores = (f"{score:z.4g}" for score in faithfulness[metric].values())
            rows.append([metric_label(metric), name, *scores])
    which = f" of the first {len(shown)} circuits" if len(shown) < len(names) else ""
    yield Table(
        rows,
        f"The faithfulness scores{which}, on the {verdict.scope.split_sizes[0]:,} validation "
        "prompts alone. Larger is better, so the divergence has a minus sign.",
    )
