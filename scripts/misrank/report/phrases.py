"""The sentences that several kinds of answer share."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from misrank.analysis import marks
from misrank.analysis.marks import Mark
from misrank.analysis.measures import Interval, Measurement
from misrank.analysis.verdict import Lead, Pair, Scope, Standing
from misrank.core.levels import HEAD
from misrank.core.wording import counted, joined, quoted
from misrank.report.answer import Grid, GridCell
from misrank.report.labels import METRIC_WORDS

MOST_PAIRS = 6  # that are told one by one
MEASURE_HEADINGS = ["same answer (Q)", "same top token", "KL recovered"]


def percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:z,.1%}"


def points(share: float) -> str:
    return f"{100 * share:z.1f}"


def ends(interval: Interval) -> str:
    """In points."""
    return f"{points(interval.low)} to {points(interval.high)}"


def measure_cells(measured: Measurement) -> list[str]:
    """Under `MEASURE_HEADINGS`."""
    recovered = percent(measured.kl_recovered.value)
    if measured.is_further_than_empty:
        recovered += f" ({times_as_far(measured)}x as far)"
    q = f"{percent(measured.q.value)} ({ends(measured.q)})"
    return [q, percent(measured.top_token.value), recovered]


def times_as_far(measured: Measurement) -> str:
    """As the empty circuit is from the model."""
    ratio = 1 - measured.kl_recovered.value
    return f"{ratio:.2f}" if ratio < 2 else f"{ratio:,.1f}"


def few_prompts(sizes: Sequence[int]) -> str:
    return f"With only {sum(sizes):,} prompts, every result is noisy."


def level_notes(levels: Iterable[str]) -> list[str]:
    note = "A circuit of heads keeps every MLP. One of nodes keeps only the MLPs that it names."
    return [note] if HEAD in set(levels) else []


def score_name(mark: Mark) -> str:
    return f"{METRIC_WORDS.get(mark.metric, mark.metric)} under {mark.intervention} ablation"


@dataclass(frozen=True)
class Speaker:
    """Of one standing, on one model and its prompts."""

    model: str
    scope: Scope
    standing: Standing
    noun: str  # what the contestants are
    titles: Mapping[str, str]  # of each, by name
    averaged: str = ""  # over what, if their measures are means

    @property
    def picks(self) -> str:
        return f"picks {self._what}"

    @property
    def _what(self) -> str:
        return {
            "listed": f"the same listed answer as {self.model}",
            "right": "a right answer",
            "top": f"{self.model}'s top token",
        }[self.scope.choice]

    def q_of(self, name: str) -> str:
        return percent(self.standing.measured[name].q.value)

    def verdict(self) -> str:
        """Which is better and at what, with whatever speaks against that."""
        standing, count = self.standing, len(self.standing.measured)
        lead = standing.top_pair.q
        a, b = self.titles[lead.leader], self.titles[lead.other]
        skill = f"picking {self._what}"
        shares = f"{self.q_of(lead.leader)} of {counted(self.scope.prompts, 'prompt')}"
        shares += f"{self.averaged}, against {self.q_of(lead.other)}"
        if count == 2 and lead.winner and standing.is_qualified:
            claim = f"{a} {self.picks} more often than {b}: on {shares}"
        elif count == 2:
            claim = {
                "better": f"{a} is better than {b} at {skill}: {shares}",
                "same": f"{a} and {b} are equally good at {skill}: {shares}",
                "undecided": f"Neither {a} nor {b} is known to be better at {skill}: {shares}",
            }[lead.relation]
        elif standing.best:
            claim = f"{a} is the best of {count} {self.noun}s at {skill}: {shares} for {b}"
        elif standing.all_same:
            claim = (
                f"All {count} {self.noun}s are equally good at {skill}: {a} has {shares} for {b}"
            )
        else:
            claim = (
                f"None of the {count} {self.noun}s is known to be the best at {skill}: {a} has "
                f"{shares} for {b}"
            )
        return self.qualified(claim)

    def qualified(self, claim: str) -> str:
        standing, objections = self.standing, []
        if far := standing.further_than_empty:
            if len(far) == 1:
                times = times_as_far(standing.measured[far[0]])
                subject = f"the whole output of {self.titles[far[0]]} is {times} times as far"
                objections.append(f"{subject} from the model's as with no circuit at all")
            else:
                names = joined([self.titles[name] for name in far], 3)
                subject = f"the whole outputs of {names} are further"
                objections.append(f"{subject} from the model's than with no circuit at all")
        pairs = standing.leading_pairs if standing.pairs else []
        if pair := next((pair for pair in pairs if pair.top_token_dissents), None):
            winner, loser = self.titles[pair.top_token.leader], self.titles[pair.top_token.other]
            than = f" than {loser}" if len(standing.measured) > 2 else ""
            objections.append(f"{winner} has the model's top token more often{than}")
        if not objections:
            return f"{claim}."
        return f"{claim}, {'but' if standing.is_qualified else 'and'} {', and '.join(objections)}."

    def gap(self) -> str:
        pair = self.standing.top_pair
        if pair.same_computation:
            return "That is certain, since they run the same computation."
        sure = f"{ends(pair.q.gap)}, at {100 * self.scope.confidence:g}% confidence"
        return f"The gap is {points(pair.q.gap.value)} percentage points ({sure})."

    def reversals(self) -> Iterator[str]:
        """Of the lead, on other prompts or donors."""
        pair = self.standing.top_pair
        if pair.reversed_template:
            yield f"On one of the prompts' templates, {self.titles[pair.q.other]} is better."
        if pair.other_donors_dissent and pair.with_other_donors:
            yield f"With other donors, {self.titles[pair.with_other_donors.leader]} is better."

    def competence(self) -> str:
        scope = self.scope
        if math.isnan(scope.model_right):
            return ""
        model = "The model" if self.model == "the model" else self.model
        return (
            f"{model} itself picks a right answer on {percent(scope.model_right)}, and its "
            f"top token is right on {percent(scope.model_top_right)}."
        )

    def legend(self) -> str:
        """What the measures mean, and what they hold for."""
        scope, donors = self.scope, self.donor_words(self.scope.donors)
        sentences = [
            f"Q is how often a circuit {self.picks}, when all that it leaves out comes from "
            f"{donors}.",
            "KL recovered runs from the empty circuit's output (0%) to the model's (100%), by "
            "Kullback–Leibler divergence.",
        ]
        if math.isnan(scope.empty.kl_recovered.value):
            sentences[1] = "KL recovered is empty, since the donors hardly change the output."
        holds = (
            f"The verdict holds for prompts like these, of {counted(scope.templates, 'template')}"
        )
        if scope.distinct_donors:
            holds += f", and for their {counted(scope.distinct_donors, 'distinct donor')}"
        return " ".join([*sentences, f"{holds}."])

    def donor_words(self, kind: str) -> str:
        if kind != "counterfactual":
            return "other prompts (its donors)"
        return (
            "the file's donors" if self.scope.from_file else "counterfactual prompts (its donors)"
        )

    def notes(self) -> Iterator[str]:
        scope = self.scope
        for pair in [pair for pair in self.standing.pairs if pair.reversed_template][:MOST_PAIRS]:
            leader, other = self.titles[pair.q.leader], self.titles[pair.q.other]
            template = quoted(pair.reversed_template)
            yield f"On the template {template}, {other} is better than {leader}."
        if scope.has_little_room:
            yield (
                f"Even the empty circuit has a Q of {percent(scope.empty.q.value)}, against "
                f"{percent(scope.full_q)} for the whole model, which leaves little room to tell "
                "circuits apart. Use donors that change the model's answer."
            )
        if scope.model_fails:
            way_out = "Check the answers." if scope.from_file else "It may not do this task."
            yield f"The model is right on only {percent(scope.model_right)} of prompts. {way_out}"
        yield from scope.notes

    def pair_by_pair(self, table: str) -> Iterator[str]:
        """A paragraph each. `table` names the one that has them all."""
        pairs = self.standing.pairs
        if len(self.standing.measured) > 2:
            decided = sum(pair.q.relation != "undecided" for pair in pairs)
            unbeaten = joined([self.titles[name] for name in self.standing.unbeaten], 5)
            yield (
                f"Of the {len(pairs):,} pairs, {decided:,} could be decided, at "
                f"{100 * self.scope.confidence:g}% confidence for all together. No other "
                f"{self.noun} beats {unbeaten}."
            )
        yield from map(self._pair, pairs[:MOST_PAIRS])
        if len(pairs) > MOST_PAIRS:
            yield f"The table `{table}` has all {len(pairs):,} pairs."

    def _pair(self, pair: Pair) -> str:
        a, b = self.titles[pair.q.leader], self.titles[pair.q.other]
        if pair.same_computation:
            return f"{a} and {b} are the same: under resample ablation, they run one computation."
        sentences = [f"In Q, {self._lead(pair.q)}."]
        if not math.isnan(pair.top_token.gap.value) and self.scope.choice != "top":
            sentences.append(f"In having the model's top token, {self._lead(pair.top_token)}.")
        if pair.other_donors and pair.with_other_donors:
            donors = self.donor_words(pair.other_donors).removesuffix(" (its donors)")
            as_donors = "" if donors.endswith("donors") else " as donors"
            sentences.append(
                f"With {donors}{as_donors}, {self._lead(pair.with_other_donors)} in Q."
            )
        return " ".join(sentences)

    def _lead(self, lead: Lead) -> str:
        a, b = self.titles[lead.leader], self.titles[lead.other]
        gap = f"{points(lead.gap.value)} points ({ends(lead.gap)})"
        return {
            "better": f"{a} is better than {b} by {gap}",
            "same": f"{a} and {b} are the same to within {100 * self.scope.margin:g} points, "
            f"with a gap of {gap}",
            "undecided": f"{a} against {b} is undecided, with a gap of {gap}",
        }[lead.relation]


def advice(standing: Standing, judged: Sequence[Mark], things: str) -> list[str]:
    """Which score to rank `things` by."""
    if standing.is_qualified:
        return ["Judge by all three measures below."]
    good, bad = marks.recommended(judged), marks.most_misleading(judged)
    if not any(mark.counts.judged for mark in judged):
        return []
    sentences = ["No faithfulness score is shown to be reliable here."]
    if good:
        sentences = [f"To rank {things} here, use {score_name(good)}."]
    return [*sentences, f"Avoid {score_name(bad)}."] if bad else sentences


def decided_grid(
    standing: Standing, judged: Sequence[Mark], question: str, noun: str
) -> Grid | None:
    """For circuits or curves, where `noun` says what a cell counts."""
    if not any(mark.counts.judged for mark in judged):
        return None
    cells = {}
    shows_counts = any(mark.counts.judged > 1 for mark in judged)
    for mark in judged:
        counts = mark.counts
        lines = [
            f"{counts.right:,} right, {counts.wrong:,} wrong, {counts.tied:,} within noise",
            f"of {counted(counts.judged, noun)}",
        ]
        cells[mark.metric, mark.intervention] = GridCell(
            mark, mark.status, lines if shows_counts else []
        )
    key = {
        "agrees": f"It is right in at least {marks.RIGHT_SHARE:.0%} of cases, and within noise "
        "in any others.",
        "misleads": f"It is wrong in at least one {noun}, by more than its own noise.",
        "unclear": "It is never wrong, but too many of its gaps can't be told from noise.",
    }
    if standing.is_qualified:
        question += " Here Q is not the whole story, so a score that goes against it may be right."
    return Grid(question, cells, used_keys(key, judged), shows_counts)


def used_keys(key: Mapping[str, str], judged: Sequence[Mark]) -> dict[str, str]:
    key = {
        **key,
        "baseline": "This is Q itself, on the validation prompts, to compare the others with.",
    }
    return {status: text for status, text in key.items() if any(m.status == status for m in judged)}
