"""Our figures beside the paper's."""

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.image import imread

import misrank
from misrank.analysis.bootstrap import Resampling
from misrank.core.tolerance import Tolerance
from misrank.paper.comparison import _ranking_figure, compare_figures, pools_of
from misrank.paper.figures import FIGURES, FigureEstimate
from misrank.paper.plot import replication_figure
from misrank.paper.samples import PairSample, TaskSample, weighted_median
from misrank.storage.circuits import read_entries
from misrank.storage.pairs import read_pairs
from misrank.storage.prompts import read_prompts
from misrank.storage.scores import read_scores
from workspace import ROOT


def read(workspace, name):
    return pd.read_csv(workspace.results / f"replication/{name}.csv")


def cell(study, **key):
    table = study.table("misranking")
    (row,) = table[(table[list(key)] == pd.Series(key)).all(axis=1)].itertuples()
    return row


def test_differs_means_outside_the_interval_widened_by_root_two():
    statuses = [FigureEstimate(10, 9, 20).status(paper) for paper in (8.58, 8.59, 24.14, 24.15)]
    assert statuses == ["differs", "agrees", "agrees", "differs"]
    assert [FigureEstimate(50, 39, high).status(50) for high in (60, 61)] == [
        "agrees",
        "inconclusive",
    ]
    assert FigureEstimate(50, 39, 61).status(80) == "differs"
    assert FigureEstimate.of(np.array([5, *[1, 2, math.nan] * 50]), 0.9) == (5, 1, 5)


def test_a_count_of_none_or_all_gets_its_exact_binomial_interval():
    end = 100 * 0.025**0.1  # the rate at which ten in ten has a chance of 2.5%
    assert FigureEstimate(0, 0, 0).at_least_binomial(10, 0.95) == pytest.approx((0, 0, 100 - end))
    assert FigureEstimate(100, 100, 100).at_least_binomial(10, 0.95) == pytest.approx(
        (100, end, 100)
    )
    assert FigureEstimate(50, 1, 99).at_least_binomial(10, 0.95) == (50, 1, 99)


def test_the_papers_acdc_figures_are_without_the_tasks_on_which_its_clock_ran_out():
    (acdc,) = (figure for figure in FIGURES if figure.paper == "41.2")
    assert pools_of(acdc) == {"docstring": ["acdc"], "acronym": ["acdc"]}
    pooled = pools_of(replace(acdc, method="discovery"))
    assert pooled["ioi"] == ["eap", "eap_ig", "edge_sp"] and len(pooled["acronym"]) == 4


def test_a_weighted_median_is_the_median_of_the_repeated_values():
    rng = np.random.default_rng(0)
    values, weights = rng.integers(9, size=(6, 200)) * 1.0, rng.integers(3, size=(6, 200))
    weights[:, 0] = 0
    expected = [
        np.median(v.repeat(w)) if w.any() else np.nan
        for v, w in zip(values.T, weights.T, strict=True)
    ]
    np.testing.assert_array_equal(weighted_median(values, weights), expected)


def test_a_draw_pairs_its_candidates_with_each_other_and_not_with_themselves(study):
    task = study.results / "tasks/case_25"
    entries, scores = read_entries(task.glob("circuits/**/*.json")), read_scores(task / "scores.h5")
    tolerance, rng = Tolerance(1e-12, 1e-9), np.random.default_rng(0)
    for values in scores.values.values():  # a stand-in's own scores differ between processors
        values[:] = rng.integers(2, size=values.shape)
    sample = TaskSample(
        entries, scores, read_pairs(task / "pairs.h5"), Resampling(tolerance, 30, 0.95), rng
    )
    figure = replace(FIGURES[0], pair_type="C-C", intervention="zero", metric="kl")
    weight, misranked, *_ = sample.cell(["edit"], None, figure)
    counts, q, f = sample._counts["edit"].astype(int), sample._q, sample._f[2, 0]
    assert counts.max() > 1 and len(set(counts.sum(0))) == 1 and misranked.any()
    for draw in range(31):
        drawn = np.arange(len(counts)).repeat(counts[:, draw])
        signs = Counter(
            int(tolerance.order(q[a, draw], q[b, draw]) * tolerance.order(f[a, draw], f[b, draw]))
            for a, b in combinations(drawn, 2)
            if a != b
        )
        assert (weight[:, draw].sum(), misranked[:, draw].sum()) == (signs.total(), signs[-1])


def test_our_figures_are_those_of_the_tables(study, replicated):
    table = read(replicated, "replication")
    assert list(table)[:6] == ["figure", "paper", "ours", "low", "high", "status"]
    assert not (table["low"] >= table["high"]).any()
    assert table["figure"].is_unique and len(table) == len(FIGURES)
    cells = study.table("misranking").query("pairs > 0")
    checked = []
    for figure, row in zip(FIGURES, table.itertuples(), strict=True):
        assert math.isnan(row.ours) or (row.low <= row.ours <= row.high and row.status != "not run")
        if figure.task in ("ioi", "case_97") or (figure.suite, figure.method) == ("human", "eap"):
            assert row.status == "not run"
        elif figure.measure in ("rate", "mean_deficit") and figure.method != "discovery":
            key = {k: value or "all" for k, value in vars(figure).items() if k in cells}
            own = cells[(cells[list(key)] == pd.Series(key)).all(axis=1)]
            if own.empty:  # another task's, or a search that gave no two distinct circuits
                assert row.status == "not run"
                continue
            (own,) = own.itertuples()
            assert row.ours == pytest.approx(
                100 * own.rate if figure.measure == "rate" else own.mean_deficit_pp, nan_ok=True
            )
            noise = 100 * own.noise_rate if figure.measure == "rate" else math.nan
            assert row.noise_rate == pytest.approx(noise, abs=5, nan_ok=True)  # from other draws
            assert (row.status == "stand-in") == (figure.suite == "interpbench")
            checked.append(figure.figure)
    # Greater-Than's edits give four whatever the processor. A stand-in's searches give the others,
    # wherever they found circuits enough for a pair.
    circuits = study.table("circuits").query("task == 'case_25'")
    found = circuits.groupby("method")["circuit"].agg(set)
    pairs = {"R-C": found.map(lambda own: len(own - found["reference"])), "C-C": found.map(len) - 1}
    expected = [
        figure.figure
        for figure in FIGURES
        if figure.measure in ("rate", "mean_deficit") and figure.suite == "interpbench"
        if figure.task in ("", "case_25") and pairs[figure.pair_type].get(figure.method, 0)
    ]
    assert len([name for name in checked if name not in expected]) == 4
    assert set(expected) <= set(checked)
    summary = study.table("restoration_summary").query("suite == 'interpbench'").iloc[0]
    repaired = table[table["figure"].str.startswith("Restoration, InterpBench")].iloc[0]
    assert repaired[["ours", "low", "high"]].tolist() == pytest.approx(
        (100 * summary[["rate", "rate_low", "rate_high"]]).tolist()
    )
    assert imread(replicated.results / "replication/replication.png").std() > 0.05


def test_the_papers_figures_are_drawn_at_their_values_even_when_given_as_text(replicated):
    table = read(replicated, "replication").assign(paper=[figure.paper for figure in FIGURES])
    (crosses,) = (x for x in replication_figure(table).axes[0].lines if x.get_marker() == "x")
    assert list(crosses.get_xydata()[:4, 0]) == [0, 3.4, 56.7, 54]


@pytest.mark.parametrize(("seeds", "caveat"), [(9, "; ours with fewer seeds"), (10, "")])
def test_a_rate_says_when_ours_has_fewer_seeds(study, seeds, caveat):
    task = study.results / "tasks/greater_than"
    entries = read_entries(task.glob("circuits/**/*.json"))
    # Seeds count even where they gave the same circuit.
    entries = [
        replace(entry, seed=seed if entry.method == "edit" else entry.seed)
        for entry in entries
        for seed in range(seeds)
    ]
    scores, pairs = read_scores(task / "scores.h5"), read_pairs(task / "pairs.h5")
    resampling = Resampling(Tolerance(1e-12, 1e-9), 30, 0.95)
    samples = [
        ("greater_than", TaskSample(entries, scores, pairs, resampling, np.random.default_rng(0)))
    ]
    no_cases = pd.DataFrame(columns=["condition", "suite"])
    rows = compare_figures(samples, {"greater_than": "published"}, no_cases, no_cases, 0.95, 0)
    assert next(rows)["figure"] == FIGURES[0].figure + caveat


@pytest.mark.parametrize(
    ("pairs", "status"), [(1, "inconclusive"), (5, "inconclusive"), (6, "agrees")]
)
def test_a_median_of_too_few_pairs_agrees_with_nothing(pairs, status):
    """The range of n values misses their median with chance 2/2ⁿ: 6.25% for 5, 3.1% for 6."""
    figure = next(figure for figure in FIGURES if figure.measure == "median_deficit")
    ones, gap_pp = np.ones((pairs, 200)), np.random.default_rng(0).uniform(0, 2, (pairs, 200))
    task = SimpleNamespace(cell=lambda *_: PairSample(ones, ones, gap_pp, 0 * ones))
    ours, _ = _ranking_figure(figure, [(task, "eap")], 0.95)
    assert ours.ours == pytest.approx(np.median(gap_pp[:, 0]))
    assert ours.status(1.0) == status


def test_a_repair_figure_names_what_ours_lacks(replicated):
    names = read(replicated, "replication")["figure"]
    others = ", ".join(f"Case {case}" for case in (113, 97, 2, 82, 111, 45, 58, 93, 103))
    for scope, lacking in [("InterpBench", others), ("both suites", f"the human suite, {others}")]:
        (name,) = names[names.str.startswith(f"Restoration, {scope}: repaired (%); ours from")]
        assert name.endswith(f", without {lacking}")


def test_the_docs_describe_every_table_and_column(replicated):
    manual = (ROOT / "docs/outputs.md").read_text()
    for path in replicated.results.glob("replication/**/*.csv"):
        names = [path.name, *pd.read_csv(path)]
        assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_default_variant_on_the_studys_own_prompts_is_the_study(study, replicated):
    samples = read(replicated, "greater_than_samples")
    for row in samples.query("variant == 'default'").itertuples():
        own = cell(
            study,
            task="greater_than",
            pair_type=row.pair_type,
            intervention="resample",
            metric="kl",
        )
        assert (row.misranked, row.pairs) == (own.misranked, own.pairs)
    prompts = samples.groupby("variant")["test_prompts"].first()
    assert prompts["years 02-49"] + prompts["years 50-98"] == prompts["default"] == 7


def test_counterfactual_q_equals_a_recomputation(study, replicated):
    task = replicated.results / "tasks/greater_than"
    split = read_prompts(task / "redrawn/0_counterfactual/prompts.h5").splits["test"]
    assert (split.tokens == read_prompts(task / "prompts.h5").splits["test"].tokens).all()
    model = misrank.load_model(replicated.results / "models/gpt2", device="cpu")
    context = misrank.Context.resample(model, split.tokens, split.sequences[split.donors[0]])
    q = {}
    for entry in read_entries(task.glob("circuits/**/*.json")):
        if entry.method in ("reference", "edit"):
            logits = context.run(entry.circuit)[:, 0]
            answers = logits.gather(1, torch.tensor(split.options[:, 0])).argmax(1).numpy()
            q[entry.circuit.identity] = split.positive[range(len(split)), 0, answers].mean()
    pairs = study.table("misranked_pairs").query("task == 'greater_than'")
    table = read(replicated, "counterfactual_q")
    assert table["misranked"].sum() == len(pairs) > 0
    gaps = pairs["better"].map(q) - pairs["worse"].map(q)
    assert (table["survive"].sum(), table["become_ties"].sum()) == (
        (gaps > 0).sum(),
        (gaps == 0).sum(),
    )


def test_many_prompts_are_fresh_and_their_rate_equals_a_recomputation(replicated):
    task = replicated.results / "tasks/greater_than"
    large = read_prompts(task / "redrawn/large_rings/prompts.h5")
    seen = {
        tuple(x) for own in read_prompts(task / "prompts.h5").splits.values() for x in own.tokens
    }
    assert not seen & {tuple(x) for own in large.splits.values() for x in own.tokens}
    model = misrank.load_model(replicated.results / "models/gpt2", device="cpu")
    entries = read_entries(task.glob("circuits/**/*.json"))
    entries = [entry for entry in entries if entry.method in ("reference", "edit")]
    circuits = list({entry.circuit for entry in entries})

    def runs(split):
        """[circuit, donor, prompt, token], and the intact model's."""
        sources = [*split.sequences[split.donors], split.tokens]
        contexts = [misrank.Context.resample(model, split.tokens, own) for own in sources]
        logits = torch.stack(
            [torch.stack([own.run(c)[:, 0] for own in contexts]) for c in circuits]
        )
        logits = logits.double().log_softmax(-1)
        return logits[:, :-1], logits[:, -1:]

    own, intact = runs(large.splits["validation"])
    kl = (intact.exp() * (intact - own)).sum(-1).mean((1, 2))
    f = dict(zip(circuits, (-kl).tolist(), strict=True))
    test = large.splits["test"]
    answers = np.take_along_axis(runs(test)[0].numpy(), test.options[None, None, :, 0], -1)
    right = test.positive[range(len(test)), 0, answers.argmax(-1)]
    q = dict(zip(circuits, right.mean((1, 2)), strict=True))

    pairs = read(replicated, "greater_than/edit/sample_size_pairs")
    by_name = {circuit.identity: circuit for circuit in circuits}
    assert len(pairs) == math.comb(len(circuits), 2) > 10
    for row in pairs.itertuples():
        better, worse = by_name[row.better], by_name[row.worse]
        assert row.f_gap == pytest.approx(f[better] - f[worse], abs=1e-6)
    wrong = [
        (q[a.circuit] - q[b.circuit]) * (f[a.circuit] - f[b.circuit]) < 0
        for a, b in combinations(entries, 2)
    ]
    rates = read(replicated, "greater_than/edit/sample_size")
    assert list(rates["prompts"]) == [16, 32, 80, 160] and any(wrong)
    assert rates.iloc[-1][["pairs", "rate"]].tolist() == pytest.approx([len(wrong), np.mean(wrong)])
