"""What is not text never becomes text, and the model says how an answer is spelt."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

import misrank
from misrank import MisrankError
from misrank.engine.likelihood import log_probabilities
from misrank.library.questions import Inquiry
from misrank.plan.questions import Compare
from small import make_model

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def read(gpt2):
    def read(given, answers="auto", **columns):
        path = CASES / given if isinstance(given, str) else given
        question = Compare(model=gpt2, prompts=path, circuits=[], columns=columns, answers=answers)
        return (inquiry := Inquiry(question)).read(inquiry.plan.reading)

    return read


def prompts(found):
    assert not found.encoding.unusable
    return {(p.tokens, p.donor, p.right, p.wrong) for p in found.encoding.prompts}


def answers(found):
    """Of the first row."""
    first = found.encoding.prompts[0]
    return [found.tokenizer.decode([token]) for token in first.right + first.wrong]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("after_an_arrow.csv", {}),
        ("prompts_as_ids.csv", {}),
        ("rows_as_pairs.json", {}),
        ("ids_under_other_names.csv", {"answer_id": "good_id", "wrong_answer_id": "bad_id"}),
        ("year_under_another_name.csv", {"answers": "greater_than", "label": "correct_idx"}),
    ],
)
def test_a_case_is_its_clean_twin(read, name, options):
    twin = read(name.replace(".", "_clean."), options.get("answers", "auto"))
    assert prompts(read(name, **options)) == prompts(twin)


def test_the_model_chooses_the_spelling_once_a_file(read):
    sums = read("unspaced_sums.csv")
    assert prompts(sums) == prompts(read("unspaced_sums.csv", "as_typed"))
    assert answers(sums) == ["2", "3"] and "'2' likelier than ' 2'" in sums.frozen.notes[0]
    frame = pd.read_csv(CASES / "unspaced_sums.csv").replace(r"([+=])", r" \1 ", regex=True)
    frame[["prompt", "donor"]] = frame[["prompt", "donor"]].map(str.strip)
    assert answers(read(frame)) == [" 2", " 3"]
    names = pd.read_csv(CASES / "clean.csv").assign(answer="Alice", wrong_answer=".")
    assert answers(read(names)) == [" Alice", "."]


def test_numbers_that_are_likelier_as_ids_are_refused_with_both_readings(read):
    columns = {"answer": "good_id", "wrong_answer": "bad_id"}
    both = r"the text '673' or the id of ' she'.*\n.*answer_id=good_id wrong_answer_id=bad_id"
    with pytest.raises(MisrankError, match=both):
        read("ids_under_other_names.csv", **columns)
    assert answers(read("ids_under_other_names.csv", "as_typed", **columns)) == ["673", "339"]
    with pytest.raises(MisrankError, match="--columns label=KEY"):
        read("year_under_another_name.csv", "greater_than")


def test_the_likelihoods_are_those_of_the_whole_sequence():
    model = make_model()
    questions = [((1, 2, 3), [(4,), (5, 6), (5, 0)]), ((2,), [(8,)]), ((1, 2, 4), [(5, 1)])]
    full = misrank.Circuit.from_nodes(model.graph, model.graph.sources)
    for (prompt, endings), found in zip(
        questions, log_probabilities(model, questions), strict=True
    ):
        for ending in endings:
            tokens = torch.tensor([prompt + ending[:-1]])
            logits = misrank.Context.zero(model, tokens).run(full, range(-len(ending), 0))[0]
            expected = sum(row[i] for row, i in zip(logits.log_softmax(-1), ending, strict=True))
            assert found[ending] == pytest.approx(float(expected))


IDS = pd.read_csv(CASES / "prompts_as_ids.csv")
LISTS = IDS.assign(**{key: IDS[key].map(json.loads) for key in ("clean", "corrupted")})


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, torch.tensor, lambda ids: [50256, *ids], lambda ids: [ids]]
)
def test_prompts_as_ids_in_any_container(read, tmp_path, form):
    frame = LISTS.assign(
        **{key: [form(ids) for ids in LISTS[key]] for key in ("clean", "corrupted")}
    )
    frame.to_csv(tmp_path / "p.csv")
    LISTS.to_parquet(tmp_path / "p.parquet")
    LISTS.to_json(tmp_path / "p.jsonl", orient="records", lines=True)
    expected = prompts(read("prompts_as_ids_clean.csv"))
    for given in (frame, *tmp_path.iterdir()):
        assert prompts(read(given)) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ids: [*ids, 50256], "are padded"),
        (lambda ids: [*ids, 0, 0], "are padded"),
        (lambda ids: " ".join(map(str, ids)), "its prompt may be too"),
        (lambda ids: [*ids[1:], 60000], "60000 is beyond"),
        (
            lambda ids: str(ids).replace(",", " ...", 1),
            "must be text, a list of messages, or a whole list",
        ),
        (
            lambda ids: str(["a", *map(str, ids)]),
            "must be text, a list of messages, or a whole list",
        ),
    ],
)
def test_a_list_that_is_no_prompt_is_refused(read, change, message):
    with pytest.raises(MisrankError, match=message):
        read(LISTS.assign(clean=LISTS["clean"].map(change)).drop(columns="corrupted"))


def test_typed_columns_read_as_the_same_table_in_csv(read, tmp_path):
    texts = pd.read_csv(CASES / "clean.csv")["prompt"]
    flags = pd.DataFrame({"prompt": texts + " be", "answer": True, "wrong_answer": False})
    flags.to_parquet(tmp_path / "p.parquet")
    flags.to_csv(tmp_path / "p.csv")
    assert answers(read(tmp_path / "p.parquet")) == [" True", " False"]
    assert prompts(read(flags)) == prompts(read(tmp_path / "p.csv"))

    rows = [{"prompt": text, "sum": {"right": 23, "wrong": [5]}} for text in texts]
    rows.append({"prompt": "The sum is", "sum": {"right": None, "wrong": [None]}})
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "p.parquet")
    for given in (tmp_path / "p.parquet", pd.read_parquet(tmp_path / "p.parquet")):
        first = read(given, "as_typed", answer="sum.right", wrong_answer="sum.wrong").file.rows[0]
        assert (first.answer, first.wrong_answer) == (("23",), ("5",))


def test_rows_without_keys_are_read_only_where_their_meaning_is_plain(read, tmp_path):
    frame, path = pd.read_csv(CASES / "clean.csv"), tmp_path / "p.json"
    expected = prompts(read("clean.csv"))
    path.write_text(json.dumps([list(frame), *frame.to_numpy().tolist()]))
    assert prompts(read(path)) == expected
    path.write_text("\n".join(map(json.dumps, frame.to_numpy().tolist())))
    assert prompts(read(path, prompt="0", donor="1", answer="2", wrong_answer="3")) == expected
    for columns in (list(frame), ["prompt", "donor"]):
        path.write_text(json.dumps(frame[columns].to_numpy().tolist()))
        with pytest.raises(MisrankError, match=r"Its keys are 0, 1.*--columns prompt=KEY"):
            read(path)


def test_mibs_wrong_answer_is_the_counterfactuals_label_without_a_space(read, tmp_path):
    def question(name, labels, key):
        text = f"Is {name} here? {labels[0]}. yes {labels[1]}. no\nAnswer:"
        return {
            "prompt": text,
            "choices": {"label": list(labels), "text": ["yes", "no"]},
            "answerKey": key,
        }

    names = ["Ann", "Bob", "Tom", "Sam", "Joe", "Amy", "Ben", "Jim", "Tim", "Ian", "Leo", "Eva"]
    rows = [
        question(name, "AB", 1)
        | {"symbol_counterfactual": question(name, "XY", 1)}
        | {"noun_counterfactual": question("Kate", "AB", 1)}
        for name in names
    ]
    (path := tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    first = read(path, donor="symbol_counterfactual.prompt").encoding.prompts[0]
    assert first.right + first.wrong == tuple(map(read(path).tokenizer.token_to_id, "BY"))
    assert answers(read(path)) == [" B", " A"]
    with pytest.raises(MisrankError, match="counterfactual has the same answer"):
        read(path, donor="noun_counterfactual.prompt")


def test_an_answer_key_is_a_place_or_one_of_the_choices(read):
    frame = pd.read_csv(CASES / "clean.csv")[["prompt"]]
    letters, digits = (frame.assign(choices=[list(labels)] * 20) for labels in ("ABC", "123"))
    assert answers(read(letters.assign(answerKey="B"), "as_typed"))[0] == "B"
    assert answers(read(digits.assign(answerKey=1), "as_typed"))[0] == "2"
    with pytest.raises(MisrankError, match="could be a choice or a place"):
        read(digits.assign(answerKey="1"))
