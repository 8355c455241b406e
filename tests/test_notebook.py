"""What a notebook holds: a model in memory, a metric of its own, and Series of scores."""

import inspect
import string
from contextlib import chdir
from copy import deepcopy

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Gemma3TextConfig,
    GPT2Config,
    GPT2LMHeadModel,
    GPT2Model,
)

import misrank
from misrank import Circuit, Context, MisrankError
from project import WORDS, Project
from test_alignment import uneven
from test_find import task
from workspace import ROOT

TOKENS = torch.tensor([[5, 3, 8, 2]])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return misrank.load_model(Project(tmp_path_factory.mktemp("notebook")).create().folder / "best")


def whole(model):
    return Context.zero(model, TOKENS).run(~Circuit.from_edges(model.graph, []))[0, 0].cpu()


def test_a_model_in_memory_is_taken_as_it_is_and_left_as_it_was(tiny_gpt2):
    held, tokenizer = (
        kind.from_pretrained(tiny_gpt2) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    with torch.no_grad():
        held.transformer.h[3].attn.c_proj.weight.zero_()
        expected = held(TOKENS).logits[0, -1]
    held.train().transformer.h[0].eval()

    def state():
        modes = [part.training for part in held.modules()]
        return (
            modes,
            held.config.to_dict(),
            held.config._attn_implementation,
            torch.get_rng_state().tolist(),
        )

    before, weights = state(), deepcopy(held.state_dict())
    model = misrank.load_model(held, tokenizer=tokenizer)
    assert state() == before and all(
        torch.equal(w, weights[k]) for k, w in held.state_dict().items()
    )
    assert model.architecture == misrank.load_model(tiny_gpt2).architecture
    with torch.no_grad():
        held.transformer.h[0].mlp.c_proj.weight.zero_()  # which must not reach ours
    assert torch.allclose(whole(model), expected, atol=1e-4)

    with pytest.raises(MisrankError, match="tokenizer=tokenizer"):
        misrank.find(held, task())
    with pytest.raises(MisrankError, match="not a GPT2Model"):
        misrank.load_model(GPT2Model(held.config))
    held.transformer.h[1].mlp.register_forward_hook(lambda module, given, output: 0 * output)
    with pytest.raises(MisrankError, match="It has hooks"):
        misrank.load_model(held)


def test_a_gemma_in_memory_keeps_its_precision_and_its_kind_of_attention():
    shape = {"hidden_size": 24, "intermediate_size": 8, "head_dim": 4, "num_hidden_layers": 2}
    config = Gemma3TextConfig(vocab_size=20, initializer_range=0.5, **shape)
    held = AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, attn_implementation="sdpa"
    )
    scale = held.model.embed_tokens.embed_scale
    assert misrank.load_model(held).architecture.embed_scale == pytest.approx(24**0.5)
    assert held.config._attn_implementation == "sdpa" and held.dtype == torch.bfloat16
    assert held.model.embed_tokens.embed_scale is scale


def test_a_metric_of_ones_own_gets_its_prompts_rows(model):
    prompts = task(40)
    right, wrong = (torch.tensor(list(map(WORDS.index, prompts[c]))) for c in prompts.columns[2:])

    def margin(logits, intact_logits, rows):
        last = logits[:, -1]
        return last[range(len(rows)), right[rows]] - last[range(len(rows)), wrong[rows]]

    def closeness(logits, intact_logits, rows):
        log_p, log_q = intact_logits.log_softmax(-1), logits.mul_(1).log_softmax(-1)
        logits.zero_()  # which must harm nothing else
        return (log_p.exp() * (log_q - log_p)).sum((1, 2)).cpu().numpy()

    scores = misrank.eap(model, prompts[:8].assign(prompt=task(48)["prompt"][40:].to_numpy()))
    circuits = {"top": scores, "bottom": 1 / scores.replace(0, 1e-9)}
    metrics = {"closeness": closeness, "=mine": margin}
    result = misrank.compare(model, prompts, circuits, size=30, metrics=metrics, progress=False)
    table = result.scores.pivot(index=["name", "split", "intervention"], columns="metric")["score"]
    assert table["=mine"].to_numpy() == pytest.approx(table["ld"].to_numpy(), abs=1e-5)
    assert table["closeness"].to_numpy() == pytest.approx(table["kl"].to_numpy(), abs=1e-5)
    verdicts = result.verdicts.groupby("metric")["verdict"].apply(list)
    assert verdicts["=mine"] == verdicts["ld"] and "=mine" in str(result)
    assert list(result.ranking["size"]) == [30, 30]

    for bad, message in (
        ({"kl": margin}, "can't be called 'kl'"),
        ([margin], "as a dict of functions"),
        ({"mine": lambda *given: given[0].mean()}, "one value for each"),
        ({"mine": lambda *given: margin(*given) / 0}, "not finite"),
    ):
        with pytest.raises(MisrankError, match=message):
            misrank.compare(model, prompts, circuits, size=30, metrics=bad, progress=False)


def test_a_series_stands_for_its_top(model):
    scores = pd.Series({"m0->logits": -3.0, "input->m0": 2.0, "input->logits": 1.0})
    assert Circuit.load(model, scores, size=2).components == ("input->m0", "m0->logits")
    assert Circuit.load(model, scores, size=1, signed=True).components == ("input->m0",)
    for index, level in ((["L0H1", "1.0"], "head"), (["a0.h1", "MLP 1"], "node")):
        circuit = Circuit.load(model, pd.Series([2, 1], index), size=1)
        assert (circuit.level, circuit.components) == (level, ("a0.h1",))
    labels = {text.get_text() for text in misrank.draw(scores, size=2).axes[0].texts}
    assert labels == {"input", "m0", "logits"}
    for size, message in ((None, "Say how many"), (4, "which is fewer than 4")):
        with pytest.raises(MisrankError, match=f"scores 3 edges. {message}"):
            Circuit.load(model, scores, size=size)


@pytest.mark.parametrize("method", [misrank.eap, misrank.eap_ig])
def test_attribution_takes_text_of_mixed_lengths(model, method):
    rows = uneven(6).assign(answer=WORDS[2:8])

    def loss(logits, places):
        return logits[:, 0, 1] - logits[range(len(places)), 0, 2 + places]

    each = []
    for place, row in enumerate(rows.itertuples()):
        ids = [torch.tensor([[20, *map(WORDS.index, text.split())]]) for text in row[1:3]]
        each.append(method(model, *ids, lambda logits, at, place=place: loss(logits, at + place)))
    with pytest.warns(UserWarning, match="aligned"):
        results = [method(model, rows), method(model, rows, loss=loss)]
    for scores in [*results, method(model, rows["prompt"], list(rows["donor"]), loss)]:
        assert scores.to_numpy() == pytest.approx(np.mean(each, 0), abs=1e-4)
        assert len(scores.attrs["seen"].split()) == 12
    with pytest.raises(MisrankError, match="Give a `loss`"):
        method(model, ["w10 w11"], ["w12"])


def test_each_public_function_explains_each_argument():
    public = [getattr(misrank, name) for name in misrank.__all__]
    methods = [Circuit.load, Circuit.from_edges, Circuit.from_heads, Circuit.from_nodes]
    methods += [Circuit.from_names, Context.resample, Context.mean, Context.zero]
    for function in [*filter(inspect.isfunction, public), *methods, Context.run, Context.run_many]:
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert f"\n{name}: " in inspect.getdoc(function), (function.__name__, name)


def test_the_example_notebook_runs(tmp_path, tiny_gpt2):
    torch.manual_seed(0)
    small = GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=2, n_head=2, initializer_range=0.5)).eval()
    tokenizer = AutoTokenizer.from_pretrained(tiny_gpt2)
    for part in (small, tokenizer):
        part.save_pretrained(tmp_path / "small")
    rows = pd.read_csv(ROOT / "docs/tutorial/agreement.csv")[:120]
    rows["donor"] = rows["donor"] + " and"
    words = torch.tensor([tokenizer.encode(f" {word}")[0] for word in string.ascii_lowercase])
    for text, answer in (("prompt", "answer"), ("donor", "wrong_answer")):  # so that it can do them
        ids = (torch.tensor([[50256, *tokenizer.encode(each)]]) for each in rows[text])
        rows[answer] = [
            tokenizer.decode(words[small(x).logits[0, -1, words].argmax()]) for x in ids
        ]
    rows.query("answer != wrong_answer").to_csv(tmp_path / "agreement.csv", index=False)
    names, notebook = {}, nbformat.read(ROOT / "docs/tutorial/compare.ipynb", 4)
    with chdir(tmp_path):
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            exec(cell.source.replace('"distilgpt2"', '"./small"'), names)
    result = names["result"]
    assert misrank.decide(names["units"])["gap"][0] == pytest.approx(result.decisions["gap"][0])
    assert "mine" in set(result.verdicts["metric"]) and len(set(result.ranking["size"])) == 1
