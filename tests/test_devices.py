"""What a caller on a GPU does in a notebook. Without one, the CPU stands in for it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import misrank
from misrank import Circuit, Context
from misrank.engine.patching import Patching
from misrank.models.random import random_model
from project import SHAPE, circuit, prompts, write_model
from small import DEVICES, SMALL

pytestmark = pytest.mark.parametrize("device", DEVICES)
# So few ids that many prompts share their first rows, whose gradients are then sums.
TOKENS, DONORS = torch.randint(2, (2, 300, 5), generator=torch.Generator().manual_seed(0))


def difference(logits, rows=None):
    return logits[:, 0, 1] - logits[:, 0, 0]


def results(model, tokens=TOKENS, donors=DONORS):
    """Of a circuit's run, of attribution, and of the estimates that `examine` makes."""
    half = Circuit(model.graph, "edge", np.arange(model.graph.is_edge.sum()) % 2 == 0)
    patching = Patching(model, TOKENS, DONORS, [-1])
    return [
        Context.resample(model, tokens, donors).run(half).cpu(),
        torch.tensor(misrank.eap_ig(model, tokens, donors, difference, steps=2).to_numpy()),
        patching.estimates(lambda logits: difference(logits).sum()).cpu(),
    ]


def test_a_second_run_gives_the_same_bits(device):
    model = random_model(SMALL, 0).to(torch.float32, device)
    torch.testing.assert_close(results(model), results(model), rtol=0, atol=0)


def test_the_callers_lower_precision_changes_no_bit(device):
    model = random_model(replace(SMALL, d_model=64, d_mlp=64), 0).to(torch.float32, device)
    expected = results(model)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        with torch.autocast(device, torch.bfloat16):
            torch.testing.assert_close(results(model), expected, rtol=0, atol=0)
    finally:
        torch.backends.cuda.matmul.fp32_precision = "none"


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_model_and_tokens_that_are_on_the_device_give_the_cpus_results(device, stored, dtype):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 9}
    config = LlamaConfig(num_hidden_layers=2, num_attention_heads=2, initializer_range=0.2, **sizes)
    module = LlamaForCausalLM(config).to(stored)
    expected = results(misrank.load_model(module, device="cpu", dtype="float64"))
    model = misrank.load_model(module.to(device), device=device, dtype=dtype)
    assert model.device.type == module.device.type == device
    for ours, exact in zip(
        results(model, TOKENS.to(device), DONORS.to(device)), expected, strict=True
    ):
        share = (ours - exact).abs().max() / exact.abs().max()
        assert share < {"float32": 1e-5, "bfloat16": 5e-2}[dtype]


def test_a_callers_metric_may_answer_from_any_device(device, tmp_path):
    write_model(tmp_path, 0)
    (tmp_path / "prompts.csv").write_text(prompts(0))
    circuits = {str(n): Circuit.from_edges(SHAPE.graph, circuit(n).split()) for n in (0, 1)}
    metrics = {
        "there": lambda logits, intact, rows: (logits - intact)[:, -1, 0],
        "here": lambda logits, intact, rows: (logits - intact)[:, -1, 0].tolist(),
    }
    ours, expected = (
        misrank.compare(
            misrank.load_model(tmp_path, device=place, dtype="float64"),
            tmp_path / "prompts.csv",
            circuits,
            metrics=metrics,
        ).scores
        for place in (device, "cpu")
    )
    pd.testing.assert_frame_equal(ours, expected, rtol=0, atol=1e-6)
    there, here = (ours["score"][ours["metric"] == name].tolist() for name in metrics)
    assert there == here and any(there)
