"""The checklist on one circuit, in words."""

import math
from collections.abc import Iterator

from misrank.analysis.checklist.verdict import CarriesOver, ExamineVerdict, Gap, NodeFacts, Status
from misrank.analysis.measures import Interval
from misrank.analysis.verdict import Standing
from misrank.core.wording import counted, joined, quoted
from misrank.report.answer import Answer, Check, Option, Table, fitted
from misrank.report.phrases import (
    MEASURE_HEADINGS,
    Speaker,
    ends,
    few_prompts,
    level_notes,
    measure_cells,
    percent,
    points,
    times_as_far,
)
from misrank.report.task_notes import without_bos

_WORDS: dict[Status, str] = {"yes": "Yes.", "no": "No.", "unclear": "The prompts can't tell."}


def examine_answer(
    verdict: ExamineVerdict, task: str, model: str, trimmed: str, option: Option
) -> Answer:
    """`trimmed` names what holds the circuit without its spare parts."""
    scope, measured = verdict.scope, verdict.enough.measured
    speaker = Speaker(model, scope, Standing({verdict.name: measured}, []), "circuit", {})
    sentences = [*_opening(verdict), speaker.competence()]
    if scope.is_small:
        sentences.append(few_prompts(scope.split_sizes))
    opening, later = fitted(sentences)
    looked, tested = scope.split_sizes
    method = (
        f"Spare parts, knock-outs and weak templates were chosen on {looked:,} validation prompts, "
        f"and are measured on {counted(tested, 'test prompt')}. A single part's figures are from "
        "the prompts on which it stood out. Ranges hold at "
        f"{100 * scope.confidence:g}% confidence, each by itself."
    )
    notes = [*speaker.notes(), *verdict.notes, *level_notes([verdict.level])]
    if not verdict.knows_its_prompts:
        notes.append(
            "If you found the circuit on some of these prompts, it looks better than it is. List "
            f"those with {option('seen', 'FILE')}."
        )
    return Answer(
        kind="examined",
        title=verdict.name,
        tasks=[task],
        opening=opening,
        checklist=[
            _enough(verdict, speaker),
            _needed(verdict),
            _minimal(verdict, trimmed),
            _complete(verdict),
            _failures(verdict),
            *_carries_over(verdict, option),
            _stable(verdict),
            *([_parts(verdict)] if verdict.nodes else []),
        ],
        table=_measures(verdict, trimmed),
        remarks=[*filter(None, [later]), f"{speaker.legend()} {method}"],
        notes=notes,
    )


def _opening(verdict: ExamineVerdict) -> Iterator[str]:
    statuses = {
        "enough": verdict.enough.status,
        "needed": verdict.needed.status,
        "minimal": verdict.minimal.status,
        "complete": verdict.complete.status,
    }
    if verdict.stable:
        statuses["stable"] = verdict.stable.status
    yes, no, unclear = ([word for word, s in statuses.items() if s == each] for each in _WORDS)
    clauses = [f"is {joined(yes)}"] if yes else []
    if no:  # a circuit that is not enough is not first praised for something else
        clauses.insert(0 if "enough" in no else 1, f"is not {joined(no, word='or')}")
    subject = f"{verdict.name}, of {counted(verdict.size, verdict.level)},"
    if clauses:
        yield f"{subject} {', but it '.join(clauses)}."
    if unclear:
        it = "it" if clauses else subject
        yield f"The prompts can't tell whether {it} is {joined(unclear, word='or')}."
    if not verdict.nodes:
        yield "It has no head or MLP on a path from the input to the logits."
    if verdict.enough.measured.is_further_than_empty:
        yield (
            f"Its whole output is {times_as_far(verdict.enough.measured)} times as far from the "
            "model's as with no circuit at all."
        )
    if verdict.failures.status == "no":
        yield "It does worse on one of the templates."
    if worse := [there.file for there in verdict.carries_over if there.status == "no"]:
        yield f"It does not carry over to {joined(worse, 3, 'or')}."


def _with_range(value: Interval) -> str:
    """In points."""
    if math.isnan(value.low):
        return points(value.value)
    return f"{points(value.value)} ({ends(value)})"


def _both(gap: Gap, first: str = "Q") -> str:
    text = f"{_with_range(gap.q)} points of {first}"
    return text if math.isnan(gap.kl.value) else f"{text} and {_with_range(gap.kl)} of KL recovered"


def _enough(verdict: ExamineVerdict, speaker: Speaker) -> Check:
    enough, prompts = verdict.enough, counted(verdict.scope.prompts, "prompt")
    q, kl = enough.measured.q, enough.measured.kl_recovered
    text = f"It {speaker.picks} (Q) on {percent(q.value)} ({ends(q)}) of {prompts}"
    if not math.isnan(kl.value):
        text += f", and its KL recovered is {percent(kl.value)} ({ends(kl)})"
    of_the_model = " of the model's Q" if verdict.scope.choice == "right" else ""
    levels = f"{100 * enough.q_level:g}%{of_the_model} and {100 * enough.kl_level:g}%"
    text += f". The levels to reach are {levels}. "
    randoms = f"{enough.randoms} random circuits of its size"
    if enough.rank == 1:
        text += f"It beats all {randoms}, whose best Q is {percent(enough.best_random_q)}."
    else:
        text += f"Of {randoms}, {enough.rank - 1} did at least as well."
    return Check("Is it enough?", enough.status, _WORDS[enough.status], text)


def _needed(verdict: ExamineVerdict) -> Check:
    needed = verdict.needed
    text = (
        f"Without it, the model loses {_with_range(needed.necessity)} points of Q. Without a "
        f"random circuit like it, the model loses {points(needed.control)}."
    )
    if needed.status == "unclear" and 0 < needed.necessity.value <= needed.control:
        text += " So that loss says nothing about this circuit."
    return Check("Is it needed?", needed.status, _WORDS[needed.status], text)


def _minimal(verdict: ExamineVerdict, trimmed: str) -> Check:
    minimal, size = verdict.minimal, counted(verdict.size, verdict.level)
    margin = f"the margin of {100 * verdict.scope.margin:g} points"
    if not minimal.spare:
        text = f"None of its {size} could go within {margin}, so {trimmed} is the same circuit."
        if minimal.status != "yes":
            text += " But not each of them is shown to matter by more than that."
        else:
            text += " Each is shown to matter by more than that."
        return Check("Is it minimal?", minimal.status, _WORDS[minimal.status], text)
    where = "" if minimal.is_confirmed else " on the validation prompts"
    go, left = "go together" if minimal.spare > 1 else "go", verdict.size - minimal.spare
    rest = f"has the other {left:,}" if left else "is empty"
    sentences = [f"{minimal.spare:,} of its {size} can {go}{where}, and {trimmed} {rest}."]
    at_most = points(minimal.largest_q_loss)
    cost = f"{points(minimal.loss.q.value)} points of Q"
    if not math.isnan(minimal.loss.kl.value):
        cost += f" and {points(minimal.loss.kl.value)} of KL recovered"
        at_most += f" and {points(minimal.largest_kl_loss)}"
    if minimal.dead:
        sentences.append(f"Of those that go, {minimal.dead:,} lie on no path to the logits.")
    if minimal.dead < minimal.spare:
        sentences.append(f"On the test prompts that costs {cost}, and it could cost {at_most}.")
        if minimal.is_confirmed:
            sentences.append(f"That is within {margin}.")
        elif minimal.is_too_costly:
            sentences.append(f"That is beyond {margin}, so too much was taken out.")
        else:
            sentences.append(f"So it is not shown to stay within {margin}.")
    return Check("Is it minimal?", minimal.status, _WORDS[minimal.status], " ".join(sentences))


def _complete(verdict: ExamineVerdict) -> Check:
    complete = verdict.complete
    word = _WORDS[complete.status]
    if complete.is_the_model:
        return Check("Is it complete?", complete.status, word, "It is the whole model.")
    model_q, circuit_q = percent(complete.model_q), percent(complete.circuit_q)
    qs = f"the model has a Q of {model_q} and the circuit {circuit_q}"
    gap = f"a gap of {_with_range(complete.gap.q)} points"
    sets = counted(complete.sets, "set")
    if complete.worst:
        text = (
            f"Of {sets} of nodes, knocking {joined(complete.worst)} out of both the model and the "
            f"circuit separates them most. Then {qs}. That is {gap}, against "
            f"{points(complete.unharmed_gap)} with nothing knocked out."
        )
    elif not complete.sets:
        text = f"It has no node to knock out. As it is, {qs}, which is {gap}."
    else:
        text = (
            f"Knocking any of {sets} of nodes out of both did not widen the gap between it and the "
            f"model. With nothing knocked out, {qs}, which is {gap}."
        )
    if complete.status == "unclear" and not math.isnan(complete.gap.kl.value):
        text += f" In KL recovered, the gap is {_with_range(complete.gap.kl)}."
    if complete.doubt:
        nodes, lead = complete.doubt
        text += f" On the test prompts, knocking out {joined(nodes)} gave {_with_range(lead)}."
    if complete.closed:
        text += (
            f" Of what it lacks, {joined(complete.missing)} helped most on the validation prompts. "
            f"On the test prompts, adding that closes the gap by {_both(complete.closed)}."
        )
    return Check("Is it complete?", complete.status, word, text)


def _failures(verdict: ExamineVerdict) -> Check:
    failures, sentences = verdict.failures, []
    word = ""
    if failures.template and (gap := failures.template_gap):
        template = quoted(without_bos(failures.template), 80)
        lead = f"their lead over the other templates is {_both(gap)}"
        if failures.status == "no":
            word = "On one template."
            sentences.append(f"It does worse on prompts like {template}: {lead}.")
        else:
            sentences.append(
                f"No template is shown to fail. Prompts like {template} looked weakest. On the "
                f"test prompts, {lead}."
            )
    elif verdict.scope.templates > 1:
        sentences.append("The templates have too few prompts to be compared.")
    tokens = f"the model says {failures.model_token!r} and the circuit {failures.circuit_token!r}"
    if failures.model_token == failures.circuit_token:
        tokens = f"both still say {failures.model_token!r}"
    prompt = without_bos(failures.worst_prompt)
    prompt = repr(prompt if len(prompt) <= 100 else f"…{prompt[-99:]}")
    sentences.append(f"Its KL divergence is largest on {prompt}, where {tokens}.")
    if not math.isnan(failures.tail):
        sentences.append(
            f"On nine prompts in ten, it is at most {failures.tail:z.0%} of the "
            "empty circuit's mean."
        )
    return Check("Where does it fail?", "no" if word else None, word, " ".join(sentences))


def _carries_over(verdict: ExamineVerdict, option: Option) -> Iterator[Check]:
    def text(there: CarriesOver) -> str:
        if there.by_top_token:
            return (
                f"Its {counted(there.prompts, 'prompt')} have another kind of answers, so Q can't "
                f"be compared. The change from the first prompts is "
                f"{_both(there.gap, 'having the same top token')}."
            )
        return (
            f"On its {counted(there.prompts, 'prompt')}, Q is {percent(there.measured.q.value)}. "
            f"The change from the first prompts is {_both(there.gap)}."
        )

    if not verdict.carries_over:
        way = f"Give other prompts with {option('also', 'FILE')}."
        yield Check("Does it carry over?", None, "Not tested.", way)
    for there in verdict.carries_over:
        question = f"Does it carry over to {there.file}?"
        yield Check(question, there.status, _WORDS[there.status], text(there))


def _stable(verdict: ExamineVerdict) -> Check:
    if not (stable := verdict.stable):
        return Check("Is it stable?", None, "Not tested.", "Give the circuits of several seeds.")
    others = (
        "the other circuit" if stable.circuits == 2 else f"each of {stable.circuits - 1} others"
    )
    average = " on average" if stable.circuits > 2 else ""
    text = (
        "That takes the circuits as reruns of one search. "
        f"Its overlap with {others} is {percent(stable.overlap)}{average}, where chance gives "
        f"{percent(stable.by_chance)}. They share a core of {counted(stable.core, stable.level)}, "
        f"which falls behind this circuit by {_both(stable.loss)}."
    )
    return Check("Is it stable?", stable.status, _WORDS[stable.status], text)


def _parts(verdict: ExamineVerdict) -> Check:
    def where(node: NodeFacts) -> str:
        text = f"That node matters most at the position of {node.token!r}"
        if node.attends_to is None:
            return f"{text}."
        target = "the answer" if node.attends_to_answer else repr(node.attends_to)
        return f"{text}, and gives {node.attention:.0%} of its attention there to {target}."

    sentences = []
    if node := verdict.most_needed:
        sentences.append(
            f"Of its {counted(verdict.nodes, 'node')}, it loses most without {node.name}: "
            f"{_with_range(node.value)} points of KL recovered."
        )
    if node := verdict.most_raising:
        value, low, high = node.value
        by = f"{value:z.2f}" if math.isnan(low) else f"{value:z.2f} ({low:z.2f} to {high:z.2f})"
        whose = "the top token's" if verdict.scope.choice == "top" else "the answer's"
        sentences += [f"{node.name} raises {whose} logit most, by {by}.", where(node)]
    sentences.append("The table `parts` has every node.")
    return Check("What does each part do?", None, "", " ".join(sentences))


def _measures(verdict: ExamineVerdict, trimmed: str) -> Table:
    scope, minimal = verdict.scope, verdict.minimal
    rows = [(verdict.name, verdict.size, verdict.level, scope.prompts, verdict.enough.measured)]
    if minimal.spare:
        left = verdict.size - minimal.spare
        name = f"{trimmed.strip('`')} (test only)"
        rows.append((name, left, verdict.level, scope.split_sizes[1], minimal.measured))
    if stable := verdict.stable:
        rows.append(("the core", stable.core, stable.level, scope.prompts, stable.measured))
    rows.append(("empty circuit", 0, verdict.level, scope.prompts, scope.empty))
    cells = (
        [name, counted(size, level), f"{prompts:,}", *measure_cells(measured)]
        for name, size, level, prompts, measured in rows
    )
    return Table([["", "size", "prompts", *MEASURE_HEADINGS], *cells])
