"""Size curves, against MIB's evaluator, the dense executor, and worlds whose truth is known."""

import json
import re
from contextlib import chdir
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

import dense
import misrank
from curve_worlds import RISING, SHARES, compared, errors, in_rings, sweep_of
from misrank import Circuit, MisrankError
from misrank.analysis.units import Units
from misrank.core.circuit import pruned
from misrank.core.levels import EDGE
from misrank.core.seen import fingerprints
from misrank.discovery.record import Record, scored
from misrank.inputs.prompts import Reading
from misrank.library.questions import Inquiry
from misrank.plan.questions import Compare
from misrank.report.curve_answer import curve_answer
from misrank.report.text import whole_text
from misrank.scoring.controls import random_circuits
from misrank.scoring.sweep import cuts
from misrank.storage.prompts import read_prompts
from misrank.storage.searches import read_searches
from misrank.storage.tables import read_table
from misrank.tasks.frozen import FrozenPrompts
from project import SHAPE, WORDS, Project
from small import FAMILIES, edges_of, make_circuit
from workspace import MODEL_RULES, ROOT, documented_reruns

EDGES = SHAPE.graph.edge_names(SHAPE.graph.is_edge)
SCORES = pd.Series(np.random.default_rng(0).normal(size=len(EDGES)), EDGES)


def plainly_pruned(edges):
    """By the definition, on names."""
    while True:
        ends = {edge: (edge.split("->")[0], edge.split("->")[1].split("<")[0]) for edge in edges}
        senders, readers = ({pair[i] for pair in ends.values()} for i in (0, 1))
        alive = senders & readers | {"input", "logits"}
        if (left := {edge for edge, pair in ends.items() if alive >= set(pair)}) == set(edges):
            return left
        edges = left


def write_graph(path, scores):
    path.write_text(json.dumps({"edges": {name: {"score": s} for name, s in scores.items()}}))


def text_of(comparison):
    return " ".join(whole_text(curve_answer(comparison.verdict, "t", "GPT-2", "here")).split())


def tables_of(sweeps, count):
    comparison = compared(sweeps, in_rings(count))
    return {name: pd.DataFrame(rows) for name, rows in comparison.tables.items()}, text_of(
        comparison
    )


@pytest.fixture
def project(tmp_path):
    with chdir(Project(tmp_path).create().folder):
        yield Project(tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_pruning_follows_its_definition(family):
    graph, rng = FAMILIES[family].graph, np.random.default_rng(0)
    circuits = [make_circuit(rng, graph) for _ in range(60)]
    assert any(0 < len(pruned(circuit)) < len(circuit) for circuit in circuits)
    for circuit in circuits:
        expected = plainly_pruned(edges_of(circuit)) if circuit.level == "edge" else None
        assert set(pruned(circuit).components) == (
            set(circuit.components) if expected is None else expected
        )


def test_mibs_scores_give_its_faithfulness_and_areas_and_a_note_on_their_sign():
    oracle = json.loads((ROOT / "tests/oracle/curves.json").read_text())
    assert oracle["shares"] == SHARES
    ld = {ranking: np.array(own["ld"]) for ranking, own in oracle["curves"].items()}
    ends = np.array(oracle["curves"]["signed"]["empty_ld"]), ld["signed"][-1]
    first, second = (sweep_of(own, *ends, ranking=ranking) for ranking, own in ld.items())
    values = np.concatenate([first.values, second.values], axis=1)
    both = type(first)(**vars(first) | {"points": first.points + second.points, "values": values})
    prompts = FrozenPrompts(in_rings(10).splits, [-1], False, donors="counterfactual")
    found = compared({"mib": both}, prompts)
    for ranking, expected in oracle["curves"].items():
        points, (area,) = (
            [
                row
                for row in found.tables[name]
                if (row["ranking"], row["metric"]) == (ranking, "ld")
            ]
            for name in ("curves", "areas")
        )
        ours = [*(point["faithfulness"] for point in points), area["cpr"], area["cmd"]]
        theirs = [*expected["faithfulness"], expected["area"], expected["area_from_one"]]
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert "The signed curve of mib stays near 0" in text_of(found)
    assert [row["mib"] for row in found.tables["areas"] if row["mib"]] in (
        ["CPR", "CMD"],
        ["CMD", "CPR"],
    )


def test_every_point_is_the_dense_executors(project):
    frame = pd.read_csv("prompts.csv")[:14]
    frame["donor"] = frame["prompt"].map(lambda text: " ".join(reversed(text.split())))
    frame["split"] = ["bank"] * 3 + ["discovery"] + ["validation", "test"] * 5
    model = misrank.load_model("best", dtype="float64", device="cpu")
    graphs = {"scores": SCORES, "list": Circuit.from_heads(SHAPE.graph, ["1.0"])}
    options = {"shares": [0.7, 0.01, 0.4], "interventions": ["zero", "mean"], "progress": False}
    curves = misrank.curve(model, frame, graphs, **options).curves.query("metric == 'kl'")

    def ids(texts):
        return torch.tensor([[20, *map(WORDS.index, text.split())] for text in texts])

    tokens, bank = ids(frame["prompt"][4:]), ids(frame["prompt"][:3])
    others = {"resample": ids(frame["donor"][4:]), "mean": bank, "zero": None}
    log_p = dense.forward(model, tokens)[0][:, -1].log_softmax(-1)

    def kl(edges, intervention):
        logits = dense.run(model, tokens, edges, intervention, others[intervention])[:, -1]
        return float((log_p.exp() * (log_p - logits.log_softmax(-1))).sum(-1).mean())

    assert len(curves) == 3 * (2 * 3 + 1) and set(curves["prompts"]) == {10}
    assert (curves["live_size"] < curves["size"]).any()
    for point in curves.itertuples():
        ranked = SCORES.abs() if point.ranking == "magnitude" else SCORES
        top = ranked.nlargest(int(point.share * len(EDGES))).index
        edges = plainly_pruned(edges_of(graphs["list"])) if point.name == "list" else top
        live = plainly_pruned(edges)
        assert (point.size, point.live_size) == (len(edges), len(live))
        assert point.score == pytest.approx(-kl(live, point.intervention), abs=1e-10)
        expected = 1 - kl(live, point.intervention) / kl([], point.intervention)
        assert point.faithfulness == pytest.approx(expected, abs=1e-8)


def test_an_error_is_that_of_a_bootstrap_of_units():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(60), [2, 4, 7] * 20)
    gap = 3 + rng.normal(size=60)[unit]
    gain = 0.5 * gap + rng.normal(size=60)[unit] + rng.normal(size=len(unit))
    weights = rng.multinomial(60, [1 / 60] * 60, 5000)[:, unit]
    ratio = Units(unit).mean(gain) / Units(unit).mean(gap)
    assert ratio.error == pytest.approx(np.std(weights @ gain / (weights @ gap)), rel=0.05)


@pytest.mark.parametrize(("world", "curves"), [("rising", 4), ("at one", 2)])
def test_equal_curves_are_seldom_told_apart(world, curves):
    """It fails without the correction for pairs, and without that for CMD's kink."""
    rates = pd.DataFrame(errors(world, 60, curves, seed) for seed in range(100)).mean()
    assert rates.max() <= 0.11, rates


def test_an_area_can_misrank_and_the_size_for_q_is_the_first_to_reach_it():
    ones, noise = np.ones(400), np.random.default_rng(0).normal(0, 0.1, (10, 400))
    agrees = (np.arange(400) // 8 % 10 < 10 * RISING[:, None]).astype(float)
    loud = sweep_of(1.5 * RISING[:, None] + noise, 0 * ones, ones, 0.5 * agrees)
    true = sweep_of(RISING[:, None] + noise, 0 * ones, ones, agrees)
    found = compared({"loud": loud, "true": true}, in_rings(400))
    areas, gaps = (pd.DataFrame(found.tables[name]) for name in ("areas", "area_gaps"))
    assert [row["outcome"] for row in found.tables["curve_decisions"]] == ["second"]
    cpr, cmd = gaps.query("metric == 'ld'")[["outcome", "same_order", "verdict"]].to_numpy()[:2]
    assert (list(cpr), list(cmd)) == (["first", False, "misleads"], ["second", True, "agrees"])
    assert list(areas.query("metric == 'ld'")["size_for_q"].fillna(-1)) == [-1, 100]
    mean_q = np.trapezoid(agrees.mean(1), np.log(SHARES)) / np.log(1000)
    assert areas["mean_q"].iloc[-1] == pytest.approx(mean_q)
    first = found.tables["curves"][0]
    assert (first["q"], first["q_low"]) == (0, 0) and first["q_high"] > 0.03


def test_a_size_is_chosen_on_half_of_the_units_and_reported_on_the_rest():
    ones, chooses = np.ones(400), np.arange(400) // 4 % 2 == 0
    agrees = np.where(chooses, np.arange(10)[:, None] >= 3, 0.25)
    prompts = in_rings(400)
    comparison = compared({"x": sweep_of(agrees, 0 * ones, ones, agrees)}, prompts)
    (row,) = comparison.tables["recommendation"]
    assert (row["size"], row["reached"], row["q"], row["fresh_prompts"]) == (10, True, 0.25, 200)
    assert row["q_low"] < 0.25 < row["q_high"]
    assert text_of(comparison).startswith(
        "Take the top 10 edges of x by magnitude: that circuit picks GPT-2's top token on 25.0% of "
        "200 prompts not used to choose it."
    )
    circuit = comparison.recommended(bos=None)
    assert len(circuit) == 10
    assert circuit.seen == fingerprints(prompts.splits["test"].tokens[chooses], None)


def test_a_curve_that_overshoots_and_leaves_the_model_is_called_so_and_not_recommended():
    ones, noise = np.ones(400), np.random.default_rng(0).normal(0, 0.1, (10, 400))
    small = np.less(SHARES, 1)[:, None]
    inflated = sweep_of(1 + (15 + noise) * small, 0 * ones, ones, 1 + 0 * noise, kl=20 * small)
    true = sweep_of(RISING[:, None] + noise * small, 0 * ones, ones, RISING[:, None] + 0 * noise)
    _, text = tables_of({"inflated": inflated, "true": true}, 400)
    assert text.startswith("inflated picks GPT-2's top token more often than true: on 100.0%")
    assert "but the whole output of inflated is 19.0 times as far from the model's" in text
    assert "Take the top 200 edges of true" in text and "CPR of true" not in text
    assert "inflated overshoots, with up to 16.0 times the model's logit difference." in text
    assert tables_of({"x": inflated}, 400)[1].startswith("No circuit here is good")


@pytest.mark.parametrize("lead", [0, 0.05, -2])
def test_a_model_that_is_no_better_than_the_empty_circuit_has_no_curve(lead):
    noise = np.resize([1.0] * 4 + [-1.0] * 4, 40)
    tables, text = tables_of({"x": sweep_of(np.zeros((10, 40)), noise, lead + 0 * noise)}, 40)
    assert tables["curves"].query("metric == 'ld'")["faithfulness"].isna().all()
    assert tables["areas"].query("metric == 'ld'")["cpr"].isna().all()
    assert f"not clearly better than the empty circuit (ld, {lead} against 0)" in text


def test_a_search_gives_points_only_down_to_the_size_it_reached():
    record = Record("deletions", np.arange(len(EDGES))[:9:-1], 0, 0, "max_steps")
    found = list(cuts(scored(record, SHAPE.graph, EDGE), [0.1, 0.5, 1]))
    assert [point.size for point, _ in found] == [len(EDGES) // 2, len(EDGES)] * 2
    assert set(edges_of(found[0][1])) == plainly_pruned(EDGES[: len(EDGES) // 2])
    gates = Record("gates", SCORES.to_numpy(), 0, 0, "finished")
    assert scored(gates, SHAPE.graph, EDGE).scores == pytest.approx(1 / (1 + np.exp(-SCORES)))


def test_the_command_runs_methods_and_reruns_only_what_changes(project):
    write_graph(project.folder / "<b> & {x}.json", SCORES)
    command = "curve --model best --prompts prompts.csv --out c --shares 0.3 0.6 1 --methods eap"
    output = project.misrank(*command.split(), "--circuits", "<b> & {x}.json", "circuits/a.txt")
    out = project.folder / "c"
    assert "on average over sizes" in output and project.audit("c/report.html") == 0
    page = (out / "report.html").read_text()
    assert page.count("<img") == 1 + 3 + 2 and "<b> &" not in page

    # Discovery had prompts of its own, and its graph has the scores that it found.
    folder = out / "tasks/curve"
    (seen,) = read_prompts(folder / "discovery/prompts/810.h5").splits.values()
    (test,) = read_prompts(folder / "curves/prompts.h5").splits.values()
    assert len({*map(tuple, seen.tokens), *map(tuple, test.tokens)}) == len(seen) + len(test) == 50
    exported = json.loads((out / "circuits/curve/eap_810.json").read_text())["edges"]
    record = read_searches(folder / "discovery/eap/810.h5", SHAPE.graph, EDGE)[810]
    assert [exported[name]["score"] for name in EDGES] == list(record.values)

    # That graph keeps its own prompts out.
    graphs = {"eap": "c/circuits/curve/eap_810.json", "<b> & {x}.json": SCORES}
    options = {"shares": [0.3, 0.6, 1], "progress": False}
    result = misrank.curve("best", "prompts.csv", graphs | {"a.txt": "circuits/a.txt"}, **options)
    for name in ("curves", "areas", "area_gaps", "curve_decisions", "recommendation"):
        table = read_table(out / f"tables/{name}.csv")
        pd.testing.assert_frame_equal(getattr(result, name), table, atol=1e-5, obj=name)

    manual = (ROOT / "docs/outputs.md").read_text()
    columns = {column for path in out.glob("tables/*") for column in read_table(path)}
    assert [c for c in columns if f"`{re.sub('_(low|high)$', '', c)}`" not in manual] == []

    saved = Project(out)
    config = saved.config
    config["user_tasks"]["curve"]["graphs"].append("../circuits/b.txt")
    changes = {
        "One more of your `graphs`": {"user_tasks": config["user_tasks"]},
        "The shares of the curves": {"curves": {"methods": True}},
        "The Q that curves should reach": {"curves": saved.config["curves"] | {"q_level": 0.5}},
    }
    before = saved.config
    for (change, sections), graphs in zip(changes.items(), (1, 2, 0), strict=True):
        pending = saved.configure(**before | sections).pending()
        assert documented_reruns(change) == MODEL_RULES & pending.keys()
        assert pending["write_curves"] == 1 and pending.get("score_graph", 0) == graphs


def test_a_study_gets_its_methods_curves_from_one_setting(copy):
    copy.change(curves={"methods": True, "shares": [0.05, 0.5, 1]})
    pending = copy.pending("tables")
    assert documented_reruns("Turning `curves.methods` on") == MODEL_RULES & pending.keys()
    assert pending == {"score_search": 5, "write_curves": 1}
    copy.snakemake("tables")
    curves = copy.table("curves").query("metric == 'kl' and ranking == 'magnitude'")
    assert curves.groupby(["task", "name"])["share"].agg(list).to_dict() == {
        ("acronym", "acdc"): [1],  # it was cut short
        **{("case_25", m): [0.05, 0.5, 1] for m in ("eap", "eap_ig", "acdc", "edge_sp")},
    }
    assert set(curves.query("task == 'case_25'")["weights"]) == {"stand-in"}
    assert list(curves.query("share == 1")["faithfulness"]) == pytest.approx([1] * 5)
    assert len(copy.table("curve_decisions")) == 2 * 6


def test_necessity_and_pruning_are_the_dense_executors(project):
    model = misrank.load_model("best", dtype="float64", device="cpu")
    top = list(SCORES.abs().nlargest(14).index)
    circuit, live = Circuit.from_edges(SHAPE.graph, top), plainly_pruned(top)
    result = misrank.compare(model, "prompts.csv", {"one": circuit}, prune=True, progress=False)
    (row,) = result.ranking.itertuples()
    assert str(result).startswith("one picks the same listed answer as best on") and row.size == 14
    assert (row.circuit, row.live_size) == (
        Circuit.from_edges(SHAPE.graph, live).identity,
        len(live),
    )
    assert 0 < len(live) < 14

    question = Compare(model=model, prompts="prompts.csv", circuits=[])
    splits = Inquiry(question).read(Reading("auto", 0, 0, 3)).frozen.splits

    def agrees(edges, name="test"):
        """[draw, prompt]"""
        split = splits[name]
        tokens, options = torch.tensor(split.tokens), torch.tensor(split.options[:, 0])
        intact = dense.forward(model, tokens)[0][:, -1].gather(1, options).argmax(1)
        runs = (dense.run(model, tokens, edges, "resample", tokens[own]) for own in split.donors)
        return np.array([run[:, -1].gather(1, options).argmax(1) == intact for run in runs])

    def without(edges):
        return {edge for edge in EDGES if edge not in edges or edge.startswith("input->")}

    def sources(edges):
        return sorted(edge.partition("->")[0] for edge in edges)

    randoms = [set(edges_of(each)) for each in random_circuits(pruned(circuit))]
    assert len({frozenset(each) for each in randoms if sources(each) == sources(live)}) == 3
    assert "input" in sources(live)
    assert row.necessity == pytest.approx(1 - agrees(without(live)).mean()) and row.necessity
    lost = [1 - agrees(without(each))[0, i::3] for i, each in enumerate(randoms)]
    assert row.random_necessity == pytest.approx(np.concatenate(lost).mean())
    kept = [
        agrees(each, name)[0, i::3]
        for i, each in enumerate(randoms)
        for name in ("validation", "test")
    ]
    assert row.random_q == pytest.approx(np.concatenate(kept).mean())


def test_pruned_circuits_are_paired_by_their_size_before(project):
    for seed in (0, 1):
        write_graph(
            project.folder / f"{seed}.json",
            SCORES.sample(frac=1, random_state=seed).set_axis(EDGES),
        )
    result = misrank.compare("best", "prompts.csv", ["0.json", "1.json"], size=18, prune=True)
    assert result.ranking["live_size"].is_unique and set(result.ranking["size"]) == {18}
    assert len(result.verdicts) == 12 and "sizes differ" not in str(result)
    dead = {"dead": Circuit.from_edges(SHAPE.graph, ["m0->logits"])}
    assert "No path leads from the input" in str(misrank.compare("best", "prompts.csv", dead))
    with pytest.raises(MisrankError, match="pruning would leave nothing"):
        misrank.compare("best", "prompts.csv", dead, prune=True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"circuits": {"x": SCORES.mask(SCORES > 1)}}, "'x' have NaN or infinite values"),
        ({"circuits": ["nan.json"]}, r"nan.json has NaN scores \(1, as for m0->m1\)"),
        ({"circuits": {"x": SCORES.astype(str)}}, "must be numbers"),
        ({"circuits": {"x": pd.Series({"m0->m1": 1, "MLP 0->MLP 1": 2})}}, "an edge twice"),
        ({"circuits": {"x": SCORES.reset_index(drop=True)}}, "A name must be text"),
        ({"circuits": {"x": SCORES.to_numpy()}}, "a Series of scores or a path, not a ndarray"),
        ({"shares": [1, 50]}, "`shares` has 50"),
        ({"shares": [0.5]}, "at least 2"),
        ({"interventions": ["zeros"]}, "Did you mean 'zero'"),
        ({"q_level": 90}, "`q_level` has 90"),
    ],
)
def test_bad_arguments_are_refused(project, given, message):
    write_graph(project.folder / "nan.json", dict(SCORES) | {"m0->m1": float("nan")})
    with pytest.raises(MisrankError, match=message):
        misrank.curve(
            **{"model": "best", "prompts": "prompts.csv", "circuits": {"x": SCORES}} | given
        )


def test_ties_get_a_note_and_scores_that_only_mark_a_circuit_make_a_point(project):
    edges = {name: {"score": float(i < 9), "in_graph": i < 9} for i, name in enumerate(EDGES)}
    (project.folder / "old.json").write_text(json.dumps({"edges": edges}))
    result = misrank.curve("best", "prompts.csv", {"few": SCORES[:5], "old": "old.json"})
    assert set(product(["old"], ["listed"], [9])) == set(
        result.curves.query("name == 'old'")[["name", "ranking", "size"]].itertuples(index=False)
    )
    assert "At the size 9, 4 edges of few were chosen by their names" in str(result)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
