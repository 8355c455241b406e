"""The answer of `examine`, in this process and without a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from misrank.analysis.checklist.examination import Examination, Examined
from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.inventory import Entry
from misrank.core.paths import file_names
from misrank.examination.behaviour import behaviour, core_runs, elsewhere
from misrank.examination.completeness import confirm, knock_out
from misrank.examination.minimality import leave_out, trim
from misrank.examination.tracing import trace
from misrank.inputs.circuit_files import CircuitChoice
from misrank.library.drawing import for_notebooks
from misrank.library.finding import FindResult
from misrank.library.inputs import user_entries
from misrank.library.inquiry import Inquiry, ProgressBar, asks, checked_question
from misrank.plan.options import MAX_EXAMINED
from misrank.plan.questions import Examine
from misrank.report.answer import as_argument
from misrank.report.examine_answer import examine_answer
from misrank.report.node_figure import node_figure
from misrank.report.node_map import NodeMap
from misrank.report.text import whole_text
from misrank.scoring.in_memory import Scorer


@dataclass(frozen=True, eq=False)
class ExamineResult:
    trimmed: Circuit  # the first circuit, without what it can spare
    checklist: pd.DataFrame
    ranking: pd.DataFrame
    parts: pd.DataFrame
    positions: pd.DataFrame
    attention: pd.DataFrame
    trimming: pd.DataFrame
    completeness: pd.DataFrame
    missing: pd.DataFrame
    worst_prompts: pd.DataFrame
    templates: pd.DataFrame
    carry_over: pd.DataFrame
    stability: pd.DataFrame
    core: pd.DataFrame
    prompt_rows: pd.DataFrame
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text

    def plot(self, name: str | None = None) -> Figure:
        """The nodes by layer and by the token at which they matter, as a Matplotlib figure.

        name: that of one of the circuits. The default is the first.
        """
        names = self.ranking["name"].tolist()
        if (name := names[0] if name is None else name) not in names:
            raise MisrankError(f"No circuit is called {name!r}. Name one of {', '.join(names)}.")
        return for_notebooks(node_figure(NodeMap.of(vars(self), name), name))


@asks(
    Examine,
    without="circuits",
    circuit="a Circuit, a file, what `find` gives, or a Series of scores with `size`. Several, as "
    "a dict by name or a list of files, are also compared with each other",
)
def examine(
    model: Any, prompts: Any, circuit: Any, *, progress: bool = True, **options: Any
) -> ExamineResult:
    """Answer what a reviewer will ask of a circuit, and see what it does. Print the result."""
    given = _unwrapped(circuit)
    question = checked_question(Examine, prompts, model=model, circuits=given, **options)
    model = question.model
    choice = CircuitChoice(size=question.size, signed=question.signed, prune=question.prune)
    entries, also = user_entries(model, given, choice), _named_prompts(question.also)
    if max(len(entries), len(also)) > MAX_EXAMINED:
        raise MisrankError(f"Give at most {MAX_EXAMINED} circuits, and as many further files.")
    circuits = [entry.circuit for entry in entries]
    inquiry = Inquiry(question, (each.seen for each in circuits))
    plan = inquiry.plan
    frozen, rows, _ = inquiry.frozen
    others = {name: inquiry.read(plan.also_reading, other).frozen for name, other in also.items()}
    scorer, texts = Scorer(model, frozen), inquiry.texts(frozen)

    def examined(entry: Entry) -> Examined:
        own, tokenizer = entry.circuit, inquiry.tokenizer
        left_out = leave_out(scorer, own, question.run_all, bar.stage("Leaving out parts"))
        knocked = knock_out(scorer, own, bar.stage("Knocking out nodes"))
        return Examined(
            entry=entry,
            left_out=left_out,
            trimming=trim(scorer, own, left_out, question.margin, bar.stage("Trimming")),
            behaviour=behaviour(scorer, own, tokenizer, bar.stage("Measuring")),
            knock_outs=confirm(scorer, own, knocked, question.margin, question.confidence),
            traces=trace(
                scorer,
                own,
                tokenizer,
                texts,
                bar.stage("Tracing"),
                run_all=question.run_all,
                from_file=plan.from_file,
            ),
        )

    with ProgressBar(progress) as bar:
        examination = Examination(
            examined=list(map(examined, entries)),
            core=core_runs(scorer, circuits) if len(circuits) > 1 else None,
            elsewhere={
                name: elsewhere(
                    replace(scorer, prompts=other), circuits, bar.stage("Other prompts")
                )
                for name, other in others.items()
            },
            prompts=frozen,
            texts=texts,
            bos=model.architecture.bos_token_id,
            checking=plan.checking,
        )
        bar.stage("Done")(1)
    holders = ["`.trimmed`", *["the trimmed circuit"] * (len(entries) - 1)]
    answers = (
        examine_answer(verdict, plan.name, inquiry.model_title, holder, as_argument)
        for verdict, holder in zip(examination.verdicts, holders, strict=True)
    )
    return ExamineResult(
        trimmed=examination.trimmed(0),
        **inquiry.tables(examination.tables | {"prompt_rows": rows}),
        _text="\n".join(map(whole_text, answers)),
    )


def _unwrapped(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _unwrapped(circuit) for name, circuit in given.items()}
    return given.circuit if isinstance(given, FindResult) else given


def _named_prompts(also: Any) -> dict[str, Any]:
    if isinstance(also, Mapping):
        return {str(name): prompts for name, prompts in also.items()}
    given = also if isinstance(also, list | tuple) else [also]
    names = file_names(Path(each) for each in given if isinstance(each, str | PathLike))
    return {
        names[Path(each)] if isinstance(each, str | PathLike) else f"also[{place}]": each
        for place, each in enumerate(given)
    }
