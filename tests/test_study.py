"""What a finished run of the real workflow holds, checked by independent means."""

import hashlib
import json
from itertools import combinations, product

import h5py
import numpy as np
import pytest
import torch
from matplotlib.image import imread

import dense
import misrank
from misrank.edits import edit
from misrank.storage.circuits import read_entries
from workspace import ROOT

KEY = ["suite", "task", "method", "pair_type", "intervention", "metric"]


def test_the_fixed_columns_come_first(study):
    fixed = {
        "circuits": ["suite", "task", "method", "circuit", "size", "q"],
        "misranking": [*KEY, "misranked", "pairs", "rate", "mean_deficit_pp"],
    }
    for name, columns in fixed.items():
        assert list(study.table(name).columns[: len(columns)]) == columns
    assert not study.table("misranking").duplicated(KEY).any()


def test_every_circuit_is_scored_on_both_splits_under_every_intervention(study):
    sizes = study.table("scores").groupby(["task", "circuit"]).size()
    assert set(sizes) == {2 * 3 * 4}
    assert set(sizes.index) == set(study.table("circuits").set_index(["task", "circuit"]).index)


def metrics_from_logits(logits, intact, options, positive, semantic):
    """One position's four metrics, straight from their definitions."""
    right, wrong = options[positive], options[~positive]
    p, q = intact.softmax(-1), logits.softmax(-1)
    answer, intact_answer = (options[x[options].argmax()] for x in (logits, intact))
    return {
        "kl": -float((p * (p / q).log()).sum()),
        "ld": float(logits[right].max() - logits[wrong].max()),
        "pd": float(q[right].sum() - q[wrong].sum()),
        "agreement": float(answer in right if semantic else answer == intact_answer),
    }


@pytest.mark.parametrize("task", ["greater_than", "acronym"])
def test_scores_equal_a_recomputation_from_full_logits(study, task):
    folder = study.results / "tasks" / task
    model = misrank.load_model(study.results / "models" / "gpt2", dtype="float64", device="cpu")
    circuit = read_entries([folder / "circuits/edit/810-811.json"])[1].circuit
    edges = model.graph.edge_names(circuit.mask)
    with h5py.File(folder / "prompts.h5") as file:
        positions, bank = list(file.attrs["positions"]), torch.tensor(file["bank/sequences"][...])
        names = ("sequences", "donors", "options", "positive")
        tokens, donors, options, positive = (torch.tensor(file["test"][n][...]) for n in names)
    scores = study.table("scores").query(f"circuit == '{circuit.identity}' and split == 'test'")
    intact = dense.forward(model, tokens)[0][:, positions]
    for intervention, draws in {"resample": tokens[donors], "mean": [bank], "zero": [None]}.items():
        values = []
        for other in draws:
            logits = dense.run(model, tokens, edges, intervention, other)[:, positions]
            values += [
                metrics_from_logits(
                    logits[i], intact[i], options[i], positive[i], task != "acronym"
                )
                for i in np.ndindex(logits.shape[:2])
            ]
        found = scores[scores["intervention"] == intervention].set_index("metric")["score"]
        expected = {metric: np.mean([value[metric] for value in values]) for metric in values[0]}
        assert found.to_dict() == pytest.approx(expected, rel=1e-4, abs=1e-7)
    q = study.table("circuits").set_index("circuit")["q"][circuit.identity]
    assert q == scores.query("intervention == 'resample' and metric == 'agreement'")["score"].item()


def recount(circuits, scores, cell, atol, rtol):
    """The deficits of a cell's misranked pairs, and its number of pairs."""

    def order(a, b):
        return 0 if abs(a - b) <= atol + rtol * max(abs(a), abs(b)) else np.sign(a - b)

    deficits, total = [], 0
    for task, own in circuits[circuits["suite"] == cell.suite].groupby("task"):
        if cell.task not in (task, "all"):
            continue
        references = list(own[own["method"] == "reference"].itertuples())
        for method, pool in own[own["method"] != "reference"].groupby("method"):
            if cell.method not in (method, "all"):
                continue
            pool = list(pool.itertuples())
            pairs = product(references, pool) if cell.pair_type == "R-C" else combinations(pool, 2)
            for a, b in pairs:
                if a.size == b.size and a.circuit != b.circuit:
                    total += 1
                    f = (scores[task, x.circuit, cell.intervention, cell.metric] for x in (a, b))
                    if order(a.q, b.q) * order(*f) < 0:
                        deficits.append(100 * abs(a.q - b.q))
    return deficits, total


def test_misranking_can_be_recounted_exactly(study):
    circuits, table = study.table("circuits"), study.table("misranking")
    validation = study.table("scores").query("split == 'validation'")
    scores = validation.set_index(["task", "circuit", "intervention", "metric"])["score"].to_dict()
    assert table["misranked"].sum() > 20 and "all" in set(table["task"])
    for cell in table.itertuples():
        tolerance = (1e-6, 1e-6) if cell.suite == "human" else (1e-12, 1e-9)
        deficits, pairs = recount(circuits, scores, cell, *tolerance)
        assert (cell.misranked, cell.pairs) == (len(deficits), pairs)
        assert cell.rate == len(deficits) / pairs if pairs else np.isnan(cell.rate)
        mean = np.mean(deficits) if deficits else np.nan
        assert cell.mean_deficit_pp == pytest.approx(mean, nan_ok=True)
    per_task = table[(table["task"] != "all") & (table["method"] != "all")]
    assert len(study.table("misranked_pairs")) == per_task["misranked"].sum()


def test_the_anchors(study):
    anchors = study.table("anchors").query("task == 'acronym' and metric == 'kl'")
    sizes = anchors.groupby("anchor")["size"].first().to_dict()
    assert sizes == {"empty": 0, "reference": 8, "full": 144}
    full = anchors["anchor"] == "full"
    assert (anchors[full]["f"] == 0).all() and (anchors[full]["q"] == 1).all()
    assert (anchors[~full]["f"] < 0).all()
    # On Greater-Than, the full circuit's Q is the intact model's accuracy.
    semantic = study.table("anchors").query("task == 'greater_than' and anchor == 'full'").iloc[0]
    assert semantic["q"] == pytest.approx(semantic["intact_accuracy"])


def test_a_stand_in_is_labelled_and_never_pooled_with_published_models(study):
    for path in (study.results / "tables").iterdir():
        table = study.table(path.stem)
        assert ((table["weights"] == "stand-in") == (table["suite"] == "interpbench")).all()
        assert set(table[table["task"] == "case_25"]["weights"]) == {"stand-in"}
    assert "Case 25" in study.output
    assert study.output.count("Case 25") == study.output.count("Case 25 (stand-in)")


def test_the_tables_about_cases(study):
    (closure,) = study.table("closures").to_dict("records")
    assert closure["native_nodes"] == "a0.h0 a0.h1 m0 m1"
    assert (closure["closure_size"], closure["universe"]) == (72, 110)
    assert 0 < closure["largest_discrepancy"] < 1e-10
    (stand_in,) = study.table("stand_ins").itertuples()
    assert stand_in.reference_q >= 0.97 and stand_in.errors_removed >= 0.8
    assert stand_in.interchange_accuracy > stand_in.constant_interchange_accuracy
    bands = study.table("bands").query("task == 'case_25'")
    assert bands[["swaps", "attainable", "distinct"]].to_numpy().tolist() == [
        [1, True, 2],
        [4, True, 2],
        [54, False, 0],
    ]


def test_a_cases_edits_offset_their_seed(study):
    folder = study.results / "tasks/case_25/circuits"
    reference = read_entries([folder / "reference.json"])[0].circuit
    entry = read_entries([folder / "edit/810-811.json"])[1]
    assert entry.origin == {"seed": 810, "swaps": 4}
    assert entry.circuit == edit(reference, 4, 400_810)


def outputs(study):
    files = [path.relative_to(study.results) for path in study.results.rglob("*") if path.is_file()]
    return [path for path in files if path.parts[0] not in ("logs", "provenance", "config.yaml")]


def test_every_output_has_its_provenance(study):
    def digest(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    weights = {p.name: digest(p / "weights.safetensors") for p in study.results.glob("models/*")}
    assert len(outputs(study)) > 40
    for path in outputs(study):
        record = json.loads((study.results / "provenance" / f"{path}.json").read_text())
        assert record["sha256"] == digest(study.results / path)
        assert record["weights"] and record["weights"].items() <= weights.items()
        assert record["versions"]["torch"] == torch.__version__
        assert record.keys() >= {"rule", "settings", "code", "device", "started", "seconds"}
        for source in record["inputs"]:
            root = study.results if source["in_results"] else study.folder
            assert source["sha256"] == digest(root / source["path"])


def test_every_cache_has_a_version_and_named_axes(study):
    def check(name, item):
        if isinstance(item, h5py.Dataset):
            assert all(dimension.label for dimension in item.dims), name

    caches = [path for path in outputs(study) if path.suffix == ".h5"]
    assert len(caches) >= 18
    for path in caches:
        with h5py.File(study.results / path) as file:
            assert file.attrs["format_version"] == 1
            file.visititems(check)


def test_the_run_ends_with_its_findings(study):
    labels = "task == 'acronym' and pair_type == 'C-C' and metric == 'kl' and method == 'edit'"
    lines = study.output.partition("\nAcronym")[2].splitlines()
    for cell in study.table("misranking").query(labels).itertuples():
        assert f"{cell.rate:.1%}" in lines[1]
    assert f"Tables are in {study.settings['results']}" in study.output


def test_the_figures_are_drawn(study):
    for name in ("bands/kl", "bands/agreement", "scatter/acronym"):
        assert imread(study.results / "figures" / f"{name}.png").std() > 0.05


def test_the_docs_describe_every_table_and_column(study):
    manual = (ROOT / "docs" / "outputs.md").read_text()
    for path in (study.results / "tables").iterdir():
        names = [path.name, *study.table(path.stem).columns]
        assert [name for name in names if f"`{name}`" not in manual] == []
