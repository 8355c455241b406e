"""The answers of a run, worked out from its tables, for the terminal and for the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pandas as pd

from misrank.core.wording import counted
from misrank.report import grids, opening
from misrank.report.labels import METHOD_TITLES, SUITE_TITLES, few, task_label

TABLES = (
    *("decisions", "ranking", "verdicts", "misranking", "misranked_pairs", "circuits", "anchors"),
    *("curve_decisions", "areas", "area_gaps", "curves"),
    *("restoration_summary", "restoration_cohort"),
)
_KINDS = {"reference": "the reference circuit", "edit": "edits of the reference"}


class Subject(NamedTuple):
    """A task, as the reader knows it."""

    title: str
    suite: str
    weights: str
    model: str
    prompts: str

    @property
    def label(self) -> str:
        return task_label(self.title, self.weights)


class Account(NamedTuple):
    """What the tables don't hold about a task's circuits or curves."""

    answers: Sequence[str] = ()  # a paragraph each
    caveats: Sequence[str] = ()  # for each row of its decisions
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Finding:
    kind: Literal["circuits", "curves", "pools"]
    title: str
    sentences: list[str]
    grid: grids.Grid
    ranking: pd.DataFrame = field(default_factory=pd.DataFrame)
    is_part: bool = False  # of the one before, which pools it with others


@dataclass(frozen=True)
class Findings:
    tables: Mapping[str, pd.DataFrame]
    subjects: Mapping[str, Subject]  # by task
    accounts: Mapping[str, Mapping[str, Account]]  # of `circuits` and of `curves`, by task
    confidence: float

    def __iter__(self) -> Iterator[Finding]:
        """What the user brought comes first, and stand-ins last."""
        yield from (self._circuits(t) for t in self.subjects if len(self._rows("ranking", t)))
        yield from (self._curves(t) for t in self.subjects if t in self.accounts.get("curves", ()))
        pooled = [task for task in self.subjects if len(self._pools([task]))]
        pooled.sort(
            key=lambda t: (self.subjects[t].weights != "published", self._suite(t) != "user")
        )
        for suite in dict.fromkeys(map(self._suite, pooled)):
            tasks = [task for task in pooled if self._suite(task) == suite]
            yield self._pooled(tasks)
            yield from (self._pooled([task], is_part=True) for task in tasks if len(tasks) > 1)

    @property
    def notes(self) -> list[str]:
        return list(
            dict.fromkeys(
                f"{self.subjects[task].label}: " * (len(self.subjects) > 1) + note
                for by_task in self.accounts.values()
                for task, account in by_task.items()
                for note in account.notes
            )
        )

    @property
    def repairs(self) -> list[str]:
        return [*self._repaired(), *self._shortfalls()]

    def _shortfalls(self) -> Iterator[str]:
        if (cohort := self.tables.get("restoration_cohort", pd.DataFrame())).empty:
            return
        for (suite, weights), quotas in cohort.groupby(["suite", "weights"], sort=False):
            if quotas["shortfall"].any():
                yield (
                    f"{task_label(SUITE_TITLES[str(suite)], str(weights))}: {quotas['taken'].sum()}"
                    f" of the {quotas['wanted'].sum()} cases wanted for restoration could be found."
                )

    def _repaired(self) -> Iterator[str]:
        """A sentence for each suite that had restoration."""
        if (table := self.tables.get("restoration_summary", pd.DataFrame())).empty:
            return
        whole = table[["intervention", "pair_type"]].eq("all").all(axis=1)
        table = table[whole & (table["level"] == "any") & (table["suite"] != "all")]
        for (suite, weights), own in table.groupby(["suite", "weights"], sort=False):
            counts = map("{} of {}".format, own["flipped"], own["cases"])
            of = dict(zip(own["condition"], counts, strict=True))
            yield (
                f"{task_label(SUITE_TITLES[str(suite)], str(weights))}: restoration repairs "
                f"{of['restore']} misrankings. As controls, another prompt's signals repair "
                f"{of['wrong_prompt']}, and the same search reverses {of['correct_pair']} correct "
                "rankings."
            )

    def _circuits(self, task: str) -> Finding:
        ranking, decisions = self._rows("ranking", task), self._decisions(task, "circuits")
        grid = grids.of_circuits(self._rows("verdicts", task))
        if decisions.empty:
            (row,) = ranking.to_dict("records")
            answer, scores = opening.alone(row), "To judge faithfulness, add another of its size."
            ends = f"between {row['q_low']:.1%} and {row['q_high']:.1%}"
            sure = f"We are {100 * self.confidence:g}% sure that its Q is {ends}."
        else:
            # Files with the same circuit share a row of the ranking.
            names = dict.fromkeys([*decisions["first"], *decisions["second"]])
            place = {
                name: i for i, own in enumerate(ranking["name"]) for name in own.split(" and ")
            }
            titles = {name: name for name in sorted(names, key=lambda name: place.get(name, 0))}
            answer = opening.best(decisions, titles, "circuit")
            sure = opening.sureness(decisions, titles, self.confidence)
            if any(mark.pairs for mark in grid.values()):
                scores = opening.trust(grid)
            elif grid:
                scores = (
                    "Until a pair of equal size is decided, no faithfulness score can be judged."
                )
            elif (decisions["outcome"] == "same").all():
                scores = "So no faithfulness score can mislead you between them."
            else:
                scores = (
                    "Faithfulness can't be judged, for lack of a better and a worse of one size."
                )
        sentences = self._sentences([task], answer, scores, sure, self._few([task]))
        return Finding("circuits", self._title("Your circuits", task), sentences, grid, ranking)

    def _curves(self, task: str) -> Finding:
        points, areas = self._rows("curves", task), self._rows("areas", task)
        grid, title = grids.of_curves(self._rows("area_gaps", task)), self._title("Curves", task)
        if points.empty:
            answer = (
                "no search got down to any of the sizes. Raise its limit, or add larger shares."
            )
            return Finding("curves", title, self._sentences([task], answer), grid)
        if len(areas):
            areas = areas[areas["ranking"] == "magnitude"].drop_duplicates("name")
            areas = areas.sort_values("mean_q", ascending=False, kind="stable")
        if len(decisions := self._rows("curve_decisions", task)):
            decisions = decisions[decisions["ranking"] == "magnitude"].assign(caveat="")
            names = areas["name"][areas["name"].isin([*decisions["first"], *decisions["second"]])]
            titles = {name: METHOD_TITLES.get(name, name) for name in names}
            answer = f"averaged over circuit sizes, {opening.best(decisions, titles, 'curve')}"
            scores = (
                opening.trust(grid).replace("Here", "For the areas under the curves,")
                if grid
                else ""
            )
            rest = [scores, opening.sureness(decisions, titles, self.confidence)]
        else:
            own = points[points["share"] < 1] if (points["share"] < 1).any() else points
            top = own.sort_values("size").nlargest(1, "q").iloc[0]
            answer = (
                f"the best circuit is that of {METHOD_TITLES.get(top['name'], top['name'])} with "
                f"{counted(top['size'], top['level'])}: its {opening.Q} is {top['q']:.1%}."
            )
            rest = ["That is observed and not tested, which would take two whole curves."]
        sentences = self._sentences([task], answer, *rest, few(points["prompts"].iloc[0]))
        return Finding("curves", title, sentences, grid, areas)

    def _pooled(self, tasks: list[str], is_part: bool = False) -> Finding:
        cells, first = self._pools(tasks), self.subjects[tasks[0]]
        labels = {task: self.subjects[task].label for task in tasks}
        grid = grids.of_pools(cells, self._pools(tasks, "misranked_pairs"), labels)
        circuits = self._rows("circuits", *tasks)
        q = circuits[circuits["method"] != "user"].groupby(["task", "method"])["q"].mean().unstack()
        q = q.reindex(tasks).dropna(how="all").rename(index=labels)
        titles = {m: _KINDS.get(m) or f"{METHOD_TITLES[m]}'s circuits" for m in q.columns}
        answer, sure = opening.leaders(q.rename(columns=titles)), ""
        decisions = self._decisions(tasks[0], "methods")
        if len(tasks) == 1 and len(decisions) and (decisions["donors"] != "same_split").all():
            names = q.iloc[0].sort_values(ascending=False).index
            titles = {m: METHOD_TITLES[m] for m in names if m not in _KINDS}
            answer = opening.best(decisions, titles, "method")
            sure = opening.sureness(decisions, titles, self.confidence)
        scores = "No two circuits of a pool have the same size, so faithfulness can't be judged."
        if grid:
            scores = opening.trust(grid, opening.contrast(cells[cells["pairs"] > 0], labels))
        sure = sure or opening.observed(grid, self.confidence)
        title = (
            first.label if len(tasks) == 1 else task_label(SUITE_TITLES[first.suite], first.weights)
        )
        sentences = self._sentences(tasks, answer, scores, sure, self._few(tasks))
        return Finding("pools", title, sentences, grid, is_part=is_part)

    def _sentences(self, tasks: list[str], answer: str, *rest: str) -> list[str]:
        subjects = [self.subjects[task] for task in tasks]
        setting = opening.setting([(own.model, own.prompts) for own in subjects])
        if subjects[0].weights == "stand-in":
            rest += ("Stand-ins are small models that we train, and not the published ones.",)
        return [f"{setting} {answer}", *filter(None, map(str.strip, rest))]

    def _few(self, tasks: list[str]) -> str:
        sizes = self._rows("anchors", *tasks)[["validation_prompts", "test_prompts"]]
        return few(*min(sizes.to_numpy().tolist(), key=min))

    def _decisions(self, task: str, between: str) -> pd.DataFrame:
        if (rows := self._rows("decisions", task)).empty:
            return rows
        caveats = self.accounts.get("circuits", {}).get(task, Account()).caveats
        return rows.assign(caveat=list(caveats) or "")[rows["between"] == between]

    def _pools(self, tasks: list[str], name: str = "misranking") -> pd.DataFrame:
        """The rows of edits and of each discovery method. Users' circuits have decisions."""
        rows = self._rows(name, *tasks)
        return rows[~rows["method"].isin(["user", "all", "across"])] if len(rows) else rows

    def _rows(self, name: str, *tasks: str) -> pd.DataFrame:
        table = self.tables.get(name, pd.DataFrame(columns=["task"]))
        return table[table["task"].isin(tasks)]

    def _suite(self, task: str) -> str:
        return self.subjects[task].suite

    def _title(self, what: str, task: str) -> str:
        return what + f", {self.subjects[task].label}" * (len(self.subjects) > 1)
