"""Loading, verifying and storing models."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import dense
import misrank
from misrank import MisrankError
from misrank.core.interventions import INTERVENTIONS
from misrank.engine import layers
from misrank.models.architecture import Architecture
from misrank.models.outline import outline
from misrank.models.random import random_model
from small import make_context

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


def test_damaged_weights_are_not_blamed_on_the_engine(tiny_gpt2, tmp_path):
    path = shutil.copytree(tiny_gpt2, tmp_path / "odd") / "model.safetensors"
    weights = load_file(tiny_gpt2 / path.name)
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] * torch.nan
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(MisrankError, match="gives logits that are not finite"):
        misrank.load_model(path.parent)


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


def tiny(family, folder, **options):
    """A Hugging Face folder with random weights."""
    import transformers

    shape = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    shape |= {"vocab_size": 50257, "max_position_embeddings": 64, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **shape, **options)
    torch.manual_seed(0)
    original = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in original.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.3)
    original.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("gpt2").save_pretrained(folder)
    return original


LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 16}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gpt_neox", {"rotary_pct": 0.5}),
        ("gpt_neox", {"rotary_pct": 1.0, "use_parallel_residual": False}),
        ("llama", {"num_key_value_heads": 2, "rope_parameters": LLAMA3}),
        ("qwen2", {"num_key_value_heads": 1}),
    ],
)
def test_the_full_graph_is_the_original_under_every_intervention(tmp_path, family, options):
    expected = tiny(family, tmp_path, **options)(TOKENS).logits
    model = misrank.load_model(tmp_path)
    assert outline(str(tmp_path))[0].graph == model.graph
    full = misrank.Circuit.from_nodes(model.graph, model.graph.sources)
    for intervention in INTERVENTIONS:
        logits = make_context(model, intervention, TOKENS, TOKENS.flip(1)).run(full, range(6))
        torch.testing.assert_close(logits.cpu(), expected, atol=1e-4, rtol=0)


def test_a_feature_that_the_engine_lacks_is_named(tmp_path):
    tiny("qwen3", tmp_path, num_key_value_heads=2, head_dim=4)
    with pytest.raises(MisrankError, match="has use_qk_norm"):
        misrank.load_model(tmp_path)


def test_a_loaded_model_is_taken_and_left_as_it_was(tiny_gpt2):
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(str(tiny_gpt2), device="cpu").eval()
    expected, model = bridge(TOKENS), misrank.load_model(bridge)
    assert torch.equal(bridge(TOKENS), expected)
    bridge.enable_compatibility_mode()  # folds and centres its weights
    torch.testing.assert_close(intact_logits(model), expected, atol=1e-4, rtol=0)
    folded = intact_logits(misrank.load_model(bridge)).log_softmax(-1)
    torch.testing.assert_close(folded, expected.log_softmax(-1), atol=1e-4, rtol=0)
    with pytest.raises(MisrankError, match="not a Linear"):
        misrank.load_model(torch.nn.Linear(1, 1))


def test_a_model_that_cannot_be_fetched_is_named(monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(MisrankError, match=r"'some/model' is neither.*give a local folder"):
        outline("some/model")
