"""The fast engine against the dense one, on random small models, masks and restorations."""

import numpy as np
import pytest
import torch

import dense
from misrank import Circuit, Context, MisrankError
from misrank.core.interventions import INTERVENTIONS
from misrank.engine import activations, execute
from misrank.engine.linear import Linear, full_precision
from misrank.engine.plan import plan
from misrank.engine.readout import Reader
from misrank.engine.rows import spans
from misrank.engine.transformer import Mlp, forward, network_of
from misrank.engine.wiring import Setting
from small import (
    DEVICES,
    FAMILIES,
    SMALL,
    edges_of,
    make_circuit,
    make_context,
    make_model,
    make_tokens,
)


@pytest.fixture(params=["as planned", "by products"])
def sums(request, monkeypatch):
    """On a CPU most of a small model's sums go by edge. A GPU's are all products."""
    if request.param == "by products":
        monkeypatch.setattr(execute, "is_sparse", lambda term: False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("intervention", INTERVENTIONS)
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_the_dense_executor(family, intervention, device, sums):
    for seed in range(9):
        rng = np.random.default_rng([seed, len(family), len(intervention)])
        model, length = make_model(family, seed), int(rng.integers(1, 7))
        tokens, other = make_tokens(rng, length=length), make_tokens(rng, length=length)
        positions = rng.integers(-length, length, size=rng.choice([1, 1, 2, 9])).tolist()
        share = rng.choice([0, 0.2, 0.7, 0.95])
        restore = [name for name in model.graph.receivers if rng.random() < share]
        circuits = [make_circuit(rng, model.graph) for _ in range(4)]
        size = [None, 1, 2][seed % 3]
        placed = model.to(torch.float64, device)
        context = make_context(placed, intervention, tokens, other, batch_size=size)
        results = context.run_many(circuits, positions, restore)
        for circuit, logits in zip(circuits, results, strict=True):
            expected = dense.run(model, tokens, edges_of(circuit), intervention, other, restore)
            torch.testing.assert_close(logits.cpu(), expected[:, positions], atol=1e-10, rtol=0)


@pytest.mark.parametrize("onednn", ["0", "1"])
@pytest.mark.parametrize("family", FAMILIES)
def test_float32_matches_with_either_product(family, onednn, monkeypatch):
    monkeypatch.setenv("MISRANK_ONEDNN", onednn)
    rng = np.random.default_rng(1)
    tokens, donors = make_tokens(rng), make_tokens(rng)
    context = Context.resample(make_model(family, dtype=torch.float32), tokens, donors)
    for circuit in [make_circuit(rng, FAMILIES[family].graph) for _ in range(5)]:
        expected = dense.run(make_model(family), tokens, edges_of(circuit), "resample", donors)
        logits = context.run(circuit, [-1])
        torch.testing.assert_close(logits, expected[:, -1:].float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [2**14, 50257])
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_vocabulary_taken_in_blocks_gives_the_whole_product(width, is_tied):
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, dtype=torch.float64, generator=generator)
        for shape in ((3, 5), (5, width), (width,))
    )
    weight = weight.T.contiguous().T if is_tied else weight
    torch.testing.assert_close(Linear(weight, bias)(x), x @ weight + bias)
    torch.testing.assert_close(Linear(weight)(x), x @ weight)


@pytest.mark.parametrize("intervention", INTERVENTIONS)
def test_a_circuit_gets_the_same_bits_in_any_company(intervention, sums):
    rng = np.random.default_rng(2)
    model = make_model(dtype=torch.float32)
    context = make_context(model, intervention, make_tokens(rng), make_tokens(rng))
    circuits = [make_circuit(rng, model.graph) for _ in range(30)]
    # Neighbours begin with the same steps. There are more than run at once.
    for own in [own for own in circuits if own.level == "edge"] * 4:
        flipped = np.arange(len(own.kept)) == rng.integers(len(own.kept))
        circuits.append(Circuit(own.graph, "edge", own.kept ^ flipped))
    for circuit, logits in zip(circuits, context.run_many(iter(circuits)), strict=True):
        assert torch.equal(logits, context.run(circuit))


@pytest.mark.parametrize("intervention", INTERVENTIONS)
def test_the_limits_of_restoration(intervention):
    rng = np.random.default_rng(3)
    model, tokens = make_model(), make_tokens(rng)
    context = make_context(model, intervention, tokens, make_tokens(rng))
    circuit = Circuit.from_nodes(model.graph, ["a0.h0", "a0.h1", "m1", "a2.h1"])
    assert torch.equal(context.run(circuit, restore=["m0"]), context.run(circuit))  # all kept
    assert not torch.equal(context.run(circuit, restore=["m1"]), context.run(circuit))
    everything = context.run(circuit, restore=model.graph.receivers)
    torch.testing.assert_close(everything, dense.forward(model, tokens)[0][:, -1:])


@pytest.mark.parametrize("family", ["gpt2", "interpbench", "gemma3"])
def test_restoring_another_prompts_signals_matches_the_dense_executor(family):
    model = make_model(family)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        tokens, donors, lenders = (make_tokens(rng) for _ in range(3))
        circuit, share = make_circuit(rng, model.graph), rng.choice([0.3, 0.9, 1])
        restore = [name for name in model.graph.receivers if rng.random() < share]
        context = Context(
            model, tokens, *(activations.computed(model, x) for x in (donors, lenders))
        )
        expected = dense.run(model, tokens, edges_of(circuit), "resample", donors, restore, lenders)
        torch.testing.assert_close(context.run(circuit, restore=restore), expected[:, -1:])


def test_a_large_run_is_recomputed_and_not_kept(monkeypatch):
    monkeypatch.setattr(activations, "KEEP_BYTES", 0)
    rng = np.random.default_rng(4)
    model, tokens, donors = make_model(), make_tokens(rng), make_tokens(rng)
    edges = ["input->m0", "m0->a1.h0<v>", "a1.h0->logits"]
    context = Context.resample(model, tokens, donors, batch_size=2)
    logits = context.run(Circuit.from_edges(model.graph, edges), restore=["m0"])
    expected = dense.run(model, tokens, edges, "resample", donors, ["m0"])
    torch.testing.assert_close(logits, expected[:, -1:])


def test_the_plan_skips_what_cannot_matter():
    graph = SMALL.graph
    edges = [
        *["input->m0", "m0->a1.h0<k>", "a1.h0->m2", "m2->logits"],
        "input->m1",  # leads nowhere
        "a2.h1->logits",  # `input` never reaches it
    ]

    def planned(resample):
        setting = Setting(graph, resample, all_scored=False)
        own = plan(setting, setting.wire(Circuit.from_edges(graph, edges).mask))
        steps = [
            (graph.stages[s.stage], s) for s in own.constants + own.steps if s.stage is not None
        ]
        mlps = [(stage.layer, step.narrow) for stage, step in steps if stage.is_mlp]
        return mlps, sum(len(step.nodes) for stage, step in steps if not stage.is_mlp)

    assert planned(resample=True) == ([(0, False), (2, True)], 1)
    assert planned(resample=False) == ([(0, False), (2, True)], 2)


def test_what_no_prompt_reaches_is_computed_once_under_mean_and_zero(monkeypatch):
    model, rows = make_model(), []
    mlp = Mlp.__call__
    monkeypatch.setattr(Mlp, "__call__", lambda self, x: rows.append(len(x)) or mlp(self, x))
    circuit = Circuit.from_edges(model.graph, ["m0->m1", "input->m1", "m1->logits"])
    Context.zero(model, [[1, 2], [3, 4], [5, 6]]).run(circuit)
    assert rows == [1, 3]


def test_folding_value_biases_changes_only_zero_replacement():
    rng = np.random.default_rng(5)
    model, tokens, other = make_model(), make_tokens(rng), make_tokens(rng)
    circuit = Circuit.from_heads(model.graph, ["a1.h0"])
    for intervention in INTERVENTIONS:
        plain, folded = (
            make_context(m, intervention, tokens, other).run(circuit)
            for m in (model, model.with_folded_value_biases())
        )
        assert torch.allclose(plain, folded) == (intervention != "zero")


@pytest.mark.parametrize("family", ["gpt2", "llama", "gemma2", "gemma3"])
def test_the_layer_functions_have_the_right_gradients(family):
    network = network_of(make_model(family))
    rows, _ = spans([torch.arange(3)[None]], range(3), True, torch.device("cpu"))

    def layer(x):
        return network.logits(forward(network, x, rows).stream[-1])

    x = torch.randn(3, 12, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(layer, x.requires_grad_())


@pytest.mark.parametrize("intervention", INTERVENTIONS)
@pytest.mark.parametrize("family", ["gpt2", "pythia"])
def test_no_tensor_is_made_on_the_wrong_device(family, intervention):
    rng = np.random.default_rng(6)
    model = make_model(family).to(torch.float32, "meta")
    context = make_context(model, intervention, make_tokens(rng), make_tokens(rng))
    circuit = Circuit.from_heads(model.graph, ["a0.h1", "a2.h0"])
    logits = context.run(circuit, [1, -1], restore=["m1"])
    assert (logits.device.type, logits.shape) == ("meta", (5, 2, 9))


def test_lower_precision_is_turned_off_and_then_restored():
    matmul = torch.backends.cuda.matmul
    matmul.fp32_precision = "tf32"
    with full_precision():
        inside = matmul.fp32_precision
    after, matmul.fp32_precision = matmul.fp32_precision, "none"
    assert (inside, after) == ("ieee", "tf32")


def test_the_readout_equals_the_definitions():
    torch.manual_seed(0)
    intact, logits = torch.randn(2, 3, 2, 40_000) * 5
    options = torch.randint(40_000, (3, 2, 4))
    readout = Reader(intact, options)(logits)
    p, q = (torch.distributions.Categorical(logits=x.double()) for x in (intact, logits))
    torch.testing.assert_close(readout.kl, torch.distributions.kl_divergence(p, q))
    torch.testing.assert_close(readout.log_sum_exp, logits.double().logsumexp(-1))
    assert readout.option_logits[2, 1, 3] == logits[2, 1, options[2, 1, 3]]
    assert logits[1, 0, readout.top_token[1, 0]] == logits[1, 0].max()


def test_later_edits_to_the_tokens_do_not_reach_a_context():
    model, tokens = make_model(), torch.tensor([[1, 2, 3]])
    context, circuit = Context.zero(model, tokens), Circuit.from_heads(model.graph, ["a0.h0"])
    before = context.run(circuit)
    tokens[0, -1] = 4
    assert torch.equal(context.run(circuit), before)


IDS = [[1, 2, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, c: Context.zero(m, [1, 2]), r"\[prompt, position\].*shape \[2\]"),
        (lambda m, c: Context.zero(m, [[1, 2], [3]]), "of one length"),
        (lambda m, c: Context.zero(m, [[1.0]]), "integers"),
        (lambda m, c: Context.zero(m, [[7]]), "id 7.*0 to 6"),
        (lambda m, c: Context.zero(m, [[-1]]), "id -1"),
        (lambda m, c: Context.zero(m, [[0] * 7]), "at most 6"),
        (lambda m, c: Context.zero(m, IDS, batch_size=0), "batch_size"),
        (lambda m, c: Context.resample(m, IDS, [[1], [2]]), r"\[1, 3\].*\[2, 1\]"),
        (lambda m, c: Context.mean(m, IDS, [[1, 2]]), "3 tokens but the bank's have 2"),
        (lambda m, c: Context.zero(m, IDS).run(c, [3]), "from -3 to 2"),
        (lambda m, c: Context.zero(m, IDS).run(c, -1), r"such as \[-1\]"),
        (lambda m, c: Context.zero(m, IDS).run(c, restore="m0"), "list of names"),
        (lambda m, c: Context.zero(m, IDS).run(c, restore=["a0.h0"]), "mean 'a0.h0<"),
        (lambda m, c: Context.zero(m, IDS).run(["m0->logits"]), "Expected a Circuit"),
        (lambda m, c: Context.zero(m, IDS).run_many(c), "use run"),
        (lambda m, c: Context.zero(make_model("pythia"), IDS).run(c), "parallel blocks"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    model = make_model()
    with pytest.raises(MisrankError, match=message):
        call(model, Circuit.from_heads(model.graph, []))
