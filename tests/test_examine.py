"""`examine` on a planted mechanism, against the dense executor, and through the real workflow."""

import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dense
import misrank
import planted
from browser import Browser, needs_chromium
from misrank import Circuit, MisrankError, cli
from misrank.analysis.checklist.estimates import upper_bound
from misrank.core.circuit import pruned
from misrank.core.levels import EDGE
from misrank.core.padding import pad
from misrank.engine.patching import Patching
from misrank.examination.random_paths import random_like
from misrank.examination.results import Elsewhere, Runs
from misrank.report.readable import has_a_heading, style_of
from misrank.storage.examinations import read_result, write_result
from misrank.storage.tables import read_table, write_table
from planted import BACKUP, DEAD, LATE, MAIN, SPARE
from project import WORDS, Project
from small import FAMILIES, edges_of, make_model
from test_find import MODEL, task
from workspace import ROOT


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return misrank.load_model(planted.write_planted(tmp_path_factory.mktemp("planted")))


def examine(model, edges, prompts=None, **options):
    prompts = planted.prompts(80) if prompts is None else prompts
    circuit = Circuit.from_edges(model.graph, edges) if isinstance(edges, list) else edges
    return misrank.examine(model, prompts, circuit, progress=False, **options)


def answers(seen):
    return dict(zip(seen.checklist["question"], seen.checklist["answer"], strict=True))


def words(seen):
    return " ".join(str(seen).split())


def test_spare_edges_are_found_and_the_trimming_is_confirmed(model):
    seen = examine(model, MAIN + SPARE + DEAD, planted.prompts(400))
    assert set(seen.trimmed.components) == set(MAIN)
    parts = seen.parts.set_index("component")
    assert set(parts.query("kind == 'edge' and spare").index) == set(SPARE + DEAD)
    assert set(parts.query("kind == 'node' and not spare").index) == {"a0.h0"}
    assert list(parts.loc[[*MAIN, "a0.h0", *SPARE], "q_effect"]) == [1, 1, 1, 0, 0, 0, 0]
    assert parts.loc[DEAD[0], "basis"] == "dead"
    assert "5 of its 7 edges can go together, and `.trimmed` has the other 2." in words(seen)
    assert answers(seen) == {"enough": "yes", "needed": "no", "minimal": "no", "complete": "no"}
    (row,) = seen.trimming.itertuples()
    assert row.confirmed and row.units == 250
    assert row.largest_q_loss == pytest.approx(1 - 0.05 ** (1 / 250), rel=0.1)


def test_few_prompts_confirm_nothing(model):
    seen = examine(model, MAIN + BACKUP + SPARE, planted.prompts(24))
    assert not seen.trimming["confirmed"][0] and "yes" not in list(answers(seen).values())[2:]
    assert answers(seen)["enough"] == answers(seen)["minimal"] == "unclear"


def test_of_two_that_back_each_other_up_only_one_goes(model):
    seen = examine(model, MAIN + BACKUP)
    assert set(seen.trimmed.components) in (set(MAIN), set(BACKUP))
    assert (seen.parts["q_effect"] == 0).all() and answers(seen)["needed"] == "yes"


@pytest.mark.parametrize("level", ["edge", "head", "node"])
def test_a_circuit_without_its_backup_is_incomplete_and_the_backup_is_named(model, level):
    seen = examine(
        model, Circuit.from_names(model.graph, level, MAIN if level == "edge" else ["0.0"])
    )
    row = seen.completeness.iloc[0]
    assert (row.nodes, row.circuit_q, row.model_q, row.gap, row.split) == ("a0.h0", 0, 1, 1, "test")
    assert answers(seen)["complete"] == "no" and answers(seen)["minimal"] == "yes"
    assert "Of what it lacks, a0.h1 helped most" in words(seen)
    assert "adding that closes the gap by 100.0" in words(seen)


def test_the_full_graph_is_complete_and_so_is_the_whole_mechanism(model):
    seen = examine(model, ~Circuit.from_edges(model.graph, []))
    assert answers(seen)["complete"] == "yes" and (seen.completeness["gap"] == 0).all()
    assert set(seen.parts["basis"]) == {"run", "estimate"} and len(seen.trimmed) == 2
    assert answers(examine(model, MAIN + BACKUP, planted.prompts(400)))["complete"] == "yes"


def test_a_gap_on_few_prompts_is_never_called_complete(model):
    """On these seeds, the validation prompts miss the one in twenty on which a backup acts."""
    for seed in (0, 3):
        seen = examine(model, MAIN + LATE, planted.prompts(400, 0.95, seed))
        assert answers(seen)["complete"] != "yes" and "knocking out a0.h0" in words(seen)


def test_nothing_passes_for_want_of_a_circuit_or_of_a_common_measure(model):
    circuits = {"a": SPARE[1:], "b": ["input->m1", "m1->logits"], "empty": []}
    circuits = {name: Circuit.from_edges(model.graph, edges) for name, edges in circuits.items()}
    with torch.inference_mode():
        seen = examine(model, circuits, planted.prompts(200))
    assert "yes" not in set(seen.checklist["answer"])
    assert (seen.parts["kl_effect_low"] < seen.parts["kl_effect_high"]).all()

    circuit, rows = Circuit.from_heads(MODEL.graph, ["0.0", "1.1"]), task(60)
    random = replace(MODEL, tokenizer_json=model.tokenizer_json)
    seen = examine(random, circuit, rows, also=[rows[["prompt", "donor"]]])
    assert seen.carry_over["q_change"][0] == pytest.approx(0) and "Q can't be compared" in words(
        seen
    )


def test_a_head_that_attends_to_the_first_token_is_said_to_unless_that_is_bos(model):
    rows = planted.prompts(40)
    rows[["prompt", "donor"]] = "w29 " + rows[["prompt", "donor"]]
    assert "100% of its attention there to the answer" in words(
        examine(model, MAIN, rows, bos="none")
    )


def test_odd_tokens_survive_the_files(tmp_path):
    tokens = ["\r", " ", "\n", "=", "NA", '"']
    write_table(tmp_path / "a.csv", [{"token": t, "spare": True, "weights": "x"} for t in tokens])
    assert read_table(tmp_path / "a.csv").query("spare")["token"].tolist() == tokens
    runs = Runs(["empty"], np.zeros((5, 1, 1)), np.zeros(1, int))
    write_result(tmp_path / "a.h5", Elsewhere(runs, ["a\0b"], "top"))
    assert read_result(tmp_path / "a.h5", Elsewhere).notes == ["a␀b"]


def test_a_failing_template_is_found_and_the_nodes_are_placed(model):
    prompts = planted.prompts(120, late_share=0.25)
    seen = examine(model, MAIN, prompts)
    rows = seen.templates.set_index("template")
    assert rows[["q", "fails"]].to_dict("index") == {
        "late": {"q": 0, "fails": True},
        "early": {"q": 1, "fails": False},
    }
    assert set(seen.worst_prompts["template"]) == {"late"}
    assert {token.strip() for token in seen.worst_prompts["circuit_token"]} == {planted.DEFAULT}
    assert not examine(model, MAIN + LATE, prompts).templates["fails"].any()

    early = seen.positions.query("template == 'early'")
    assert list(early["effect"]) == pytest.approx([0] * 6 + [12], abs=1e-3)
    assert list(early["holds"].fillna("")) == ["start", "answer", *[""] * 5]
    looks = seen.attention.query("template == 'early' and attention > 0.99")
    assert looks[["node", "from_position", "position"]].to_numpy().tolist() == [["a0.h0", 6, 1]]


def test_other_prompts_and_other_circuits(model):
    circuits = {"a": MAIN + SPARE, "b": MAIN + LATE, "c": MAIN + BACKUP}
    also = {"same": planted.prompts(250, seed=1), "late": planted.prompts(40, 1, seed=2)}
    circuits = {name: Circuit.from_edges(model.graph, edges) for name, edges in circuits.items()}
    seen = examine(model, circuits, planted.prompts(250), also=also)
    of_a = dict(seen.checklist.query("name == 'a'")[["question", "answer"]].to_numpy())
    assert (of_a["carries over to same"], of_a["carries over to late"]) == ("yes", "no")
    assert list(seen.carry_over.query("file == 'late'")["q_change"]) == [-1, 0, -1]
    assert list(seen.core["size"]) == [2] * 3 and of_a["stable"] == "yes"
    row = seen.stability.iloc[0]
    # `a` has three of the 21 edges from `input`, and `b` two. Both have one of a0.h0's 12.
    assert (row.shared, row.overlap) == (2, pytest.approx(2 / 6))
    assert row.chance_overlap == pytest.approx((3 * 2 / 21 + 1 / 12) / 6)


def test_each_parts_effect_is_the_dense_executors(tmp_path):
    graph, rows = MODEL.graph, task(40).assign(split=["validation", "test"] * 20)
    circuit = pruned(Circuit(graph, EDGE, np.random.default_rng(0).random(46) < 0.6))
    seen = examine(Project(tmp_path).create().folder / "best", circuit, rows)
    rows = rows.query("split == 'validation'")
    tokens, donors = (
        torch.tensor([[20, *map(WORDS.index, text.split())] for text in rows[column]])
        for column in ("prompt", "donor")
    )
    intact = dense.forward(MODEL, tokens)[0][:, -1].log_softmax(-1)

    def kl(edges):
        logits = dense.run(MODEL, tokens, edges, "resample", donors)[:, -1]
        return float((intact.exp() * (intact - logits.log_softmax(-1))).sum(-1).mean())

    for part in seen.parts.itertuples():
        rest = [e for e in edges_of(circuit) if part.component not in (e, e.partition("->")[0])]
        expected = (kl(rest) - kl(edges_of(circuit))) / kl([])
        assert part.kl_effect == pytest.approx(expected, abs=1e-4), part.component
    assert kl(edges_of(seen.trimmed)) - kl(edges_of(circuit)) <= 0.02 * kl([])
    assert len(seen.trimmed) < len(circuit) and seen.trimmed.seen


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "interpbench"])
def test_a_patched_run_is_the_dense_executors(family):
    model, rng = make_model(family), np.random.default_rng(0)
    prompts, donors = (
        [[1, *rng.integers(3, size=length).tolist()] for length in lengths]
        for lengths in ([3, 3, 4, 5], [3, 5, 2, 5])
    )
    patching = Patching(model, *(torch.from_numpy(pad(x)) for x in (prompts, donors)), [-1])
    graph, weights = model.graph, torch.from_numpy(rng.normal(size=9))
    estimates = patching.estimates(lambda logits: (logits @ weights).sum())

    def patched(nodes, position, share=1):
        for prompt, donor in zip(prompts, donors, strict=True):
            tokens = torch.tensor([prompt])
            other = dense.replacements(model, tokens, torch.tensor([donor]))
            shares = share * torch.tensor([position in (None, at) for at in range(len(prompt))])
            edges = {
                edge: 1 - shares.double()[:, None] if edge.partition("->")[0] in nodes else True
                for edge in graph.edge_names(graph.is_edge)
            }
            yield dense.forward(model, tokens, edges, other)[0][0, -1]

    for position in (None, 1, 3):
        nodes = [graph.nodes[i] for i in rng.choice(len(graph.nodes), 3, replace=False)]
        expected = torch.stack(list(patched([node.name for node in nodes], position)))
        assert torch.allclose(patching.logits(nodes, position)[:, 0], expected, atol=1e-9)
    for node in graph.nodes[1:4]:
        ends = [sum(patched([node.name], 3, torch.tensor(s).double())) for s in (1e-5, -1e-5)]
        slope = float((ends[0] - ends[1]) @ weights / 2e-5)
        assert float(estimates[node.source - 1, 3]) == pytest.approx(slope, abs=1e-5)


def test_positions_attention_and_direct_effects_are_those_of_transformer_lens(tiny_gpt2):
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(str(tiny_gpt2), device="cpu")
    names = ["Mary", "John", "Paul", "Anna", "Tom", "Kate", "Mark", "Sam"]
    rows = pd.DataFrame(
        [
            f"Then {a} and {b} left, so {b} saw",
            f"Then {b} and {a} left, so {a} saw",
            f" {a}",
            f" {b}",
        ]
        for a, b in zip(names, names[1:] + names[:1], strict=True)
    ).set_axis(["prompt", "donor", "answer", "wrong_answer"], axis=1)
    model = misrank.load_model(tiny_gpt2)
    circuit = Circuit.from_names(model.graph, "node", ["a1.h2", "m3", "a9.h9"])
    seen = examine(model, circuit, rows.assign(template="one"), run_all=True)
    tokens, donors = (bridge.to_tokens(list(rows[column])) for column in ("prompt", "donor"))
    right, wrong = tokens[:, 2], tokens[:, 4]
    (_, own), (_, other) = bridge.run_with_cache(tokens), bridge.run_with_cache(donors)

    def ld(hooks):
        logits = bridge.run_with_hooks(tokens, fwd_hooks=hooks)[:, -1].detach()
        return float((logits[range(8), right] - logits[range(8), wrong]).mean())

    assert set(seen.positions["basis"]) == {"run"} and seen.positions["effect"].abs().max() > 0.05
    for row in seen.positions.query("position in (2, 7, 9) or strongest").itertuples():
        layer, _, head = row.node[1:].partition(".h")
        name = f"blocks.{layer}.attn.hook_z" if head else f"blocks.{layer}.hook_mlp_out"
        at = (slice(None), row.position, *([int(head)] if head else []))

        def patch(value, hook, at=at, name=name):
            value = value.clone()
            value[at] = other[name][at]
            return value

        assert row.effect == pytest.approx(ld([]) - ld([(name, patch)]), abs=1e-3)
    assert set(seen.attention["node"]) == {"a1.h2", "a9.h9"}
    for row in seen.attention.itertuples():
        layer, _, head = row.node[1:].partition(".h")
        pattern = own[f"blocks.{layer}.attn.hook_pattern"][:, int(head), row.from_position]
        assert row.attention == pytest.approx(float(pattern[:, row.position].mean()), abs=1e-3)

    def answer_logit(change):
        hooks = [("blocks.11.hook_resid_post", lambda value, hook: value + change)]
        logits = bridge.run_with_hooks(tokens, fwd_hooks=hooks)[:, -1].detach()
        return float((logits[range(8), right] - logits.mean(-1)).mean())

    change = other["blocks.3.hook_mlp_out"] - own["blocks.3.hook_mlp_out"]
    direct = seen.parts.set_index("component").loc["m3", "logit_effect"]
    assert direct == pytest.approx(answer_logit(0) - answer_logit(change), abs=1e-3)


def test_random_circuits_have_the_size_and_no_dead_edge():
    graph, rng = make_model().graph, np.random.default_rng(0)
    for size in (1, 2, 7, 40, EDGE.n_components(graph) - 1):
        circuit = Circuit(graph, EDGE, np.arange(EDGE.n_components(graph)) < size)
        randoms = [random_like(circuit, rng) for _ in range(3)]
        assert all(len(each) == size and pruned(each) == each for each in randoms)
        assert size < 7 or len(set(randoms)) > 1


# Each gives 400 units' losses. Those of the first four have a mean just beyond the margin of 0.02.
TRIMMINGS = {
    "answers that flip": (lambda rng: 1.0 * (rng.random(400) < 0.021), False),
    "flips both ways": (lambda rng: rng.choice([1, -1, 0], 400, p=[0.071, 0.05, 0.879]), False),
    "a skewed KL": (lambda rng: 0.021 * rng.lognormal(-2, 2, 400), False),
    "rare disasters": (lambda rng: 2.1 * (rng.random(400) < 0.01), False),
    "no change": (lambda rng: np.zeros(400), True),
    "a few flips both ways": (
        lambda rng: rng.choice([1, -1, 0], 400, p=[0.005, 0.005, 0.99]),
        True,
    ),
    "noise in the KL": (lambda rng: rng.normal(0, 0.1, 400).round(2), True),
}


def confirmed_share(world, runs):
    rng, (losses, _) = np.random.default_rng(0), TRIMMINGS[world]
    return np.mean([upper_bound(losses(rng).round(2), 0.95) <= 0.02 for _ in range(runs)])


@pytest.mark.parametrize("world", TRIMMINGS)
def test_a_harmful_trimming_is_seldom_confirmed_and_a_harmless_one_mostly(world):
    share = confirmed_share(world, runs=200)
    assert share >= 0.8 if TRIMMINGS[world][1] else share <= 0.05


def test_bad_arguments_are_refused(model):
    with pytest.raises(MisrankError, match="Say how many of them to take"):
        examine(model, pd.Series(1.0, MAIN))
    with pytest.raises(MisrankError, match="gives only"):
        examine(model, MAIN, planted.prompts(3))
    with pytest.raises(MisrankError, match="Expected a path or a DataFrame"):
        examine(model, MAIN, also=[3])


# The workflow

COMMAND = "examine --model planted --prompts task.csv --circuits a.txt b.txt --also late.csv"
COMMAND = [*COMMAND.split(), "--out", "seen"]


@pytest.fixture(scope="module")
def examined(tmp_path_factory):
    project = Project(folder := tmp_path_factory.mktemp("examine"))
    planted.write_planted(folder / "planted")
    prompts = planted.prompts(80, late_share=0.25).replace({"template": {"late": "=<b>late"}})
    prompts.to_csv(folder / "task.csv", index=False)
    planted.prompts(20, 1, seed=1).to_csv(folder / "late.csv", index=False)
    (folder / "a.txt").write_text("\n".join(MAIN + SPARE))
    (folder / "b.txt").write_text("a0.h1\nm0\n")
    project.output = project.misrank(*COMMAND)
    return project


def test_the_command_and_the_library_agree(examined, monkeypatch):
    # The command keeps so small a model on the CPU, and rounding orders its tied prompts.
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with chdir(examined.folder):
        seen = examine("planted", ("a.txt", "b.txt"), "task.csv", also=["late.csv"])
        for name, table in vars(seen).items():
            if isinstance(table, pd.DataFrame):
                pd.testing.assert_frame_equal(
                    table, read_table(f"seen/tables/{name}.csv"), obj=name
                )
        model = misrank.load_model("planted")
        assert Circuit.load(model, "seen/trimmed.txt") == seen.trimmed
        second = Circuit.load(model, next(Path("seen/circuits/examine").glob("b*_trimmed.txt")))
        assert (second.level, second.components) == ("node", ("a0.h1",))
    assert "4 of its 6 edges can go together" in examined.output
    assert "'=<b>late" in (examined.folder / "seen/tables/templates.csv").read_text()


def test_it_is_audited_archived_and_reruns_only_what_changed(examined, tmp_path, capsys):
    project = examined.copy(tmp_path / "copy")
    assert project.audit("seen/tables/parts.csv") == project.audit("seen/trimmed.txt") == 0
    archive = str(tmp_path / "seen.zip")
    assert cli.main(["archive", str(project.folder / "seen"), archive]) == 0
    assert cli.main(["recompute", archive]) == 0
    assert "and the report again" in capsys.readouterr().out

    def pending(old, new):
        inside = Project(shutil.copytree(project.folder, tmp_path / new[:4]) / "seen")
        config = inside.folder / "config.yaml"
        config.write_text(config.read_text().replace(old, new))
        return {rule for rule in inside.pending() if not rule.startswith(("write", "plot", "draw"))}

    assert pending("margin: 0.02", "margin: 0.05") == {
        "trim_circuit",
        "confirm_knock_outs",
        "summarise",
    }
    assert pending("q_level: 0.9", "q_level: 0.5") == {"summarise"}


@needs_chromium
def test_a_click_on_a_node_shows_what_it_does(examined, tmp_path):
    browser = Browser(tmp_path)
    try:
        browser.open(examined.folder / "seen/report.html")
        shown = "[...document.querySelectorAll('.node-panel')].filter(p => p.offsetParent)"

        def panel():
            (text,) = browser.run(f"return {shown}.map(panel => panel.innerText)")
            return " ".join(text.split())

        parts = pd.read_csv(examined.folder / "seen/tables/parts.csv")
        lost = parts["q_effect"][parts["component"] == "a0.h0"].iloc[0]
        assert lost > 0.5
        assert panel().startswith(f"a0.h0 Without it, the circuit loses {100 * lost:.1f}")
        assert "Where it attends" in panel() and "input->a0.h0<v>" in panel()
        browser.run("document.querySelector('.node-map [data-node=m0]').click()")
        assert panel().startswith("m0 Without it, the circuit loses 0.0")
        assert "Trimming took it out" in panel() and "Where it attends" not in panel()
        browser.run("document.querySelectorAll('.tabs button')[1].click()")
        assert panel().startswith("a0.h1 ") and browser.console == []
    finally:
        browser.close()


def test_the_manual_has_every_column_and_the_page_every_heading(examined):
    manual = (ROOT / "docs/outputs.md").read_text()
    for path in (examined.folder / "seen/tables").iterdir():
        for column in filter(has_a_heading, read_table(path).columns):
            assert f"`{column}`" in manual and style_of(path.stem, column).place < np.inf, column
