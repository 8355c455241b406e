"""The verdict on the circuit that was found, in words."""

import math
from collections.abc import Iterator

from misrank.analysis.verdict import FindVerdict
from misrank.core.wording import counted
from misrank.discovery.registry import FINDER, METHODS, RIVAL
from misrank.report.answer import Answer, Option, Table, fitted
from misrank.report.phrases import (
    MEASURE_HEADINGS,
    Speaker,
    ends,
    level_notes,
    measure_cells,
    percent,
    points,
    times_as_far,
)


def find_answer(verdict: FindVerdict, task: str, model: str, where: str, option: Option) -> Answer:
    """`where` names what holds the circuit."""
    scope, chosen = verdict.scope, verdict.chosen
    titles = {name: f"{METHODS[name].title}'s circuit" for name in (FINDER, RIVAL)}
    titles |= {name: name for name in verdict.sizes if name not in titles}
    speaker = Speaker(model, scope, verdict.standing, "circuit", titles)
    others = [name for name in verdict.sizes if name != chosen]
    sentences = [*_the_circuit(verdict, speaker, where)]
    sentences += [_against(verdict, speaker, name) for name in others]
    sentences.append(speaker.competence())
    if scope.is_small:
        sentences.append(f"With only {scope.prompts} test prompts, every result is noisy.")
    sure = f"Ranges hold at {100 * scope.confidence:g}% confidence."
    opening, later = fitted(sentences)
    rows = [["", "size", *MEASURE_HEADINGS]]
    for name in verdict.sizes:
        title = titles[name] + (", chosen" if name == chosen else "")
        measured = verdict.standing.measured[name]
        rows.append([title, counted(*verdict.sizes[name]), *measure_cells(measured)])
    return Answer(
        kind="found",
        title="The circuit",
        tasks=[task],
        opening=opening,
        table=Table([*rows, ["empty circuit", "0", *measure_cells(scope.empty)]]),
        remarks=[
            *filter(None, [later, _how_chosen(verdict, option)]),
            f"{speaker.legend()} {sure}",
        ],
        notes=[
            *_overlap(verdict),
            *speaker.notes(),
            *level_notes(level for _, level in verdict.sizes.values()),
        ],
        details=list(speaker.pair_by_pair("decisions")),
    )


def _the_circuit(verdict: FindVerdict, speaker: Speaker, where: str) -> Iterator[str]:
    size, level = verdict.sizes[verdict.chosen]
    measured = verdict.standing.measured[verdict.chosen]
    if not verdict.reached:
        which = "of this size" if verdict.size_was_given else "that was tried"
        yield f"No circuit {which} is good enough."
    if verdict.chosen == RIVAL:
        yield f"{METHODS[RIVAL].title} did better than our search, so its circuit is handed over."
    yield f"The circuit in {where} has {counted(size, level)}."
    yield (
        f"It {speaker.picks} on {percent(measured.q.value)} of "
        f"{counted(verdict.scope.prompts, 'prompt')} that played no part in finding it."
    )
    if measured.is_further_than_empty:
        yield (
            f"But its whole output is {times_as_far(measured)} times as far from the model's as "
            "with no circuit at all."
        )
    elif not math.isnan(recovered := measured.kl_recovered.value):
        yield (
            f"By Kullback–Leibler divergence, it recovers {percent(recovered)} of the model's "
            "output."
        )


def _against(verdict: FindVerdict, speaker: Speaker, name: str) -> str:
    pair, other = verdict.against(name), speaker.titles[name]
    if name in METHODS:
        other += " of that size"
    if pair.same_computation:
        return f"It is the same as {other}."
    lead, q = pair.q, speaker.q_of(name)
    gap = f"{points(lead.gap.value)} percentage points ({ends(lead.gap)})"
    if lead.winner == verdict.chosen:
        claim = f"In picking answers, it beats {other} by {gap}"
    elif lead.winner:
        claim = f"In picking answers, {other} beats it by {gap}"
    elif lead.relation == "same":
        claim = f"In picking answers, it is as good as {other}, which has {q}"
    else:
        claim = f"In picking answers, it can't yet be told from {other}, which has {q}"
    if pair.top_token_dissents:
        holder = "it" if pair.top_token.winner == verdict.chosen else "the other"
        claim += f", but {holder} has the model's top token more often"
    return f"{claim}."


def _how_chosen(verdict: FindVerdict, option: Option) -> str:
    size, level = verdict.sizes[verdict.chosen]
    q = f"{100 * verdict.q_level:g}%"
    q = f"{q} of the whole model's Q" if verdict.scope.choice == "right" else f"a Q of {q}"
    levels = f"{q} and a KL recovered of {100 * verdict.kl_level:g}%"
    if verdict.size_was_given and verdict.reached:
        return f"On the validation prompts, it reached {levels}."
    if verdict.size_was_given:
        way_out = "Leave the size out, to get the smallest that does."
        if verdict.good_size:
            way_out = f"A circuit of {counted(verdict.good_size, level)} did."
        return f"On the validation prompts, it did not reach {levels}. {way_out}"
    if verdict.reached:
        return f"On the validation prompts, this was the smallest size that reached {levels}."
    return (
        f"On the validation prompts, no size reached {levels}, and this one came nearest. "
        f"Try a larger one, as with {option('size', 3 * max(size, 1))}."
    )


def _overlap(verdict: FindVerdict) -> Iterator[str]:
    if overlap := verdict.overlap:
        _, level = verdict.sizes[verdict.chosen]
        in_all = f"{counted(overlap.in_all, level)} in common"
        if overlap.seeds == 2:
            yield f"The two seeds' circuits have {in_all}, which is {percent(overlap.mean)}."
            return
        yield (
            f"The circuits of two seeds share {percent(overlap.mean)} of their {level}s on "
            f"average, and at least {percent(overlap.least)}. All {overlap.seeds} have {in_all}."
        )
