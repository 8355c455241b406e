"""`misrank.compare` and `Circuit.load`, against the command and the dense executor."""

import json
import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch

import dense
import misrank
from misrank import Circuit, MisrankError
from misrank.storage.prompts import read_prompts
from misrank.storage.scores import read_extra_samples
from misrank.storage.tables import read_table
from project import SHAPE, WORDS, Project
from small import edges_of, make_model
from workspace import ROOT

FILES = ["circuits/a.txt", "circuits/b.txt"]
TUTORIAL = ROOT / "docs/tutorial"


@pytest.fixture
def project(tmp_path):
    with chdir(Project(tmp_path).create().folder):
        yield Project(tmp_path)


def assert_the_commands(result, out, from_a_frame=False):
    for name in (
        "ranking",
        "decisions",
        "verdicts",
        *["prompt_rows"] * (len(result.prompt_rows) > 0),
    ):
        table = read_table(out / "tables" / f"{name}.csv")
        if name == "prompt_rows" and from_a_frame:
            table["row"] -= 1  # a file's first row is its header
        pd.testing.assert_frame_equal(getattr(result, name), table, atol=1e-5, obj=name)
    assert_the_commands_sentences(result, out)


def assert_the_commands_sentences(result, out):
    """Apart from how a setting is spelt."""

    def plain(text):
        return re.sub(r"`.*?`", "", " ".join(text.split())).replace(
            "is in circuits/curve/recommended.txt", "is "
        )

    summary = re.sub(r"\(The report has .*", "", (out / "summary.txt").read_text())
    parts = re.split(r"\n\n|\n- ", summary)
    assert (
        len(parts) >= 3 and [part for part in parts if plain(part) not in plain(str(result))] == []
    )


def dense_agreement(model, circuit, split):
    model, tokens = model.to(torch.float64, "cpu"), torch.tensor(split.tokens)

    def answer(logits):
        return logits[:, -1].gather(1, torch.tensor(split.options[:, 0])).argmax(1)

    intact, donors = (
        answer(dense.forward(model, tokens)[0]),
        torch.tensor(split.sequences[split.donors]),
    )
    runs = (dense.run(model, tokens, edges_of(circuit), "resample", own) for own in donors)
    return np.mean([(answer(logits) == intact).numpy() for logits in runs], axis=0)


def test_a_data_frame_with_donors_gets_the_commands_numbers_and_writes_nothing(project, capsys):
    frame = pd.read_csv("prompts.csv")
    frame.loc[:24, "prompt"] = frame["prompt"].str[4:]
    frame["donor"] = frame["prompt"].map(lambda text: " ".join(reversed(text.split())))
    frame.to_csv("prompts.csv", index=False)
    before = sorted(project.folder.rglob("*"))
    result = misrank.compare(misrank.load_model("best"), frame, FILES, margin=0.1)
    assert sorted(project.folder.rglob("*")) == before and "100%" in capsys.readouterr().err
    project.compare("--margin", "0.1")
    assert_the_commands(result, project.folder / "verdict", from_a_frame=True)

    assert sorted(result.prompts["prompt"]) == sorted(frame["prompt"])
    assert result.prompts.groupby("split").size().to_dict() == {
        "bank": 10,
        "test": 20,
        "validation": 20,
    }
    (row,) = result.decisions.itertuples()
    assert (row.donors, row.units, row.other_donors, row.other_units) == (
        "counterfactual",
        40,
        "rings",
        8,
    )
    again = misrank.decide(result.prompts.filter(like="q_").dropna(), margin=0.1)
    columns = ["gap", "gap_low", "gap_high"]
    pd.testing.assert_frame_equal(again[columns], result.decisions[columns])


def test_a_built_in_task_draws_blocks_as_the_command_does(tmp_path, tiny_export):
    model = misrank.load_model(tiny_export)
    names = model.graph.edge_names(model.graph.is_edge)
    edges = {
        name: {
            "score": 1 + ("m" in name.partition("->")[2]) + 2 * name.endswith("logits") + i / 1e5
        }
        for i, name in enumerate(names)
    }
    (tmp_path / "graph.json").write_text(json.dumps({"edges": edges}))
    options = "--task ioi --circuits graph.json --reference ioi --size 963 --out v"
    options += " --max-prompts 240 --margin 0"
    output = Project(tmp_path).misrank("compare", "--model", tiny_export, *options.split())
    assert "240 prompts" in " ".join(output.split()) and "--seen" not in output
    assert Project(tmp_path).audit("v/tables/decisions.csv") == 0

    options = {"reference": "ioi", "size": 963, "max_prompts": 240, "margin": 0}
    result = misrank.compare(model, "ioi", [tmp_path / "graph.json"], **options)
    assert "With counterfactual prompts as donors" in " ".join(str(result).split())
    (decision,), q = result.decisions.itertuples(), result.ranking.set_index("name")["q"]
    assert decision.gap == pytest.approx(q[decision.first] - q[decision.second])
    assert_the_commands(result, tmp_path / "v")
    assert result.prompts["prompt"].is_unique and (result.prompts["split"] == "block 1").sum() == 40

    further = read_extra_samples(tmp_path / "v/tasks/compare/further.h5")
    test = read_prompts(tmp_path / "v/tasks/compare/prompts.h5").splits["test"]
    assert (further["counterfactual"]["test"].split.tokens == test.tokens).all()
    split, found = further["rings"]["1"].split, result.prompts.query("split == 'block 1'")
    ring = type(split)(
        split.tokens[:4],
        split.donors[:, :4],
        *(x[:4] for x in (split.stratum, split.options, split.positive)),
    )
    expected = dense_agreement(model, Circuit.load(model, "ioi"), ring)
    assert list(found["q_ioi.txt (reference)"][:4]) == pytest.approx(expected)


def test_curve_with_a_method_gets_the_commands_tables_sentences_and_circuit(project):
    flags = "--model best --prompts prompts.csv --out c --shares 0.3 0.6 1 --methods eap eap_ig"
    project.misrank("curve", *flags.split())
    options = {"shares": [0.3, 0.6, 1], "methods": ["eap", "eap_ig"], "progress": False}
    result, out = misrank.curve("best", "prompts.csv", **options), project.folder / "c"
    for path in out.glob("tables/*.csv"):
        pd.testing.assert_frame_equal(getattr(result, path.stem), read_table(path), atol=1e-5)
    assert_the_commands_sentences(result, out)
    written = Circuit.load(misrank.load_model("best"), out / "circuits/curve/recommended.txt")
    assert (written, written.seen) == (result.recommended, result.recommended.seen)

    # What it was found and chosen on stays out of the next question, by itself.
    rows = result.prompt_rows
    assert rows["split"].value_counts().to_dict() == {"test": 38, "discovery": 12}
    flags = "--model best --prompts prompts.csv --circuits c/circuits/curve/recommended.txt"
    project.misrank("compare", *flags.split(), "--out", "verdict")
    again = read_table(project.folder / "verdict/tables/prompt_rows.csv")
    fresh = again["split"] != "discovery"
    assert fresh.sum() == result.recommendation["fresh_prompts"][0]
    assert set(rows["split"][fresh]) == {"test"}


def test_the_three_measures_and_the_models_competence_are_the_dense_executors(project):
    model, frame = misrank.load_model("best", dtype="float64"), pd.read_csv("prompts.csv")
    frame["donor"] = frame["prompt"].map(lambda text: " ".join(reversed(text.split())))
    circuit = Circuit.load(model, FILES[0])
    result = misrank.compare(model, frame, {"a": circuit}, progress=False)
    rows = frame[result.prompt_rows["split"].isin(["validation", "test"])]

    def ids(texts, start=(20,)):
        return torch.tensor([[*start, *map(WORDS.index, text.split())] for text in texts])

    def log_p(edges):
        logits = dense.run(model, ids(rows["prompt"]), edges, "resample", ids(rows["donor"]))
        return logits[:, -1].log_softmax(-1).cpu()

    intact, kept, empty = map(
        log_p, (edges_of(~Circuit.from_edges(model.graph, [])), edges_of(circuit), [])
    )
    right, wrong = ids(rows["answer"], ()), ids(rows["wrong_answer"], ())
    kl = [float((intact.exp() * (intact - each)).sum()) for each in (kept, empty)]
    expected = {
        "top_token": (kept.argmax(1) == intact.argmax(1)).double().mean(),
        "empty_top_token": (empty.argmax(1) == intact.argmax(1)).double().mean(),
        "kl_recovered": 1 - kl[0] / kl[1],
        "model_right": (intact.gather(1, right) > intact.gather(1, wrong)).double().mean(),
        "model_top_right": (intact.argmax(1) == right[:, 0]).double().mean(),
    }
    assert dict(result.ranking.iloc[0][list(expected)]) == pytest.approx(
        {k: float(v) for k, v in expected.items()}
    )


def test_two_names_for_one_circuit_are_the_same(project):
    result = misrank.compare("best", "prompts.csv", {"x": FILES[0], "y": FILES[0]}, progress=False)
    assert str(result).startswith("x and y are equally good") and "That is certain" in " ".join(
        str(result).split()
    )
    assert list(result.ranking["name"]) == ["x and y"] and result.verdicts.empty


def test_every_spelling_and_the_complement():
    graph = SHAPE.graph
    assert Circuit.from_heads(graph, ["L0H1", "1.0"]).components == ("a0.h1", "a1.h0")
    edges = ["Resid Start->A1.0.K", "MLP 0 → Resid End"]
    assert Circuit.from_edges(graph, edges).components == ("input->a1.h0<k>", "m0->logits")
    assert Circuit.from_nodes(graph, ["MLP 1", "0.1"]) == Circuit.from_nodes(graph, ["m1", "a0.h1"])
    assert (~Circuit.from_heads(graph, ["0.0", "1.1"])).components == ("a0.h1", "a1.h0")
    assert len(~Circuit.from_edges(graph, edges)) == graph.is_edge.sum() - 2
    context, circuit = (
        misrank.Context.zero(make_model(), [[1, 2]]),
        Circuit.from_heads(make_model().graph, ["0.0"]),
    )
    assert torch.equal(*(context.run(circuit, restore=[name]) for name in ("MLP 1", "m1")))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"circuits": {1: FILES[0], "1": FILES[1]}}, "Two circuits have the name '1'"),
        ({"circuits": {FILES[0]}}, "by name"),
        ({"circuits": {}}, "0 circuits"),
        ({"circuits": {"a": ["m0->logits"]}}, "a Series of scores or a path, not a list"),
        ({"circuits": {"a": "ioi"}}, "The reference ioi belongs to gpt2"),
        ({"circuits": {"a": Circuit.from_heads(make_model().graph, [])}}, "is for a model with"),
        ({"prompts": ["w10 w11"]}, "a path or a DataFrame"),
        ({"prompts": pd.DataFrame({"text": ["w10"]})}, "DataFrame has no `prompt`"),
        ({"max_prompts": 500}, "needs a built-in task"),
        ({"prompts": "ioi", "max_prompts": 3}, "greater than or equal to 10"),
        ({"size": 0}, "`size` has 0"),
        ({"answers": "typed"}, "`answers` has 'typed'"),
        (
            {"model": make_model(), "circuits": {"a": Circuit.from_heads(make_model().graph, [])}},
            "no tokenizer",
        ),
    ],
)
def test_bad_arguments_are_refused(project, given, message):
    with pytest.raises(MisrankError, match=message):
        misrank.compare(**{"model": "best", "prompts": "prompts.csv", "circuits": FILES} | given)
