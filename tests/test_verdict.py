"""The verdict, on gaps whose size and noise are known."""

import numpy as np
import pandas as pd
import pytest

from misrank import Circuit
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.verdict import Comparison
from misrank.core.graph import Graph
from misrank.core.inventory import Entry
from misrank.core.tolerance import Tolerance
from misrank.report.verdict import verdict_text
from misrank.scoring.scores import Scores
from misrank.storage.tables import read_table, write_table

GRAPH = Graph(1, 4)
NOISE = np.tile([1.0, -1.0], 50)
FACTS = {"confidence": 0.95, "empty": 0, "full": 1, "semantic": False, "intact_accuracy": 1}
FACTS |= {"validation": 100, "test": 100}


def compare(q_gap, kl_gaps):
    """Circuit `a` leads `b` by these, prompt by prompt. `big` is of another size."""
    heads = {"a": ["a0.h0"], "b": ["a0.h1"], "big": ["a0.h0", "a0.h1"]}
    entries = [
        Entry("user", Circuit.from_heads(GRAPH, h), {"name": name}) for name, h in heads.items()
    ]
    values = {split: np.zeros((3, 2, 3, 100)) for split in ("validation", "test")}
    values["test"][0, 1, 0] = q_gap
    values["validation"][:, 0, 0] = np.broadcast_arrays(*kl_gaps, NOISE)[:3]
    scores = Scores([entry.circuit.identity for entry in entries], ["kl", "agreement"], values, {})
    comparison = Comparison(
        entries, scores, Resampling(Tolerance(1e-6, 1e-6), 2000, 0.95), np.random.default_rng(0)
    )
    return pd.DataFrame(comparison.ranking()), pd.DataFrame(comparison.verdicts())


def test_agrees_misranks_and_cannot_tell():
    ranking, verdicts = compare(0.5 + NOISE / 2, [1 + NOISE, -1 + NOISE, -0.1 + NOISE])
    assert list(ranking["name"]) == ["a", "b", "big"]
    assert list(ranking.iloc[0][["q_low", "q", "q_high"]]) == pytest.approx(
        [0.4, 0.5, 0.6], abs=0.015
    )
    kl = verdicts[verdicts["metric"] == "kl"]
    assert list(kl["verdict"]) == ["agrees", "misranks", "undecided"]
    # (1.96 + 0.84)² · 1.01 / 0.1² = 793 validation prompts, and as many again for the test.
    assert list(kl["prompts_needed"]) == ["", "", 1600]
    text = " ".join(verdict_text(ranking, verdicts, FACTS, [], seen=False).split())
    assert "a is better than b, by 50.0 points" in text and "Faithfulness leans to b" in text
    assert "kl agrees MISRANKS * can't tell (1,600) agreement can't tell (tie)" in text
    assert "different sizes are scored but not paired" in text and "`--size 1`" in text
    assert "assumes that the prompts are new" in text
    assert "assumes" not in verdict_text(ranking, verdicts, FACTS, [], seen=True)


@pytest.mark.parametrize(("gap", "words"), [(0.05, "which could be noise"), (0, "tie in Q")])
def test_nothing_is_decided_while_q_is_not(gap, words):
    ranking, verdicts = compare(gap + NOISE, [1, -1, 1])
    assert set(verdicts["verdict"]) == {"undecided"}
    assert words in " ".join(verdict_text(ranking, verdicts, FACTS, [], seen=True).split())


def test_names_stay_text_in_tables(tmp_path):
    names = ["=1+1", "'=x", "@a", "-b", "007", "NA", 'say "hi", <b>']
    write_table(tmp_path / "t.csv", [{"task": name, "weights": "published"} for name in names])
    assert list(read_table(tmp_path / "t.csv")["task"]) == names
    assert not any(
        line.startswith(tuple("=+-@")) for line in (tmp_path / "t.csv").read_text().split("\n")
    )
