"""Loading, verifying and storing models."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import dense
import misrank
from misrank import MisrankError
from misrank.core.interventions import INTERVENTIONS
from misrank.engine import transformer
from misrank.engine.verification import verified
from misrank.models.architecture import Architecture
from misrank.models.original import boot
from misrank.models.outline import checkpoint_bytes, outline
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
        ({"quantization_config": {"quant_method": "gptq"}}, "odd.* has quantised weights"),
        ({"model_type": "mixtral", "num_local_experts": 8}, "odd.* has a mixture of experts"),
        ({"model_type": "bloom"}, "odd.* has the architecture 'bloom'"),
        ({"activation_function": "tanh"}, "odd.* has the activation 'tanh'"),
    ],
)
def test_a_model_that_we_would_get_wrong_is_refused(tiny_gpt2, tmp_path, change, message):
    folder = shutil.copytree(tiny_gpt2, tmp_path / "odd")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | change))
    for load in (outline, misrank.load_model):  # the first comes before any job
        with pytest.raises(MisrankError, match=message):
            load(str(folder))


def test_damaged_weights_are_not_blamed_on_the_engine(tiny_gpt2, tmp_path):
    path = shutil.copytree(tiny_gpt2, tmp_path / "odd") / "model.safetensors"
    weights = load_file(tiny_gpt2 / path.name)
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] * torch.nan
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(MisrankError, match="gives logits that are not finite"):
        misrank.load_model(path.parent)


def test_a_forward_pass_that_differs_from_the_original_is_refused(tiny_gpt2, monkeypatch):
    monkeypatch.setitem(transformer._ACTIVATIONS, "gelu_tanh", torch.relu)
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


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_an_export_is_shared_as_the_users_other_files_are(tmp_path, umask, mode):
    model = random_model(Architecture(2, 2, 8, 4, 16, 10, 10, 6), seed=0)
    before = os.umask(umask)
    try:
        model.write(tmp_path / "architecture.json", tmp_path / "weights.safetensors")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [mode, mode]


def tiny(family, folder, dtype=torch.float32, **options):
    """A Hugging Face folder with random weights."""
    import transformers

    shape = {
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    }
    shape |= {"vocab_size": 50257, "max_position_embeddings": 64, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **shape | options)
    torch.manual_seed(0)
    original = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in original.parameters():
        if parameter.ndim == 1:  # biases and gains
            parameter.data += 0.3 * torch.randn_like(parameter)
    original.to(dtype).save_pretrained(folder, max_shard_size="1MB")
    # The faster kinds of attention leave out Gemma-2's soft cap.
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    transformers.AutoTokenizer.from_pretrained("gpt2").save_pretrained(folder)
    return original


LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 16}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
GEMMA = GROUPED | {"hidden_size": 20, "sliding_window": 3, "query_pre_attn_scalar": 5}
GEMMA3 = GEMMA | {"layer_types": ["sliding_attention", "full_attention"]}
GEMMA3["rope_parameters"] = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 10.0},
    "full_attention": {"rope_type": "linear", "rope_theta": 100.0, "factor": 8.0},
}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gpt_neox", {"rotary_pct": 0.5}),
        ("gpt_neox", {"rotary_pct": 1.0, "use_parallel_residual": False}),
        ("gpt_neox", {"num_key_value_heads": 2}),
        ("gpt2", {"scale_attn_weights": False}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("llama", {"num_key_value_heads": 2, "rope_parameters": LLAMA3}),
        ("qwen2", {"num_key_value_heads": 1, "dtype": torch.float16}),
        ("mistral", GROUPED | {"sliding_window": 3}),
        ("qwen3", GROUPED | {"dtype": torch.bfloat16}),
        ("gemma2", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}),
        ("gemma3_text", GEMMA3 | {"dtype": torch.bfloat16}),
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


@pytest.mark.parametrize(
    ("family", "options", "dtype"),
    [
        ("gpt_neox", {"rotary_pct": 1.0}, torch.float16),
        ("llama", {"num_key_value_heads": 2, "rope_parameters": LLAMA3}, torch.bfloat16),
        ("gemma3_text", GEMMA3, torch.bfloat16),
    ],
)
def test_a_model_that_was_cast_in_memory_is_its_saved_form(tmp_path, family, options, dtype):
    """A cast also rounds the rotary frequencies, which a saved model does not hold."""
    module = tiny(family, tmp_path, **options).to(dtype)
    module.save_pretrained(tmp_path)
    cast, saved = (misrank.load_model(given) for given in (module, tmp_path))
    assert cast.architecture.rotary_base == saved.architecture.rotary_base
    torch.testing.assert_close(cast.weights, saved.weights, rtol=0, atol=0)
    assert {buffer.dtype for buffer in module.base_model.rotary_emb.buffers()} == {dtype}


def test_a_feature_that_the_engine_lacks_is_named(tmp_path):
    rope = {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 2.0}
    tiny("llama", tmp_path, rope_parameters=rope)
    with pytest.raises(MisrankError, match="has the rotary scaling 'dynamic'"):
        misrank.load_model(tmp_path)


def test_an_export_keeps_bfloat16_weights_and_still_checks_them(tmp_path, monkeypatch):
    expected = tiny("llama", tmp_path, torch.bfloat16, **GROUPED)(TOKENS).logits
    shards = list(tmp_path.glob("*.safetensors"))
    assert len(shards) > 1 and checkpoint_bytes(str(tmp_path)) > sum(
        p.stat().st_size for p in shards[1:]
    )
    model, gap = verified(boot(str(tmp_path)))
    assert 0 < gap < 1e-4
    (export := tmp_path / "export").mkdir()
    model.write(export / "architecture.json", export / "weights.safetensors")
    assert {w.dtype for w in load_file(export / "weights.safetensors").values()} == {torch.bfloat16}
    torch.testing.assert_close(
        intact_logits(misrank.load_model(export)), expected, atol=1e-4, rtol=0
    )
    coarse = intact_logits(misrank.load_model(export, dtype="bfloat16"))
    assert coarse.dtype == torch.float32 and 1e-4 < (coarse - expected).abs().max() < 0.2
    monkeypatch.setitem(transformer._ACTIVATIONS, "silu", lambda x: 1.01 * x * x.sigmoid())
    with pytest.raises(MisrankError, match="does not reproduce"):
        misrank.load_model(tmp_path)


def test_weights_are_not_rounded_to_what_a_config_says(tmp_path):
    expected = tiny("llama", tmp_path)(TOKENS).logits
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    torch.testing.assert_close(
        intact_logits(misrank.load_model(tmp_path)), expected, atol=1e-4, rtol=0
    )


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

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    with pytest.raises(MisrankError, match=r"'some/model' is neither.*give a local folder"):
        outline("some/model")


def test_an_export_can_leave_weights_in_the_hubs_cache(tmp_path, monkeypatch):
    (hub := tmp_path / "hub").mkdir()
    expected = tiny("llama", hub)(TOKENS).logits
    model, _ = verified(boot(str(hub)))
    monkeypatch.setattr(
        "misrank.models.model.fetch", lambda origin, *_: {"some/model@abc": hub}[origin]
    )
    monkeypatch.setattr("misrank.models.model._LEAST_BYTES", 1000)
    weights = tmp_path / "weights.safetensors"
    model.write(tmp_path / "architecture.json", weights, "some/model@abc")
    assert {"embed", "0.mlp_in.weight.T"}.isdisjoint(load_file(weights))
    again = misrank.load_model(tmp_path)
    assert again.weights.keys() == model.weights.keys()
    assert all(torch.equal(again.weights[name], own) for name, own in model.weights.items())
    torch.testing.assert_close(intact_logits(again), expected, atol=1e-4, rtol=0)
    for shard in hub.glob("*.safetensors"):
        changed = {name: weight + 1 for name, weight in load_file(shard).items()}
        shard.unlink()
        save_file(changed, shard)
    with pytest.raises(MisrankError, match="has changed since it was exported"):
        misrank.load_model(tmp_path)
