"""Users' prompt files: what is read from them, and what is refused."""

import gzip
import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from fuzzing import mutations
from misrank import MisrankError
from misrank.core.padding import PAD, lengths
from misrank.inputs import prompt_file
from misrank.inputs.dealing import Dealing, deal, discovery_sample
from misrank.inputs.encoding import Encoded
from misrank.inputs.prompts import Reading, read_file
from misrank.tasks.registry import SHAPES

NAMES = ["Ann", "Bob", "Tom", "Sam", "Joe", "Amy", "Ben", "Jim", "Tim", "Ian"]
NAMES += ["Leo", "Eva", "Kate", "Paul", "Mark", "Luke", "Ruth", "Carl", "Neil", "Fred"]
ROWS = [
    (f"At the café, {a} gave {b} a key. It was from", f" {a}", f" {b}")
    for a, b in zip(NAMES, NAMES[1:] + NAMES[:1], strict=True)
]
HEADER = ("prompt", "answer", "wrong_answer")


def table(rows=ROWS, header=HEADER, delimiter=","):
    def cell(value):
        return f'"{value}"' if delimiter in value else value

    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [header, *rows])


@pytest.fixture(scope="module")
def tokenizer(gpt2_tokenizer):
    return Tokenizer.from_file(str(gpt2_tokenizer))


@pytest.fixture
def freeze(tmp_path, tokenizer):
    def read(
        contents,
        name="p.csv",
        seen=None,
        shape=SHAPES["gpt2"],
        tokenizer=tokenizer,
        spaced=("word",),
        **settings,
    ):
        files = {"prompt_file": tmp_path / name}
        files["prompt_file"].write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )
        if seen:
            files["seen_file"] = tmp_path / "seen.csv"
            files["seen_file"].write_text(seen)
        defaults = {"answers": "auto", "seed": 0, "discovery_share": 0, "donor_draws": 3}
        reading = Reading(**defaults | settings)
        paths = files["prompt_file"], files.get("seen_file")
        return read_file(*paths, reading, tokenizer, shape, spaced).frozen

    return read


@pytest.fixture
def as_text(tokenizer):
    def decode(ids):
        return tokenizer.decode([i for i in ids if i != PAD])

    def rows(frozen, *splits):
        """Each prompt's text, P and N."""
        return {
            decode(tokens): (decode(options[0][positive[0]]), decode(options[0][~positive[0]]))
            for split in (frozen.splits[name] for name in splits or frozen.splits)
            for tokens, options, positive in zip(
                split.tokens, split.options, split.positive, strict=True
            )
        }

    return rows


def arrays(frozen):
    return {
        name: [array.tolist() for array in vars(split).values()]
        for name, split in frozen.splits.items()
    }


def notes(frozen):
    return " ".join(frozen.notes)


def test_a_clean_file_is_dealt_40_40_20(freeze, as_text):
    frozen = freeze(table())
    assert as_text(frozen) == {prompt: (right, wrong) for prompt, right, wrong in ROWS}
    assert {name: len(split) for name, split in frozen.splits.items()} == {
        "bank": 4,
        "validation": 8,
        "test": 8,
    }
    assert (frozen.splits["test"].tokens == 50256).sum(1).tolist() == [1] * 8
    assert arrays(freeze(table(), seed=1)) != arrays(frozen)


def records(*keys):
    return [dict(zip(keys, row, strict=True)) for row in ROWS]


SAME = {
    "byte-order mark": table().encode("utf-8-sig"),
    "CRLF": table().replace("\n", "\r\n"),
    "UTF-16 with tabs": table(delimiter="\t").encode("utf-16"),
    "Windows-1252": table().encode("cp1252"),
    "a title that names another encoding": "charset=cp1252\n" + table(),
    "decomposed accents": table().replace("é", "e\u0301"),
    "semicolons": table(delimiter=";"),
    "headers in another case": table(header=("Prompt", " ANSWER", "Wrong Answer")),
    "blank rows": table().replace("\n", "\n\n,,\n"),
    "a title": "My prompts, version 2\nprompt\n\n" + table(),
    "spaces after the separators": "answer; prompt; wrong_answer\n"
    + "".join(f"{a}; {p}; {b}\n" for p, a, b in ROWS),
    "a Markdown fence": f"```csv\n{table()}```\n",
    "an index column": table([(str(i), *row) for i, row in enumerate(ROWS)], ("", *HEADER)),
    "another order": table(ROWS[::-1]),
    "no leading space": table([(p, a.strip(), b.strip()) for p, a, b in ROWS]),
    "a trailing space": table([(p + " ", a.strip(), b.strip()) for p, a, b in ROWS]),
    "its own BOS": table([("<|endoftext|>" + p, a, b) for p, a, b in ROWS]),
    "lists in cells": table([(p, f"['{a}']", f"['{b}']") for p, a, b in ROWS]),
    "JSON": json.dumps(records(*HEADER), indent=1),
    "JSON Lines": "\n".join(map(json.dumps, records(*HEADER))),
    "auto-circuit": json.dumps(
        {
            "seq_labels": [],
            "prompts": [{"clean": p, "answers": [a], "wrong_answers": [b]} for p, a, b in ROWS],
        }
    ),
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_result_as_the_clean_file(freeze, variant):
    assert arrays(freeze(SAME[variant])) == arrays(freeze(table()))


def test_a_guessed_space_shows_both_readings_and_can_be_declined(freeze, as_text):
    assert "' Ann' likelier than 'Ann' (rows 2, 3, 4 and 17 more)" in notes(
        freeze(SAME["no leading space"])
    )
    assert as_text(freeze(SAME["no leading space"], answers="as_typed"))[ROWS[0][0]] == (
        "Ann",
        "Bob",
    )
    years = [(f"{name} lived from 1732 to 17", "46", "12") for name in NAMES]
    assert set(as_text(freeze(table(years), spaced=())).values()) == {("46", "12")}


def test_invisible_characters_are_pointed_out(freeze):
    assert "no-break spaces" not in notes(freeze(table()))
    assert "control characters are in rows 2, 3" in notes(
        freeze(table().replace(" gave", "\xa0gave"))
    )


def test_a_space_that_the_tokenizer_keeps_apart_goes_to_the_prompt(freeze, tokenizer):
    contents = json.loads(tokenizer.to_str())
    digits = {"type": "Digits", "individual_digits": True}
    contents["pre_tokenizer"] = {
        "type": "Sequence",
        "pretokenizers": [digits, contents["pre_tokenizer"]],
    }
    rows = [(f"Then {name} counted to", "7", "3") for name in NAMES]
    split = freeze(table(rows), tokenizer=Tokenizer.from_str(json.dumps(contents))).splits["test"]
    assert [tokenizer.decode([i]) for i in (split.tokens[0, -1], *split.options[0, 0])] == [
        " ",
        "7",
        "3",
    ]


@pytest.mark.parametrize("name", ["p.csv", "p.json"])
def test_answers_stay_text(freeze, as_text, name):
    rows = [
        (f"Then {who} wrote (", *pair)
        for who, pair in zip(NAMES, [("007", "NA"), ("None", "1")] * 10, strict=True)
    ]
    as_json = json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]).replace('"1"', "1")
    found = as_text(freeze(table(rows) if name == "p.csv" else as_json, name, spaced=()))
    assert set(found.values()) == {("007", "NA"), ("None", "1")}


def test_mixed_lengths_and_strata_keep_to_their_own(freeze):
    longer = [(f"So, {prompt}", a, b, "xy"[i % 2]) for i, (prompt, a, b) in enumerate(ROWS)]
    rows = [
        *((*row, "x") for row in ROWS),
        *longer,
        ("Alone at last, it was from", " Ann", " Bob", "x"),
    ]
    frozen = freeze(table(rows, (*HEADER, "stratum")))
    assert "Row 42 was left out" in notes(frozen)
    for split in (frozen.splits[name] for name in ("validation", "test")):
        own = lengths(split.tokens)
        assert np.bincount(split.stratum).tolist() == [8, 4, 4] and (np.diff(own) >= 0).all()
        assert (split.stratum[split.donors] == split.stratum).all() and (
            own[split.donors] == own
        ).all()
        assert (split.donors != np.arange(16)).all()
        assert set(own) == set(lengths(frozen.splits["bank"].tokens))


def test_a_donor_column_gives_one_draw(freeze, tokenizer):
    rows = [(*row, row[0].replace("key", "pen")) for row in ROWS]
    split = freeze(table(rows, (*HEADER, "corrupted"))).splits["test"]
    (donors,) = split.sequences[split.donors]
    texts = [tokenizer.decode_batch(ids.tolist()) for ids in (split.tokens, donors)]
    assert [prompt.replace("key", "pen") for prompt in texts[0]] == texts[1]


def test_a_repeated_prompt_counts_once_and_is_in_one_split(freeze):
    assert arrays(frozen := freeze(table(ROWS + ROWS[:2]))) == arrays(freeze(table()))
    assert "2 rows repeat an earlier prompt (rows 22, 23)" in notes(frozen)
    marked = [
        (*row, ["validation", "test", "bank"][i % 3]) for i, row in enumerate(ROWS + ROWS[:1])
    ]
    splits = freeze(table(marked, (*HEADER, "split"))).splits
    assert {name: len(split) for name, split in splits.items()} == {
        "bank": 7,
        "validation": 6,
        "test": 7,
    }


def test_a_split_column_without_a_bank_gets_one(freeze):
    frozen = freeze(
        table(
            [(*row, ["Validation", "test"][i % 2]) for i, row in enumerate(ROWS)],
            (*HEADER, "split"),
        )
    )
    assert [len(split) for split in frozen.splits.values()] == [4, 8, 8] and "a fifth" in notes(
        frozen
    )


def test_seen_prompts_and_a_discovery_share_stay_out_of_validation_and_test(freeze, as_text):
    frozen = freeze(table(), seen=table(ROWS[:5]))
    assert set(as_text(frozen, "discovery")) == {
        row[0] for row in ROWS[:5]
    } and "chosen on 5 of" in notes(frozen)
    assert not set(as_text(frozen, "validation", "test")) & {row[0] for row in ROWS[:5]}
    pool = freeze(table(), discovery_share=0.5).splits["discovery"]
    first, second = (discovery_sample(pool, seed, 6) for seed in (810, 811))
    assert (len(pool), len(first)) == (10, 6) and first.tokens.tolist() != second.tokens.tolist()
    assert {tuple(row) for row in first.sequences} <= {tuple(row) for row in pool.tokens}


def test_a_label_is_never_guessed(freeze, as_text):
    contents = table([(f"So {n} lived from 1797 to 17", "97") for n in NAMES], ("clean", "label"))
    frozen = freeze(contents)
    assert "`label` column is not used" in notes(frozen) and not frozen.splits["test"].options.size
    frozen = freeze(contents, answers="greater_than")
    assert frozen.semantic_agreement and {right for right, _ in as_text(frozen).values()} == {
        "9899"
    }


def test_prompts_alone_will_do_down_to_a_dozen(freeze, as_text):
    frozen = freeze("prompt\n" + "\n".join(row[0] for row in ROWS[:12]))
    assert set(as_text(frozen)) == {row[0] for row in ROWS[:12]}
    assert "whole vocabulary" in notes(frozen)
    sizes = [len(frozen.splits[name]) for name in ("validation", "test")]
    assert list(sizes) == [5, 5]


def test_token_ids_are_shown_and_refused_if_they_are_foreign(freeze, tokenizer):
    def with_ids(convert):
        rows = [
            (p, *(str(convert(tokenizer.encode(x).ids[0])) for x in (a, b))) for p, a, b in ROWS
        ]
        return table(rows, ("prompt", "correct_idx", "incorrect_idx"))

    frozen = freeze(with_ids(int))
    assert arrays(frozen) == arrays(freeze(table())) and "5506 is ' Ann', 5811 is ' Bob'" in notes(
        frozen
    )
    with pytest.raises(
        MisrankError, match=r"row 2: the ids look like another tokenizer's: here 5513 is"
    ):
        freeze(with_ids(lambda token: token + 7))
    with pytest.raises(MisrankError, match=r"row \d+: the id \d+ is beyond.*16518 is"):
        freeze(with_ids(lambda token: token * 3))


def changed(row):
    return table([*ROWS[:2], row, *ROWS[2:]])


DONORS = [(*row, row[0].replace("key", "pen")) for row in ROWS]
WITH_DONORS = (*HEADER, "donor")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (table([*DONORS, ("One two", " a", " b", "")], WITH_DONORS), "row 22: it has no donor"),
        (
            table([*DONORS, ("Hi", " a", " b", "Hi")], WITH_DONORS),
            "row 22: its donor is the prompt",
        ),
        (changed(("Hi", " a", "")), "row 4: it lacks a right or a wrong answer"),
        (changed(("", " a", " b")), "row 4: there is no `prompt`"),
        (changed(("Hi", " New York", " New")), "row 4: .* both be scored by the token ' New'"),
        (
            changed(("Hi", " a", " b")) + "Hi, b, a\n",
            r"2 rows were left out for one reason \(rows 4, 23\). .* row 4: it repeats row 23 with",
        ),
        (table() + "a, b,c,d\n", "row 22: it has 4 cells, and the header 3"),
        (json.dumps([*records(*HEADER), {"prompt": ["a"]}]), "row 21: `prompt` must be text"),
    ],
)
def test_an_unusable_row_is_left_out_and_changes_nothing_else(freeze, contents, message):
    frozen, has_donors = freeze(contents), contents.startswith(",".join(WITH_DONORS))
    assert re.search(re.sub(r"^row (\d+):", r"Row \1 was left out:", message), notes(frozen))
    assert arrays(frozen) == arrays(freeze(table(DONORS, WITH_DONORS) if has_donors else table()))


def test_over_a_fifth_are_refused_all_at_once(freeze):
    bad = [(f"Hi {n}", " a", " a") for n in range(3)] + [(f"Ho {n}", "", " a") for n in range(3)]
    assert notes(freeze(table(ROWS + bad[:5]))).count("rows were left out") == 2
    with pytest.raises(MisrankError, match=r"6 of 26 .*rows 22, 23, 24.*\n.*rows 25, 26, 27"):
        freeze(table(ROWS + bad))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (changed(("so " * 1100, " a", " b")), r"row 4: it has 1,101 tokens.*at most 1,024"),
        (table([(*row, row[0]) for row in ROWS], WITH_DONORS), "its donor is the prompt itself"),
        (table() + '"open,c,d\n', "row 22: .*Check its quotes"),
        (
            table(header=("promt", "answer", "x")),
            "no `prompt`. Its keys are promt, answer, x.*--columns prompt=KEY",
        ),
        ('[{"case": {"stem": "a"}}]', "Its keys are case.stem"),
        (table(header=("prompt", "clean", "x")), "two columns give the prompt"),
        (
            table([(*row, "tset") for row in ROWS], (*HEADER, "split")),
            "row 2: .*Did you mean 'test'",
        ),
        (table(ROWS[:3]), "gives only 2 validation and 0 test prompts"),
        (table([]), "holds no prompt"),
        ('{"a": [{"prompt": "x"}], "b": [{"prompt": "y"}]}', "has rows under a and b"),
        ('{"prompt": "a"}\n{"prompt": "b"', "row 2: it is not valid JSON"),
        (b"PK\x03\x04", "is not a whole .xlsx or Parquet file"),
        (b"PAR1", "is not a whole .xlsx or Parquet file"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not a text file"),
    ],
)
def test_a_fault_is_named_with_its_row(freeze, contents, message):
    with pytest.raises(MisrankError, match=r"p\.csv.*" + message) as caught:
        freeze(contents)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 450


def test_the_limits_are_enforced(freeze, monkeypatch):
    monkeypatch.setattr(prompt_file, "MAX_ROWS", 19)
    with pytest.raises(MisrankError, match="more prompts than the limit of 19"):
        freeze(table())
    monkeypatch.setattr("misrank.inputs.records.MAX_BYTES", 10**6)
    with pytest.raises(MisrankError, match=r"has 2\.1 MB, and the limit is 1 MB"):
        freeze(b"x" * 2**21)
    with pytest.raises(MisrankError, match="unpacks to over 1 MB"):
        freeze(gzip.compress(b"x" * 2**21), "p.csv.gz")


@pytest.mark.parametrize("variant", ["CRLF", "lists in cells", "JSON Lines", "auto-circuit"])
def test_damaged_files_give_clear_errors_only(freeze, variant):
    outcomes = set()
    for contents in mutations(SAME[variant].encode(), 150):
        try:
            outcomes.add(type(freeze(contents, shape=replace(SHAPES["gpt2"], n_ctx=40))))
        except MisrankError as error:
            assert "p.csv" in str(error)
            outcomes.add(MisrankError)
    assert len(outcomes) == 2


@pytest.mark.parametrize("lengths_and_strata", [(1, 1), (4, 1), (6, 10), (30, 3)])
def test_one_more_row_moves_only_a_few_prompts(lengths_and_strata):
    rng = np.random.default_rng(0)
    prompts = [
        Encoded(row, (row,) * (1 + length), (), (0,), (1,), "", str(stratum))
        for row, (length, stratum) in enumerate(
            rng.integers(lengths_and_strata, size=(260, 2)).tolist()
        )
    ]

    def places(count):
        splits = deal(prompts[:count], Dealing(Path("p.csv"), 0, 0.1, 3)).splits
        return {row: name for name, split in splits.items() for row in split.tokens[:, 0].tolist()}

    for old, new in pairwise(map(places, range(200, 261))):
        assert sum(new.get(row, place) != place for row, place in old.items()) <= 5


def test_a_file_of_only_tiny_groups_fills_both_splits():
    prompts = [Encoded(row, (row,) * (1 + row // 4), (), (0,), (1,), "", "") for row in range(12)]
    for seed in range(20):
        splits = deal(prompts, Dealing(Path("p.csv"), seed, 0, 3)).splits
        assert sorted(map(len, splits.values())) == [3, 3, 6]
