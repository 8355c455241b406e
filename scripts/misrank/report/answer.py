"""A verdict in words. The terminal, the notebook and the page all show this one value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

from misrank.analysis.checklist.verdict import Status
from misrank.analysis.marks import Mark
from misrank.report.labels import task_label

MOST_WORDS = 75  # of an opening, which leaves five for the page's heading
Option = Callable[[str, object], str]  # how the reader would set one, given its name and value


def as_flag(name: str, value: object) -> str:
    return f"`--{name.replace('_', '-')} {value}`"


def as_argument(name: str, value: object) -> str:
    return f"`{name}={value}`"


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


class Table(NamedTuple):
    rows: list[list[str]]  # the headings come first
    caption: str = ""


class GridCell(NamedTuple):
    mark: Mark
    word: str  # its status, with the tasks that it holds on
    counts: list[str]  # a line each


class Grid(NamedTuple):
    question: str
    cells: dict[tuple[str, str], GridCell]  # by metric and intervention
    key: dict[str, str]  # what each status in it means
    shows_counts: bool  # in plain text

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for metric, _ in self.cells))

    @property
    def interventions(self) -> list[str]:
        return list(dict.fromkeys(intervention for _, intervention in self.cells))


class Check(NamedTuple):
    question: str
    status: Status | None  # None if the question has no yes or no, or was not tested
    word: str  # its short answer, if it has one
    text: str


@dataclass(frozen=True)
class Answer:
    """Its parts are in the order in which they are shown."""

    kind: Literal["found", "examined", "circuits", "methods", "curves", "pools"]
    title: str
    tasks: list[str]
    opening: list[str]  # sentences
    checklist: list[Check] = field(default_factory=list)
    table: Table | None = None
    remarks: list[str] = field(default_factory=list)  # paragraphs that explain those two
    grid: Grid | None = None
    notes: list[str] = field(default_factory=list)
    details: list[str | Table] = field(default_factory=list)  # which the terminal leaves out
    is_part: bool = False  # of the one before, which pools it with others


def fitted(sentences: Sequence[str]) -> tuple[list[str], str]:
    """From the most needed: those that fit into an opening, and a paragraph of the others."""
    sentences = list(filter(None, sentences))
    words = accumulate(len(sentence.split()) for sentence in sentences)
    count = max(1, sum(total <= MOST_WORDS for total in words))
    return sentences[:count], " ".join(sentences[count:])
