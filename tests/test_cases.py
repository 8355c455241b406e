"""The forms in which this field's prompts and circuits come, each against its clean twin."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import misrank
from misrank import MisrankError
from misrank.inputs.circuit_files import CircuitChoice, level_of, read_circuit, read_entry
from misrank.inputs.prompts import Reading, read_file
from misrank.models.tokens import read_tokenizer
from misrank.plan.config import parse_config
from misrank.storage.tables import read_table
from misrank.tasks.registry import SHAPES
from project import Project
from small import SMALL

CASES, GPT2 = Path(__file__).parent / "cases", SHAPES["gpt2"]
CLEAN = pd.read_csv(CASES / "clean.csv")
RESAVED = {
    "as it is": lambda text: text.encode(),
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture(scope="module")
def read(gpt2_tokenizer):
    tokenizer = read_tokenizer(gpt2_tokenizer)

    def read(path, seen=None, **columns):
        reading = Reading("auto", 0, 0, 3, columns=columns)
        return read_file(path, seen, reading, tokenizer, GPT2, spaced=["word"])

    return read


def prompts(found):
    return {(p.tokens, p.donor, p.right, p.wrong) for p in found.encoding.prompts}


def resaved(name, how, folder):
    (folder / name).write_bytes(RESAVED[how]((CASES / name).read_text()))
    return folder / name


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize(
    ("name", "twin", "note"),
    [
        ("blimp_columns.jsonl", "clean_no_donor.csv", "not used: pairID"),
        ("choices.jsonl", "clean_no_donor.csv", "were given one"),
        ("predict_tags.jsonl", "clean.csv", ""),
        ("prefix_columns.jsonl", "clean.csv", "not used: case"),
        (
            "split_names.csv",
            "clean.csv",
            "`train` as `discovery`, `dev` as `validation`, `eval` as `test`",
        ),
        ("under_a_key.json", "clean.csv", ""),
    ],
)
def test_prompts_are_their_clean_twins(read, tmp_path, name, twin, note, how):
    found = read(resaved(name, how, tmp_path))
    assert prompts(found) == prompts(read(CASES / twin)) and len(prompts(found)) == 20
    assert note in " ".join(found.frozen.notes)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("one_donor_too_long.csv", "were aligned with it (row 22)"),
        ("one_shared_first_token.csv", "all begin alike"),
    ],
)
def test_an_odd_row_is_kept_beside_its_clean_twins(read, name, note):
    found = read(CASES / name)
    assert prompts(found) > prompts(read(CASES / "clean.csv")) and len(prompts(found)) == 21
    assert note in " ".join(found.frozen.notes)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["ropes"]}).to_excel(book, sheet_name="first")
        CLEAN.to_excel(book, sheet_name="rows", startrow=2)


WRITERS = {
    "p.parquet": CLEAN.to_parquet,
    "lists.parquet": CLEAN.assign(answer=CLEAN["answer"].map(lambda x: [x])).to_parquet,
    "p.xlsx": CLEAN.to_excel,
    "titled.xlsx": workbook,
    "p.csv.gz": CLEAN.to_csv,
    "p.jsonl.gz": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "lists.json": lambda path: path.write_text(json.dumps(CLEAN.to_dict("list"))),
    **{
        f"{orient}.json": lambda path, orient=orient: CLEAN.to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_pandas_writes_is_read(read, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert prompts(read(tmp_path / name)) == prompts(read(CASES / "clean.csv"))


def test_answers_stay_text_in_every_container(read, tmp_path):
    frame = CLEAN.assign(answer="007", wrong_answer=["NA", 1] * 10)
    frame.to_excel(tmp_path / "p.xlsx")
    frame.astype(str).to_parquet(tmp_path / "p.parquet")
    frame.to_csv(tmp_path / "p.csv")
    expected = prompts(read(tmp_path / "p.csv"))
    assert prompts(read(tmp_path / "p.xlsx")) == prompts(read(tmp_path / "p.parquet")) == expected
    several = CLEAN.assign(wrong_answer=[np.array([" it", " me"])] * 20)
    several.to_csv(tmp_path / "p.csv")
    assert {len(wrong) for *_, wrong in prompts(read(tmp_path / "p.csv"))} == {2}
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress((CASES / "clean.csv").read_bytes())[:-30])
    with pytest.raises(MisrankError, match="cut short"):
        read(tmp_path / "p.csv.gz")


def test_columns_name_any_keys_and_turn_others_off(read, tmp_path):
    rows = [
        {
            "case": {"stem": p, "flip": {"prompt": d}},
            "Good": a,
            "answer": "x",
            "bad": b,
            "split": "?",
        }
        for p, d, a, b in CLEAN.to_numpy()
    ]
    (path := tmp_path / "p.json").write_text(json.dumps(rows))
    keys = {"prompt": "case.stem", "donor": "case.flip.prompt", "answer": "Good"}
    keys |= {"wrong_answer": "bad", "split": ""}
    expected = prompts(read(CASES / "clean.csv"))
    assert prompts(read(path, **keys)) == prompts(read(pd.DataFrame(rows), **keys)) == expected
    pd.json_normalize(rows).to_csv(tmp_path / "p.csv", sep=";")
    assert prompts(read(tmp_path / "p.csv", **keys)) == expected
    for seen in (CLEAN[:4], pd.DataFrame(rows[:4])):
        assert len(read(path, seen, **keys).frozen.splits["discovery"]) == 4
    with pytest.raises(MisrankError, match=r"no `case.flop`.*--columns donor=KEY.*Did you mean"):
        read(path, **keys | {"donor": "case.flop"})


def test_a_file_with_only_train_and_test_gets_both_splits(read):
    found = read(CLEAN.assign(split=["train"] * 5 + ["test"] * 15))
    sizes = {name: len(split) for name, split in found.frozen.splits.items()}
    assert sizes == {"discovery": 5, "bank": 3, "validation": 6, "test": 6}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1252", "señor café"), ("cp1251", "пристани для лодки"), ("shift_jis", "川のそばの桟橋")],
)
def test_a_legacy_encoding_is_read_and_named(read, tmp_path, encoding, words):
    frame = CLEAN.replace("pier", words, regex=True)
    frame.to_csv(tmp_path / "p.csv", encoding=encoding, index=False)
    found = read(tmp_path / "p.csv")
    assert prompts(found) == prompts(read(frame)) and "was read as" in found.frozen.notes[0]


def test_the_command_lists_every_row_and_takes_columns(tmp_path):
    project = Project(tmp_path).create()
    frame = pd.read_csv(tmp_path / "prompts.csv")
    frame.loc[50], frame.loc[51] = frame.loc[0], ["-w10 w11 w12 w13", "w14", "w14"]
    frame.rename(columns={"prompt": "text"}).to_excel(tmp_path / "p.xlsx", index=False)
    (tmp_path / "first/{notes}.json").write_text("{}")
    (tmp_path / "cache").touch()  # so that it can't be written, even by root
    options = "--prompts", "p.xlsx", "--columns", "prompt=text", "--bos", "none"
    output = project.compare(*options, XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert "Row 53 was left out" in output and "No BOS was put" in output
    path = tmp_path / "verdict/tables/prompt_rows.csv"
    assert "'-w10" in path.read_text()
    rows = read_table(path).set_index("row")
    assert list(rows["prompt"]) == list(frame["prompt"]) and rows.index[0] == 2
    assert rows["split"].value_counts().to_dict() == {"validation": 20, "test": 20, "bank": 10}
    assert [word.strip() for word in json.loads(rows["tokens"][2])] == frame["prompt"][0].split()
    assert json.loads(rows["answers"][2])[0].strip() == frame["answer"][0]
    assert list(rows["left_out"].dropna().str[:17]) == ["it repeats row 2.", "a right and a wro"]
    record = json.loads((tmp_path / "verdict/provenance/tasks/compare/prompts.h5.json").read_text())
    assert record["first_token"] is None


def test_a_donor_that_changes_nothing_gets_a_warning(tmp_path):
    Project(tmp_path).create()
    model, frame = misrank.load_model(tmp_path / "best"), pd.read_csv(tmp_path / "prompts.csv")
    frame["donor"] = frame["prompt"].str.replace(r"^\w+", "<s> w10", n=1, regex=True)
    frame["prompt"] = frame["prompt"].str.replace(r"^\w+", "<s> w11", n=1, regex=True)
    model.weights["embed"][0] = model.weights["embed"][1]
    result = misrank.compare(model, frame, [tmp_path / "circuits/a.txt"], progress=False)
    assert "Even the empty circuit has a Q of 100.0%" in str(result)


@pytest.mark.parametrize("how", RESAVED)
@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("head_tuples.txt", "clean_heads.txt"),
        ("head_classes.json", "clean_heads.txt"),
        ("edge_pairs.json", "clean_edges.txt"),
        ("mostly_zero_scores.json", "clean_edges.txt"),
    ],
)
def test_circuits_are_their_clean_twins(tmp_path, name, twin, how):
    path, expected = resaved(name, how, tmp_path), read_circuit(CASES / twin, GPT2)
    assert read_circuit(path, GPT2) == expected and level_of(path) == expected.level


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(9, 10)\n(7, 3)", "a7.h3 a9.h10"),
        ("layer,head\n9,10\n7,3", "a7.h3 a9.h10"),
        ("9 10\n7\t3", "a7.h3 a9.h10"),
        ("9.10, 7.3", "a7.h3 a9.h10"),
        ('["9.10", "L7H3"]', "a7.h3 a9.h10"),
        ("[a9.h10, a7.h3]", "a7.h3 a9.h10"),
        ('CIRCUIT = {\n "name mover": [(9, 10)],  # one\n "s2": [(7, 3),],\n}', "a7.h3 a9.h10"),
        ('{"movers": ["9.9", "9.6"]}', "a9.h6 a9.h9"),
        ('{"9": [6, 10]}', "a9.h10 a9.h6"),
        ("[9, 10]", "a9.h10"),
        ("source,target\ninput,m0\nm0,a3.h0<k>", "input->m0 m0->a3.h0<k>"),
        ("input,m0", "input->m0"),
        ('{"edges": ["input->m0", "m0->logits"]}', "input->m0 m0->logits"),
        ('[("Resid Start", "MLP 0")]', "input->m0"),
        ("[9.10, 7.3]", "9.1 in it is no head"),
        ('[["a0.h1", "a3.h0"], ["a1.h1", "a3.h0"]]', "'a3.h0' is not a receiver"),
        ("a0.h1,a3.h0\na1.h1,a3.h0", "line 1: 'a3.h0' is not a receiver"),
        ("[(9, 10, 1)]", "is a table of numbers with 1 row of 3"),
        ("x" * 5000, "… is not a head"),
    ],
)
def test_a_list_is_read_rightly_or_refused_briefly(tmp_path, text, expected):
    (tmp_path / "c.txt").write_text(text)
    try:
        assert " ".join(read_circuit(tmp_path / "c.txt", GPT2).components) == expected
    except MisrankError as error:
        assert (
            re.search("is (no|a table)", expected)
            and expected in str(error)
            and len(str(error)) < 350
        )


def test_some_neurons_and_ties_are_not_silent(tmp_path):
    with pytest.raises(MisrankError, match="only some `neurons`"):
        read_circuit(CASES / "some_neurons.json", GPT2)
    path = CASES / "mostly_zero_scores.json"
    warning = read_entry(path, GPT2, "user", "x", CircuitChoice(6)).warning
    assert "3 of the top 6 edges tie with others" in warning and "3 of its edges" in warning
    assert not read_entry(path, GPT2, "user", "x", CircuitChoice(3)).warning
    graph = {"edges": torch.ones(10, 22), "edges_in_graph": torch.ones(10, 22)}
    torch.save(graph | {"neurons_in_graph": torch.eye(10, 12).bool()}, tmp_path / "c.pt")
    with pytest.raises(MisrankError, match="only some `neurons`"):
        read_circuit(tmp_path / "c.pt", SMALL)


def test_an_attention_only_graph_may_list_mlps_that_carry_nothing(tmp_path):
    shape, names = replace(SMALL, d_mlp=0), SMALL.graph.edge_names(SMALL.graph.is_edge)
    scores = {name: float(name in ("input->a1.h0<v>", "a1.h0->logits")) for name in names}
    for mlp_score in (0, 1):
        own = scores | {"m0->m1": mlp_score}
        edges = {name: {"score": s, "in_graph": bool(s) or "m" in name} for name, s in own.items()}
        (tmp_path / "c.json").write_text(json.dumps({"edges": edges}))
        matrix = torch.zeros(10, 22).masked_scatter(
            torch.tensor(SMALL.graph.is_edge), torch.tensor([float(s) for s in own.values()])
        )
        torch.save({"edges": matrix, "edges_in_graph": matrix > 0}, tmp_path / "c.pt")
        for path in (tmp_path / "c.json", tmp_path / "c.pt"):
            if mlp_score:  # then it is another model's
                with pytest.raises(MisrankError, match=r"attention only|Check `--model`"):
                    read_circuit(path, shape)
            else:
                assert read_circuit(path, shape).components == ("a1.h0->logits", "input->a1.h0<v>")


def test_too_many_circuits_get_one_short_line():
    task = {"model": "m", "prompts": "p", "circuits": [f"circuit_{n}.txt" for n in range(101)]}
    with pytest.raises(MisrankError, match=r"^.{1,60} has 101 items, and the limit is 100.{1,20}$"):
        parse_config({"tasks": ["x"], "user_tasks": {"x": task}})
