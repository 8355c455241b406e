"""The test behind decisions: against its formula, and in worlds where its claims are false."""

import math

import numpy as np
import pandas as pd
import pytest

import misrank
from misrank import Circuit, MisrankError
from misrank.analysis.decisions import contests, look, undecided_pairs
from misrank.core.graph import Graph
from misrank.core.inventory import Entry
from misrank.core.padding import pad
from misrank.scoring.extra_samples import ExtraPrompts, score_extra_samples
from misrank.scoring.scores import Sample, Scores
from misrank.tasks.frozen import Split, joint_units, ring_donors
from misrank.tasks.splits import Dealer
from worlds import CRITERIA, Numbers, World


def evidence(differences, m):
    weights = [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 32]
    return sum(
        weight * math.prod(1 + 0.95 / 2**j * (d - m) / (1 + m) for d in differences)
        for j, weight in enumerate(weights)
    )


def test_outcomes_and_intervals_follow_the_formula():
    seen = set()
    for seed in range(25):
        rng = np.random.default_rng(seed)
        draws = rng.binomial(12, rng.choice([0.5, 0.5, 0.7], 3), (rng.choice([20, 200]), 3))
        scores = pd.DataFrame(draws / 12, columns=["z", "a", "m"])
        found, goal = misrank.decide(scores, confidence=0.9, margin=0.1), 3 * 2 / 0.1
        assert list(found["first"] + found["second"]) == ["za", "zm", "am"]
        for row in found.itertuples():
            d = scores[row.first] - scores[row.second]
            tests = {
                "first": evidence(d, 0),
                "second": evidence(-d, 0),
                "same": min(evidence(d, -0.1), evidence(-d, -0.1)),
            }
            assert row.outcome == next((k for k, w in tests.items() if w >= goal), "undecided")
            ends = evidence(d, row.gap_low), evidence(-d, -row.gap_high)
            assert ends == pytest.approx((goal, goal), rel=1e-5)
            assert (row.gap, row.units) == pytest.approx((d.mean(), len(d)))
            assert np.isnan(row.rows_needed) == (row.outcome != "undecided")
            seen.add(row.outcome)
    assert len(seen) == 4


def test_equal_scores_are_the_same_only_once_there_are_enough():
    # log(40 / w) / log(1 + 0.95 * 0.02 / 0.98) is 229 for the boldest stake alone.
    def outcome(rows):
        return misrank.decide(pd.DataFrame({"a": [1] * rows, "b": True})).iloc[0]

    assert (outcome(220)["outcome"], outcome(230)["outcome"]) == ("undecided", "same")
    assert 220 <= 20 + outcome(20)["rows_needed"] <= 260
    # With one unit, 1 - 0.6336 m / (1 + m) = 40, where 0.6336 is the mean stake.
    assert list(outcome(1)[["gap_low", "gap_high"]]) == pytest.approx([-0.984, 0.984], abs=1e-4)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ({"a": [0, 1.5], "b": 0}, {}, r"'a' has 1.5 in row 1, which is outside \[0, 1\]"),
        ({"a": 0, "b": [0, -math.inf]}, {}, "'b' has -inf in row 1"),
        ({"a": 0, "b": [0, None]}, {}, "'b' has a NaN in row 1"),
        ({"a": 0, "b": ["1", "0"]}, {}, "not numbers"),
        ({"a": [0, 1]}, {}, "two columns"),
        ({"a": [], "b": []}, {}, "at least one row"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), {}, "Two columns have the name 'a'"),
        ({"a": [0], "b": 1}, {"margin": 5}, "0.05 for 5 points"),
        ({"a": [0], "b": 1}, {"confidence": 95}, "`confidence` has 95"),
    ],
)
def test_bad_scores_are_refused(scores, options, message):
    with pytest.raises(MisrankError, match=message):
        misrank.decide(pd.DataFrame(scores), **options)


@pytest.mark.parametrize(("circuits", "runs"), [(2, 100), (20, 40)])
def test_equal_circuits_are_seldom_told_apart_though_the_donor_decides(circuits, runs):
    worlds = [World([0.5] * circuits, "donor", seed) for seed in range(runs)]
    drawn = [(world, world.drawn(40)) for world in worlds]
    assert np.mean([world.claims_a_winner(parts) for world, parts in drawn]) <= 0.05
    # It is the rings that keep it so.
    assert np.mean([world.claims_a_winner(parts, "counterfactual") for world, parts in drawn]) > 0.2


def test_a_growing_file_seldom_tells_equal_circuits_apart():
    worlds = [World([0.5, 0.5], "donor", seed) for seed in range(40)]
    claims = [any(w.claims_a_winner(w.file(n)) for n in range(60, 601, 60)) for w in worlds]
    assert np.mean(claims) <= 0.05


def test_the_advised_rows_mostly_decide_and_a_third_of_them_mostly_do_not():
    worlds = [World([0.9, 0.8], "both", seed) for seed in range(40)]
    more = [world.row(world.file(120))["rows_needed"] for world in worlds]
    few, advised = (
        np.mean(
            [
                w.decision(w.file(120 + n // part)).outcome == "first"
                for w, n in zip(worlds, more, strict=True)
            ]
        )
        for part in (3, 1)
    )
    assert few < 0.6 and advised >= 0.7


def test_rows_that_swap_prompt_and_donor_are_one_unit_in_any_split():
    def split(rows):
        prompts, donors = zip(*rows, strict=True)
        places = np.arange(len(rows))
        return Split(pad([*prompts, *donors]), places[None] + len(rows), 0 * places, None, None)

    a, b, c, d, e = (1, 2), (3, 4), (5, 6), (7, 8, 9), (1, 3)
    validation, test = split([(a, b), (c, e), (b, a)]), split([(d, a), (e, c)])
    assert validation.units("counterfactual").tolist() == [0, 1, 0]
    assert joint_units([validation, test], "counterfactual").tolist() == [0, 1, 0, 2, 1]
    assert split([(a, b), (b, a), (a, b), (a, c)]).units("counterfactual").tolist() == [0, 0, 0, 1]
    parts = (
        Sample(validation, {"agreement": np.array([[1.0, 0, 1]])}),
        Sample(test, {"agreement": np.array([[0.0, 1]])}),
    )
    units, prompts = look(parts, "counterfactual")
    assert (units.tolist(), prompts) == ([[1, 0.5, 0]], 5)


def test_rings_are_closed_and_a_remainder_joins_the_last():
    strata = np.repeat([0, 1, 2], [11, 3, 4])
    split = Split(np.zeros((18, 1)), ring_donors(strata, 3), strata, None, None)
    unit = split.units("rings")
    assert np.bincount(unit).tolist() == [4, 7, 3, 4] and (unit[split.donors] == unit).all()
    assert split.donors[:, 9].tolist() == [10, 4, 5] and split.donors[:, 11].tolist() == [
        12,
        13,
        12,
    ]
    frozen = Dealer(Numbers(), "x", 0, "same_split", 3).freeze({"test": 100})
    assert set(frozen.splits["test"].units(frozen.donors)) == {0}


def test_only_edges_can_show_that_two_circuits_run_the_same_computation():
    graph, path = Graph(2, 2), ["input->m0", "m0->logits"]
    edges = {
        "path": path,
        "with a dead end": [*path, "input->m1"],
        "with what no prompt reaches": [*path, "a1.h0->logits"],
        "with more": [*path, "input->logits"],
    }
    entries = [Entry("user", Circuit.from_edges(graph, e), name=n) for n, e in edges.items()]
    (contest,) = contests(entries, [entry.circuit.identity for entry in entries])
    assert [own == contest.computation["path"] for own in contest.computation.values()] == [
        True,
        True,
        True,
        False,
    ]


def test_later_blocks_run_every_circuit_and_stop_at_the_limit():
    world, heads = World([0.9, 0.9, 0.3], "both", 0), ["a0.h0", "a0.h1", "a0.h2"]
    circuits = [Circuit.from_heads(Graph(1, 3), [head]) for head in heads]
    entries = [Entry("user", circuit, name=circuit.identity) for circuit in circuits]
    dealer, ran = Dealer(Numbers(), "x", 0, "rings", 3), []
    prompts = dealer.freeze({"validation": 100, "test": 100})
    values = {
        name: world.scored(split).measures["agreement"][None, None]
        for name, split in prompts.splits.items()
    }
    scores = Scores([circuit.identity for circuit in circuits], ["agreement"], values, {})

    class Scorer:
        def measures(self, chosen, split):
            ran.append(len(chosen))
            places = [circuits.index(circuit) for circuit in chosen]
            return {name: values[places] for name, values in world.scored(split).measures.items()}

    def further(most, margin):
        rivals, standard = contests(entries, scores.circuits), CRITERIA._replace(margin=margin)
        return score_extra_samples(
            Scorer(),
            ExtraPrompts(prompts, 3, dealer),
            entries,
            scores,
            needed=rivals[0].circuits,
            max_prompts=most,
            is_open=lambda samples, _: undecided_pairs(rivals, samples, standard) > 0,
        )

    short = further(330, 0.02)
    assert list(short["rings"]) == ["1", "2", "3"] and ran == [3] * 8
    longer = further(2000, 0.05)
    assert 3 < len(longer["rings"]) < 45  # they are found to be the same
    blocks = [part.split.tokens[:, 0].tolist() for part in longer["rings"].values()]
    assert blocks[:3] == [
        short["counterfactual"][name].split.tokens[:, 0].tolist() for name in "123"
    ]
    assert len({prompt for block in blocks for prompt in block}) == 40 * len(blocks)
