"""The verdict on circuits and its words, in made-up worlds whose gaps and noise are known."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from misrank import Circuit
from misrank.analysis.bootstrap import Resampling
from misrank.analysis.comparison import Comparison, Judging, equal_size
from misrank.analysis.verdict import CompareVerdict
from misrank.core.graph import Graph
from misrank.core.inventory import Entry, anchors
from misrank.core.levels import HEAD
from misrank.core.padding import pad
from misrank.core.tolerance import Tolerance
from misrank.report.answer import as_flag
from misrank.report.compare_answer import compare_answer
from misrank.report.text import summary, whole_text
from misrank.scoring.scores import Controls, Sample, Scores, with_every_measure
from misrank.storage.tables import read_table, write_table
from misrank.storage.verdicts import read_verdicts, write_verdicts
from misrank.tasks.splits import Dealer
from misrank.tasks.templates import connected_groups
from worlds import Numbers, false_claims

GRAPH = Graph(1, 40)
NOISE = np.repeat([1.0, -1.0] * 12 + [0], 4)  # the same within each ring
SPLITS = ("validation", "test")
PROMPTS = Dealer(Numbers(), "x", 0, "rings", 3).freeze({"validation": 100, "test": 100, "bank": 50})
PROMPTS = replace(PROMPTS, templates={split: ["one"] * 100 for split in SPLITS})
JUDGING = Judging(Resampling(Tolerance(1e-6, 1e-6), 2000, 0.95), 0, 0.02, True, 0, False)
SKILL = "picking the same listed answer as GPT-2"


def rows(*values):
    return np.array(np.broadcast_arrays(*values, NOISE)[:-1], float)


def world(q, f_gaps=(0, 0, 0), *, top=None, kl=None, methods=None, big=False, **more):
    """Circuits `a`, `b` and so on agree as `q` says. `a` leads in the score kl by `f_gaps`."""
    count, heads = len(q), [head.name for head in GRAPH.heads]
    entries = [
        Entry(method, Circuit.from_heads(GRAPH, heads[i : i + 1 + (big and i == 2)]), chr(97 + i))
        for i, method in enumerate(methods or ["user"] * count)
    ]
    entries += anchors(GRAPH, HEAD)
    values = {split: np.zeros((3, 2, count + 2, 100)) for split in SPLITS}
    values["test"][0, 1] = values["validation"][0, 1] = rows(*q, more.pop("empty", 0), 1)
    values["validation"][:, 0, 0] = rows(*f_gaps)
    measures = {
        "top_token": rows(*(top or q), 0, 1),
        "kl": -rows(*(kl or [0.5] * count), more.pop("empty_kl", 1), 0),
        "right": rows(*[0] * count, 0, more.pop("right", 0.95)),
        "top_right": rows(*[0] * count, 0, 0.07),
    }
    identities, mistakes = [entry.circuit.identity for entry in entries], np.arange(100) < 4
    by_split = dict.fromkeys(SPLITS, measures)
    scores = Scores(identities, ["kl", "agreement"], values, {"test": 0.96}, mistakes, by_split)
    controls = dict.fromkeys(identities, Controls(0.25 + 0 * NOISE, np.zeros(200), NOISE + 1))
    prompts, extra = more.pop("prompts", PROMPTS), more.pop("extra", {})
    return Comparison(entries, scores, prompts, {}, extra, controls, JUDGING._replace(**more))


def said(comparison):
    """The opening, and the whole text. Every opening must be short and have no abbreviation."""
    answer = compare_answer(comparison.verdicts[0], "t", "GPT-2", as_flag)
    opening = " ".join(answer.opening)
    assert len(opening.split()) <= 75 and not re.search(r"\b(Q|KL|kl|ld|pd|F)\b", opening)
    assert summary([answer]).count("\n") < 28
    assert " ".join(summary([answer]).split()).startswith(opening)
    return opening, " ".join(whole_text(answer).split())


def table(comparison, name):
    return pd.DataFrame(comparison.tables[name])


def test_a_clear_winner_and_which_scores_agree():
    comparison = world([0.97, 0.47], [1 + NOISE, -1 + NOISE, -0.1 + NOISE])
    opening, text = said(comparison)
    (decision,), q = table(comparison, "decisions").itertuples(), table(comparison, "ranking")["q"]
    assert decision.gap == pytest.approx(q[0] - q[1])
    assert opening == (
        f"a is better than b at {SKILL}: 97.0% of 200 prompts, against 47.0%. The gap is 50.0 "
        f"percentage points ({100 * decision.gap_low:.1f} to {100 * decision.gap_high:.1f}, at 95% "
        "confidence). GPT-2 itself picks a right answer on 95.0%, and its top token is right on "
        "7.0%. To rank circuits here, use Kullback–Leibler divergence under resample ablation. "
        "Avoid Kullback–Leibler divergence under mean ablation."
    )
    kl = table(comparison, "verdicts").query("metric == 'kl'")
    assert list(kl["verdict"]) == ["agrees", "misleads", "unclear"]
    assert list(kl["prompts_needed"].isna()) == [True, True, False]
    assert "(kl) agrees MISLEADS unclear agreement baseline" in text
    assert "(kl) a 1 -1 -0.1" in text and "Q on the model's 4 mistakes" in text
    assert "`--seen FILE`" in text and "--seen" not in said(world([1, 0], seen=True))[1]


def test_the_score_that_is_q_itself_is_never_advised():
    assert "No faithfulness score is shown to be reliable" in said(world([0.97, 0.47]))[0]


@pytest.mark.parametrize(
    ("q", "start"),
    [
        ([0.97, 0.47], "a picks the same listed answer as GPT-2 more often than b: on 97.0%"),
        ([0.5, 0.5], f"Neither a nor b is known to be better at {SKILL}"),
        ([0.97, 0.47, 0.1], f"a is the best of 3 circuits at {SKILL}"),
        ([0.97], "a picks the same listed answer as GPT-2 on 97.0% of 200 prompts, against 0.0%"),
    ],
)
def test_the_first_sentence_says_when_a_circuit_is_further_than_none(q, start):
    comparison = world(q, [1, 1, 1], kl=[20 + NOISE, 0.25, 0.25][: len(q)])
    opening, _ = said(comparison)
    first = opening.split(". ")[0]
    assert first.startswith(start) and first.endswith(
        "but the whole output of a is 20.0 times as far from the model's as with no circuit at all"
    )
    assert "To rank" not in opening and table(comparison, "ranking")["kl_recovered"][0] == -19
    assert "times as far" not in said(world(q, kl=[1.1 + NOISE, 0.25, 0.25][: len(q)]))[1]


@pytest.mark.parametrize("q", [[0.97, 0.47], [0.5, 0.5]])
def test_the_first_sentence_says_when_the_top_token_goes_the_other_way(q):
    comparison = world(q, top=[0.08, 0.9])
    assert list(table(comparison, "decisions")["top_outcome"]) == ["second"]
    assert said(comparison)[0].split(". ")[0].endswith("but b has the model's top token more often")


def test_kl_recovered_has_no_scale_if_the_donors_change_nothing():
    comparison = world([1, 1], kl=[1e-5, 0.01], empty_kl=0.0009)
    assert table(comparison, "ranking")["kl_recovered"].isna().all()
    assert "KL recovered is empty" in said(comparison)[1]


def test_no_interval_has_zero_width():
    comparison = world([1, 0], kl=[0, 1])
    for name in ("ranking", "decisions", "verdicts"):
        frame = table(comparison, name).dropna(axis=1)
        lows = [column for column in frame if column.endswith("_low")]
        assert lows and all((frame[low] < frame[low[:-3] + "high"]).all() for low in lows)


def test_a_gap_in_f_must_hold_for_whole_rings():
    """Taken singly, 100 prompts would put it three standard errors from 0."""
    cell = table(world([1, 0], [NOISE + 0.3, 1, 1]), "verdicts").iloc[0]
    assert cell["f_gap_low"] < 0 < cell["f_gap"] and cell["verdict"] == "unclear"


@pytest.mark.parametrize(
    ("q", "margin", "decision", "start"),
    [
        ([0.5, 0.55], 0.02, "undecided", f"Neither b nor a is known to be better at {SKILL}: 55."),
        ([0.51, 0.5], 0.15, "same", f"a and b are equally good at {SKILL}: 51.0% of 200 prompts"),
    ],
)
def test_faithfulness_is_not_judged_without_a_better_circuit(q, margin, decision, start):
    comparison = world(q, [1, -1, 1], margin=margin)
    (opening, text), verdicts = said(comparison), table(comparison, "verdicts")
    assert set(verdicts["verdict"]) == {"unclear"} and set(verdicts["decision"]) == {decision}
    assert opening.startswith(start) and "ablation" not in opening and "Does each" not in text
    row = table(comparison, "decisions").iloc[0]
    if decision == "undecided":  # a fifth of new rows would go to the bank
        assert row["rows_needed"] == pytest.approx((row["prompts_needed"] - 200) / 0.8, rel=0.1)
        assert f"About {row['rows_needed']:,} more rows" in opening


@pytest.mark.parametrize(
    ("q", "start"),
    [
        (
            [0.9, 0.5, 0.49],
            f"a is the best of 3 circuits at {SKILL}: 90.0% of 200 prompts, against",
        ),
        ([0.2, 0.89, 0.9], f"None of the 3 circuits is known to be the best at {SKILL}: c has 90."),
        ([0.5, 0.5, 0.5], "All 3 circuits are equally good"),
        ([1 - i / 12 for i in range(12)], "None of the 12 circuits"),
    ],
)
def test_the_best_of_several_must_beat_each_other(q, start):
    assert said(world(q, margin=0.2 if len(set(q)) == 1 else 0.02))[0].startswith(start)


def test_sizes_the_models_failure_and_little_room_are_told():
    opening, text = said(world([1, 0.5, 0.2], big=True, right=0.5))
    assert "Their sizes differ" in opening and "right on only 50.0% of prompts" in text
    assert "keeps every MLP" in text and "little room" not in text
    assert "Even the empty circuit has a Q of 90.0%" in said(world([1, 1], empty=0.9))[1]


def scored(*q):
    measures = with_every_measure({"agreement": rows(*q, 0, 1), "kl": -rows(*q, 1, 0)})
    return Sample(PROMPTS.splits["test"], measures)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ((0.9, 0.1), "With the file's donors, a is better than b by 80.0"),
        ((0.1, 0.9), "With other donors, b is better."),
        ((1, 1), "With the file's donors, a against b is undecided"),
    ],
)
def test_the_other_donors_are_named_and_may_disagree(other, words):
    opening, text = said(world([1, 0.5], extra={"counterfactual": {"test": scored(*other)}}))
    assert words in text and ("other donors" in opening) == (other[0] < other[1])


def test_a_decision_stands_and_its_gap_is_that_of_the_qs_on_all_blocks():
    blocks = {"rings": {"10": scored(0.5, 0.5), "2": scored(0, 1)}}
    comparison = world([0.51, 0.5], [1, 1, 1], extra=blocks, from_file=False)
    decision, ranking = table(comparison, "decisions").iloc[0], table(comparison, "ranking")
    assert (decision["outcome"], decision["prompts"]) == ("second", 400)
    assert list(ranking["q"]) == pytest.approx([0.625, 0.38]) and decision["gap"] == -0.245
    assert decision["gap_low"] < decision["gap"] < decision["gap_high"] < 0
    verdict = table(comparison, "verdicts").iloc[0]
    assert (verdict["better_name"], verdict["verdict"]) == ("b", "misleads")


def test_a_template_that_goes_the_other_way_is_named():
    is_odd = np.arange(100) >= 72
    labels = np.where(is_odd, "=odd", "usual").tolist()
    prompts = replace(PROMPTS, templates=dict.fromkeys(SPLITS, labels))
    opening, text = said(world([~is_odd, is_odd], prompts=prompts))
    assert "On one of the prompts' templates, b is better." in opening
    assert "On the template '=odd', b is better than a." in text and "of 2 templates" in text
    assert "On the template" not in said(world([~is_odd, 0], prompts=prompts))[1]


def test_repeated_donors_are_counted():
    def with_five_donors(split):
        sequences = np.concatenate([split.tokens, np.arange(5)[:, None]])
        return replace(split, sequences=sequences, donors=100 + np.arange(100)[None] % 5)

    splits = PROMPTS.splits | {name: with_five_donors(PROMPTS.splits[name]) for name in SPLITS}
    prompts = replace(PROMPTS, splits=splits, donors="counterfactual")
    assert "and for their 5 distinct donors." in said(world([1, 0], prompts=prompts))[1]


def test_templates_are_connected_groups_of_one_length_beyond_a_shared_start():
    tails = ["aaaa", "aabb", "ccbb", "adddd", "deef", "xeyz"]
    tokens = pad([list(map(ord, "the same start " + tail)) for tail in tails])
    assert connected_groups(tokens).tolist() == [0, 0, 0, 3, 1, 2]


def test_the_new_claims_are_seldom_false():
    rates = pd.DataFrame(false_claims(seed, templates=5) for seed in range(120)).mean()
    assert rates.max() <= 0.05, rates
    assert all(false_claims(0, templates=2, effect=0.3).values())


def test_methods_are_decided_by_the_mean_of_their_circuits():
    comparison = world([0.2, 0.98, 0.46], methods=["eap", "eap_ig", "eap"])
    (row,) = table(comparison, "decisions").itertuples()
    assert (row.first, row.second, row.outcome, row.gap) == ("eap", "eap_ig", "second", -0.65)
    assert said(comparison)[0].startswith(
        f"EAP-IG is better than EAP at {SKILL}: 98.0% of 200 prompts, against 33.0%."
    )


def test_a_stored_verdict_gets_the_same_words(tmp_path):
    (verdict,) = world([0.9, 0.88, 0.1], [1, -1, 0], kl=[3, 0, 0]).verdicts
    write_verdicts(tmp_path / "v.json", {"t": verdict}, CompareVerdict)
    again = read_verdicts([tmp_path / "v.json"], CompareVerdict)["t"]
    texts = {whole_text(compare_answer(each, "t", "m", as_flag)) for each in (verdict, again)}
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ([(9, 0), (7, 20)], (9, True)),
        ([(9, 20), (7, 20)], (7, True)),
        ([(9, 0), (8, 0), (7, 20)], (9, False)),
        ([(9, 0), (8, 0), (9, 20)], None),
        ([(9, 0), (7, 8)], None),
        ([(9, 0), (7, 0)], None),
    ],
)
def test_advice_about_sizes_can_be_followed(files, advice):
    """Each file has a size, and a number of edges with scores."""
    names = GRAPH.edge_names(GRAPH.is_edge)
    entries = [
        Entry("user", Circuit.from_edges(GRAPH, names[:size]), scored_edges=scored)
        for size, scored in files
    ]
    assert equal_size(entries) == advice


def test_names_stay_text_in_tables(tmp_path):
    names = ["=1+1", "'=x", "@a", "-b", "007", "NA", 'say "hi", <b>']
    write_table(tmp_path / "t.csv", [{"task": name, "weights": "published"} for name in names])
    assert list(read_table(tmp_path / "t.csv")["task"]) == names
    assert not any(
        line.startswith(tuple("=+-@")) for line in (tmp_path / "t.csv").read_text().split("\n")
    )
