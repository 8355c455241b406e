"""The answer of `find`, in this process and without a file."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from misrank.analysis.finding import Finding, Search
from misrank.core.circuit import Circuit
from misrank.discovery.candidates import score_candidates
from misrank.discovery.checks import check_task
from misrank.discovery.registry import METHODS
from misrank.discovery.sizes import check_size
from misrank.inputs.circuit_files import CircuitChoice
from misrank.library.drawing import for_notebooks
from misrank.library.inputs import reference_entry
from misrank.library.inquiry import Inquiry, ProgressBar, asks, checked_question
from misrank.library.series import as_series
from misrank.plan.questions import Find
from misrank.report.answer import as_argument
from misrank.report.curve_figure import curve_figure
from misrank.report.find_answer import find_answer
from misrank.report.text import whole_text
from misrank.scoring.in_memory import Scorer
from misrank.tasks.frozen import SCORED_SPLITS


@dataclass(frozen=True, eq=False)
class FindResult:
    circuit: Circuit
    scores: "pd.Series[float]"  # of every component, by the method whose circuit it is
    ranking: pd.DataFrame
    decisions: pd.DataFrame
    curves: pd.DataFrame
    recommendation: pd.DataFrame
    choice: pd.DataFrame
    overlap: pd.DataFrame
    prompt_rows: pd.DataFrame
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text

    def plot(self) -> Figure:
        """Each method's circuits by size, on the test prompts, as a Matplotlib figure."""
        titles = {n: METHODS[n].title if n in METHODS else n for n in self.ranking["name"]}
        q_level = self.recommendation["q_level"].iloc[0]
        return for_notebooks(
            curve_figure(self.curves, titles, q_level, recommendation=self.recommendation)
        )


@asks(Find)
def find(
    model: Any,
    prompts: Any,
    size: int | None = None,
    level: str = Find.model_fields["level"].default,
    seeds: int = Find.model_fields["seeds"].default,
    *,
    progress: bool = True,
    **options: Any,
) -> FindResult:
    """Find the smallest circuit that does what the model does on the prompts. Print the result."""
    question = checked_question(
        Find, prompts, model=model, size=size, level=level, seeds=seeds, **options
    )
    model, entry = question.model, None
    if question.reference is not None:
        size_of_series = question.size if isinstance(question.reference, pd.Series) else None
        entry = reference_entry(model, question.reference, CircuitChoice(size=size_of_series))
    inquiry = Inquiry(question, [entry.circuit.seen] if entry else [])
    plan = inquiry.plan
    check_size(size := question.size, plan.spec.level, plan.spec.level.n_components(model.graph))
    frozen, rows, _ = inquiry.frozen
    check_task(Scorer(model, frozen), inquiry.discovery_prompts(plan.discovery.seeds[0]))

    scorers = {split: Scorer(model, frozen.only(split)) for split in SCORED_SPLITS}
    searches, reference = [], None
    with ProgressBar(progress) as bar:
        for method, seed in plan.find_searches:
            ranking = inquiry.search(method, seed, bar.stage(METHODS[method].title))
            sweeps = [
                score_candidates(scorer, ranking, size, bar.stage("Scoring", done, len(scorers)))
                for done, scorer in enumerate(scorers.values())
            ]
            searches.append(Search(method, seed, *sweeps))
        if entry:
            sweep = score_candidates(scorers["test"], entry.circuit, size, bar.stage("Scoring"))
            reference = entry.name or "reference", sweep
    finding = Finding(
        searches=searches,
        reference=reference,
        prompts=frozen,
        texts=inquiry.texts(frozen)["test"],
        bos=model.architecture.bos_token_id,
        choosing=plan.choosing,
    )
    chosen = finding.chosen.search
    circuit = finding.circuit(chosen)
    answer = find_answer(finding.verdict, plan.name, inquiry.model_title, "`.circuit`", as_argument)
    return FindResult(
        circuit=circuit,
        scores=as_series(replace(chosen.ranking, seen=circuit.seen)),
        **inquiry.tables(finding.tables | {"prompt_rows": rows}),
        _text=whole_text(answer),
    )
