"""Loading, verifying and storing models."""

import json
import shutil

import pytest
import torch

import dense
import misrank
from misrank import MisrankError
from misrank.engine import layers
from misrank.models.architecture import Architecture
from misrank.models.random import random_model

TOKENS = torch.tensor([[5, 1, 8, 3, 3, 9]])


def intact_logits(model):
    full = misrank.Circuit.from_nodes(model.graph, model.graph.sources)
    return misrank.Context.zero(model, TOKENS).run(full, range(6)).cpu()


def test_a_folder_gives_the_logits_of_transformers(tiny_gpt2):
    from transformers import AutoModelForCausalLM

    expected = AutoModelForCausalLM.from_pretrained(tiny_gpt2)(TOKENS).logits
    model = misrank.load_model(tiny_gpt2, dtype=torch.float64, fold_value_biases=True)
    assert model.dtype == torch.float64
    torch.testing.assert_close(intact_logits(model).float(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale_attn_by_inverse_layer_idx": True}, "odd.* has scale_attn_by_inverse_layer_idx"),
        ({"activation_function": "tanh"}, "odd.* has the activation 'tanh'"),
    ],
)
def test_a_model_that_we_would_get_wrong_is_refused(tiny_gpt2, tmp_path, change, message):
    folder = shutil.copytree(tiny_gpt2, tmp_path / "odd")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(MisrankError, match=message):
        misrank.load_model(folder)


def test_a_forward_pass_that_differs_from_the_original_is_refused(tiny_gpt2, monkeypatch):
    monkeypatch.setitem(layers._ACTIVATIONS, "gelu_tanh", torch.relu)
    with pytest.raises(MisrankError, match=r"does not reproduce the model .*tiny gpt2"):
        misrank.load_model(tiny_gpt2)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(MisrankError, match=r"could not be loaded.*local folder"):
        misrank.load_model(tmp_path)


@pytest.mark.parametrize("options", [{"dtype": "float16"}, {"device": "tpu"}])
def test_bad_options_are_refused_before_any_download(options):
    with pytest.raises(MisrankError, match="must be"):
        misrank.load_model("never looked up", **options)


def test_an_export_opens_again_and_a_damaged_one_is_named(tmp_path):
    model = random_model(Architecture(2, 2, 8, 4, 16, 10, 10, 6), seed=0)
    weights = tmp_path / "weights.safetensors"
    model.write(tmp_path / "architecture.json", weights)
    expected = dense.forward(model, TOKENS)[0]
    torch.testing.assert_close(intact_logits(misrank.load_model(tmp_path)), expected)
    weights.write_bytes(weights.read_bytes()[:-40])
    with pytest.raises(MisrankError, match=r"weights\.safetensors is cut short"):
        misrank.load_model(tmp_path)
