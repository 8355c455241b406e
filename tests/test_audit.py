"""`misrank audit`, on the tiny study."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from misrank import cli
from misrank.storage.archive import unpack
from misrank.storage.hashes import sha256
from misrank.storage.provenance import Ledger, Recipe
from workspace import ROOT

TABLE = "tables/misranking.csv"
SHARD = "tasks/acronym/logits/edit/810-811.h5"


@pytest.fixture
def audit(capsys):
    def run(*arguments, status=0):
        found, output = cli.main(["audit", *map(str, arguments)]), capsys.readouterr()
        assert found == status, output
        return output

    return run


@pytest.fixture
def moved(study, tmp_path):
    return shutil.copytree(study.results, tmp_path / "elsewhere")


def test_the_tree_reaches_from_the_table_to_the_weights(moved, audit):
    tree = audit(moved / TABLE).out
    names = [TABLE, SHARD, "circuits/edit/810-811.json", "acronym/prompts.h5", "words/events.txt"]
    names += ["models/gpt2/weights.safetensors", "seeds: [810, 811]", "score_circuits, code "]
    assert [name for name in [*names, "torch 2.", "match their hashes"] if name not in tree] == []
    assert tree.count(f"{SHARD}  ") == 1


def test_the_json_has_every_file_with_its_hash(study, audit, monkeypatch):
    found = json.loads(audit(study.results / TABLE, "--json").out)
    files = {file["path"]: file for file in found["files"]}
    shards = {
        str(p.relative_to(study.results)) for p in study.results.glob("tasks/*/logits/**/*.h5")
    }
    assert found["ok"] and len(shards) == 13 and shards < files.keys()
    for name, file in files.items():
        assert file["sha256"] == hashlib.sha256((study.results / name).read_bytes()).hexdigest()
    monkeypatch.chdir(study.results)
    assert json.loads(audit("misranking", "--json").out) == found


@pytest.mark.parametrize("name", [TABLE, SHARD, "models/gpt2/weights.safetensors"])
def test_a_file_that_changed_or_is_missing_is_named(moved, audit, name):
    data = bytearray((moved / name).read_bytes())
    data[-2] ^= 1
    (moved / name).write_bytes(data)
    assert audit(moved / TABLE, status=1).err.splitlines()[:-1] == [f"{name} has changed."]
    (moved / name).unlink()
    assert audit(moved / TABLE, status=1).err.splitlines()[:-1] == [f"{name} is missing."]


def test_a_lost_record_and_a_file_made_again_are_named(moved, audit):
    (moved / SHARD).write_text("of other settings")
    ledger = Ledger(moved)
    ledger.write(SHARD, ledger.record(SHARD) | {"sha256": sha256(moved / SHARD)})
    (moved / "provenance/tasks/case_25/prompts.h5.json").write_text("{")
    faults = audit(moved / TABLE, "--cell", "task=acronym", status=1).err
    assert f"{SHARD} was made again after it was read" in faults
    assert "tasks/case_25/prompts.h5 has no readable provenance record" in faults


def test_a_users_file_is_checked_wherever_it_can_be_found(tmp_path, audit):
    home = tmp_path / "home"
    ledger, table = Ledger(home / "results"), home / "results/tables/a.csv"
    table.parent.mkdir(parents=True)
    for path in (table, home / "prompts.csv"):
        path.write_text("as it was")
    record = dict.fromkeys(["started", "device", "platform"], "some") | {"versions": {}}
    recipe = Recipe("some", {}, {}, "some", {}, {}, {"prompt_file": str(home / "prompts.csv")})
    ledger.write("tables/a.csv", record | ledger.describe(recipe) | {"sha256": sha256(table)})
    whole, alone = (
        shutil.copytree(home, tmp_path / "whole"),
        shutil.copytree(ledger.results, tmp_path / "alone"),
    )

    (whole / "prompts.csv").write_text("edited")
    assert (
        "whole/prompts.csv has changed"
        in audit(whole / "results/tables/a.csv", "--json", status=1).err
    )
    assert "All 2 files match" in audit(alone / "tables/a.csv", "--json").err
    (home / "prompts.csv").unlink()
    assert "home/prompts.csv is missing" in audit(table, "--json", status=1).err
    assert "Not checked: 1 file" in audit(alone / "tables/a.csv", "--json").err


@pytest.mark.parametrize("name", ["misranking", "misranking_by_band", "discovery_misranking"])
def test_the_pairs_behind_a_cell_add_up_to_it(study, audit, name):
    table = study.table(name)
    for _, row in table[table["misranked"] > 0].sample(4, random_state=0).iterrows():
        filters = [f"{key}={value}" for key, value in row[:"metric"].items()]
        output = audit(study.results / f"tables/{name}.csv", "--json", "--cell", *filters).out
        pairs = pd.DataFrame(json.loads(output)["pairs"])
        counts, wrong = pairs["outcome"].value_counts(), pairs[pairs["outcome"] == "misranked"]
        assert (len(pairs), len(wrong)) == (row["pairs"], row["misranked"])
        assert [counts.get(key, 0) for key in ("correct", "tie in both", "tie in Q")] == [
            row["correct"],
            row["both_ties"],
            row["q_ties"] - row["both_ties"],
        ]
        assert (pairs["gap_pp"] == 0).sum() == row["q_ties"]
        assert pairs["supported"].sum() == row["supported"]
        assert wrong["gap_pp"].mean() == pytest.approx(row["mean_deficit_pp"])
        assert (
            (wrong["q_better"] > wrong["q_worse"]) & (wrong["f_better"] < wrong["f_worse"])
        ).all()
    words = audit(study.results / f"tables/{name}.csv", "--cell", *filters).out.split()
    marks = [words.count(mark) for mark in ("True", "False")]  # of the misranked pairs alone
    assert marks == [row["supported"], row["misranked"] - row["supported"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tables/misrankings.csv"], "Did you mean 'misranking.csv'?"),
        (["settings.yaml"], "has no provenance record"),
        (["summary.txt", "--cell", "task=acronym"], "is no table"),
        ([TABLE, "--cell", "acronym"], "Expected COLUMN=VALUE"),
        ([TABLE, "--cell", "task=acronyms"], "Did you mean 'acronym'?"),
        (
            [TABLE, "--cell", "task=greater_than", "metric=kl"],
            "6 cells. Choose from: pair_type=R-C|C-C",
        ),
    ],
)
def test_bad_arguments_are_refused(study, audit, arguments, message):
    assert message in audit(study.results / arguments[0], *arguments[1:], status=1).err


def test_a_row_of_each_published_table_is_followed_to_rows_that_give_it(tmp_path, capsys):
    for name in ("large_ioi", "cpr_ld", "gpt2"):
        unpack(ROOT / f"docs/evidence/{name}.zip", tmp_path / name)

    def behind(table, **filters):
        filters = [f"{key}={value}" for key, value in filters.items()]
        assert cli.main(["audit", str(tmp_path / table), "--json", "--cell", *filters]) == 0
        report = json.loads(capsys.readouterr().out)
        return report["cell"], pd.DataFrame(report.get("rows"))

    row, pairs = behind("large_ioi/replication/ioi/eap/sample_size.csv", samples=1)
    assert (pairs["q_gap"] * pairs["f_gap"] < 0).mean() == pytest.approx(row["rate"])
    first = pairs.iloc[0][["better", "worse"]]
    row, prompts = behind("large_ioi/replication/ioi/eap/sample_size_pairs.csv", **first)
    means = prompts.groupby("split").mean()
    assert means.eval("kl_better - kl_worse")["validation"] == pytest.approx(row["f_gap"])
    assert means.eval("agreement_better - agreement_worse")["test"] == pytest.approx(row["q_gap"])
    row, points = behind("cpr_ld/tables/areas.csv", mib="CPR")
    assert np.trapezoid(points["faithfulness"], points["share"]) == pytest.approx(row["cpr"])
    which = {"intervention": "mean", "pair_type": "all", "condition": "restore", "level": "any"}
    row, cases = behind("gpt2/tables/restoration_summary.csv", **which)
    assert (len(cases), cases["flipped"].sum()) == (row["cases"], row["flipped"])
    which = {"task": "ioi", "method": "eap"}
    row, circuits = behind("gpt2/tables/regret.csv", **which, intervention="zero", metric="kl")
    assert len(circuits) == row["circuits"] and circuits["score"].is_monotonic_decreasing
    row, runs = behind("gpt2/tables/discovery.csv", **which)
    assert runs["q"].mean() == pytest.approx(row["mean_q"])
    which |= {"pair_type": "R-C", "intervention": "zero", "metric": "kl"}
    assert behind("gpt2/replication/counterfactual_q.csv", **which)[0]["pairs"] == 10
