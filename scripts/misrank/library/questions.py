"""The answers of `compare` and `curve`, in this process and without a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from misrank.analysis.comparison import Comparison
from misrank.analysis.curve_comparison import CurveComparison
from misrank.analysis.decisions import contests, undecided_pairs, users_circuits
from misrank.core.circuit import Circuit
from misrank.core.errors import MisrankError
from misrank.core.inventory import anchors
from misrank.core.padding import PAD
from misrank.core.scored import ScoredGraph
from misrank.discovery.registry import METHODS
from misrank.inputs.circuit_files import CircuitChoice
from misrank.library.drawing import for_notebooks
from misrank.library.inputs import reference_entry, user_entries, user_graphs
from misrank.library.inquiry import Inquiry, ProgressBar, asks, checked_question
from misrank.library.metrics import EXPLAINED, CallersMetrics, Function
from misrank.plan.questions import Compare, Curve
from misrank.report.answer import as_argument
from misrank.report.compare_answer import compare_answer
from misrank.report.curve_answer import curve_answer
from misrank.report.curve_figure import curve_figure
from misrank.report.text import whole_text
from misrank.scoring.controls import score_controls
from misrank.scoring.extra_samples import ExtraPrompts, score_extra_samples
from misrank.scoring.in_memory import Scorer
from misrank.scoring.metrics import available
from misrank.scoring.run_sweep import sweep
from misrank.scoring.scores import Samples
from misrank.scoring.splits import CachedSplit
from misrank.tasks.frozen import SCORED_SPLITS, joint_units


@dataclass(frozen=True, eq=False)
class CompareResult:
    ranking: pd.DataFrame
    decisions: pd.DataFrame
    verdicts: pd.DataFrame
    scores: pd.DataFrame
    prompts: pd.DataFrame
    prompt_rows: pd.DataFrame
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text


@asks(Compare, metrics=EXPLAINED)
def compare(
    model: Any,
    prompts: Any,
    circuits: Any,
    *,
    metrics: Mapping[str, Function] | None = None,
    progress: bool = True,
    **options: Any,
) -> CompareResult:
    """Decide which circuits are better, and whether faithfulness agrees. Print the result."""
    callers = CallersMetrics(metrics)
    question = checked_question(Compare, prompts, model=model, circuits=circuits, **options)
    model = question.model
    choice = CircuitChoice(size=question.size, signed=question.signed, prune=question.prune)
    judged = user_entries(model, question.circuits, choice)
    if question.reference is not None:
        judged.insert(0, reference_entry(model, question.reference, choice))
    inquiry = Inquiry(question, (entry.circuit.seen for entry in judged))
    plan = inquiry.plan
    level = plan.spec.level if question.reference is None else judged[0].circuit.level
    entries = judged + anchors(model.graph, level)
    frozen, rows, places = inquiry.prompts(plan.reading)
    scorer = Scorer(model, frozen)
    with ProgressBar(progress) as bar:
        distinct = list(dict.fromkeys(entry.circuit for entry in entries))
        scores = scorer.scores(
            distinct,
            metrics=available(plan.config.analysis.metrics, frozen) | callers.metrics,
            report=bar.stage("Scoring"),
            callers_metrics={split: callers.on_logits(places[split]) for split in SCORED_SPLITS},
        )

        controls = {}
        cached: dict[str, CachedSplit] = {s: scorer.cached(frozen.splits[s]) for s in SCORED_SPLITS}
        for done, entry in enumerate(judged):
            bar.stage("Necessity", done, len(judged))(0)
            controls[entry.circuit.identity] = score_controls(entry.circuit, cached, frozen)
        del cached  # it holds activations

        def is_open(samples: Samples, count: int) -> bool:
            assert plan.block_limit is not None
            bar.stage(f"Deciding on {count:,} prompts")(count / plan.block_limit.max_prompts)
            return bool(undecided_pairs(rivals, samples, plan.criteria))

        rivals = contests(entries, scores.circuits)
        extra = score_extra_samples(
            scorer,
            ExtraPrompts(frozen, plan.config.prompts.donor_draws, inquiry.dealer),
            entries,
            scores,
            needed={index for contest in rivals for index in contest.circuits},
            max_prompts=plan.block_limit.max_prompts if plan.block_limit else 0,
            is_open=is_open,
        )
        bar.stage("Done")(1)
    compared = Comparison(
        entries=entries,
        scores=scores,
        prompts=frozen,
        texts=inquiry.texts(frozen),
        extra=extra,
        controls=controls,
        judging=plan.judging,
    )
    answer = compare_answer(compared.verdicts[0], plan.name, inquiry.model_title, as_argument)
    return CompareResult(
        **inquiry.tables(compared.tables | {"prompt_rows": rows}),
        scores=_score_table(compared),
        prompts=_prompt_table(inquiry, compared),
        _text=whole_text(answer),
    )


def _score_table(compared: Comparison) -> pd.DataFrame:
    scores = compared.scores
    return pd.DataFrame(
        {"name": name, "split": split, **cell}
        | {"score": scores.mean(split)[at][scores.circuits.index(circuit.identity)]}
        for name, circuit in users_circuits(compared.entries).items()
        for split in SCORED_SPLITS
        for at, cell in scores.cells()
    )


def _prompt_table(inquiry: Inquiry, compared: Comparison) -> pd.DataFrame:
    frozen, samples = compared.prompts, compared.samples
    bos = inquiry.model.architecture.starting(inquiry.plan.bos).bos_token_id
    parts = samples[frozen.donors]
    frames = []
    units = iter(joint_units([part.split for part in parts.values()], frozen.donors))
    for name, split in ({name: part.split for name, part in parts.items()} | frozen.splits).items():
        ids = [row[row != PAD][int(row[0] == bos) :].tolist() for row in split.tokens]
        frame = pd.DataFrame(
            {"prompt": inquiry.tokenizer.decode_batch(ids, skip_special_tokens=False)}
        )
        frame["split"] = f"block {name}" if name in parts and name not in SCORED_SPLITS else name
        if name in parts:
            frame["unit"] = list(islice(units, len(split)))
            for title, circuit in users_circuits(compared.entries).items():
                row = compared.scores.circuits.index(circuit.identity)
                frame = frame.assign(**{f"q_{title}": parts[name].measures["agreement"][row]})
        frames.append(frame)
    return pd.concat(frames, ignore_index=True).astype({"unit": "Int64"})


@dataclass(frozen=True, eq=False)
class CurveResult:
    curves: pd.DataFrame
    areas: pd.DataFrame
    area_gaps: pd.DataFrame
    curve_decisions: pd.DataFrame
    recommendation: pd.DataFrame
    recommended: Circuit | None
    prompt_rows: pd.DataFrame
    _titles: dict[str, str] = field(repr=False)
    _q_level: float = field(repr=False)
    _text: str = field(repr=False)

    def __repr__(self) -> str:
        return self._text

    def plot(self, intervention: str = "resample") -> Figure:
        """The curves, as a Matplotlib figure.

        intervention: "resample", or another of those that were run.
        """
        if (points := self.curves[self.curves["intervention"] == intervention]).empty:
            raise MisrankError(f"There is no curve under {intervention!r}. See `interventions`.")
        return for_notebooks(
            curve_figure(points, self._titles, self._q_level, recommendation=self.recommendation)
        )


@asks(Curve)
def curve(
    model: Any, prompts: Any, circuits: Any = (), *, progress: bool = True, **options: Any
) -> CurveResult:
    """Faithfulness and Q against size, with MIB's areas. Print the result, or `plot` it."""
    question = checked_question(Curve, prompts, model=model, circuits=circuits, **options)
    model, methods = question.model, question.methods
    given = user_graphs(model, question.circuits) if question.has_circuits else {}
    if clash := given.keys() & set(methods):
        raise MisrankError(f"{clash.pop()!r} is the name of a method too. Give it another.")
    inquiry = Inquiry(question, (source.seen for source in given.values()))
    plan = inquiry.plan
    frozen, rows, _ = inquiry.prompts(plan.curve_reading)
    frozen = frozen.for_curves()
    (seed,) = plan.discovery.seeds
    scorer = Scorer(model, frozen)
    graphs: dict[str, ScoredGraph | Circuit] = {}
    with ProgressBar(progress) as bar:
        for method in methods:
            graphs[method] = inquiry.search(method, seed, bar.stage(METHODS[method].title))
        graphs |= given
        sweeps: dict[str, Any] = {name: {} for name in graphs}
        jobs: list[tuple[str, Any]] = list(product(graphs, question.interventions))
        for done, (name, intervention) in enumerate(jobs):
            report = bar.stage("Scoring", done, len(jobs))
            one = sweep(
                scorer, graphs[name], question.shares, intervention, report, beside=plan.curve_level
            )
            sweeps[name][intervention] = [one]
    titles = {name: METHODS[name].title if name in methods else name for name in graphs}
    compared = CurveComparison(sweeps, titles, frozen, inquiry.texts(frozen), plan.tracing)
    answer = curve_answer(compared.verdict, plan.name, inquiry.model_title, "`result.recommended`")
    return CurveResult(
        **inquiry.tables(compared.tables | {"prompt_rows": rows}),
        recommended=compared.recommended(model.architecture.bos_token_id),
        _titles=titles,
        _q_level=question.q_level,
        _text=whole_text(answer),
    )
