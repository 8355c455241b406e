"""From a Hugging Face model to ours.

Shapes and scales come from its modules wherever they can, since a config may hold keys that its
class ignores.
"""

from typing import Any

import torch
from torch import Tensor

from misrank.models.architecture import Architecture
from misrank.models.families import ACTIVATIONS, GEMMAS, activation_key, rotary_settings
from misrank.models.model import Model, compact

Weights = dict[str, Tensor]


def convert(original: Any) -> Model:
    """`original` is a causal language model that has passed `check_config`. It shares weights."""
    model_type = original.config.model_type
    read = {"gpt2": _gpt2, "gpt_neox": _gpt_neox}.get(model_type, _llama)
    features, weights = read(original)
    weights["embed"] = embed = original.get_input_embeddings().weight
    unembed = original.get_output_embeddings()
    if not torch.equal(unembed.weight, embed):
        weights["unembed.weight"] = unembed.weight
    weights["unembed.bias"] = _bias(unembed)
    config = original.config.get_text_config()
    _, n_heads, d_head, d_model = weights["0.qkv.weight"].shape
    architecture = Architecture(
        n_layers=config.num_hidden_layers,
        n_heads=n_heads,
        d_model=d_model,
        d_head=d_head,
        d_mlp=weights["0.mlp_in.weight"].shape[1],
        d_vocab=len(embed),
        d_vocab_out=len(unembed.weight),
        n_ctx=config.max_position_embeddings,
        activation=ACTIVATIONS[getattr(config, activation_key(model_type))],
        **features,
    )
    return Model(architecture, {name: compact(weight) for name, weight in weights.items()})


def _gpt2(original: Any) -> tuple[dict[str, Any], Weights]:
    body, config = original.base_model, original.config
    weights = {"positions": body.wpe.weight} | _norm("final_norm", body.ln_f)
    heads = config.n_head, -1
    for layer, block in enumerate(body.h):  # its matrices are [in, out], as ours are
        of_layer = {
            "qkv.weight": block.attn.c_attn.weight.T.unflatten(0, (3, *heads)),
            "qkv.bias": block.attn.c_attn.bias.unflatten(0, (3, *heads)),
            "o.weight": block.attn.c_proj.weight.unflatten(0, heads),
            "o.bias": block.attn.c_proj.bias,
            "mlp_in.weight": block.mlp.c_fc.weight,
            "mlp_in.bias": block.mlp.c_fc.bias,
            "mlp_out.weight": block.mlp.c_proj.weight,
            "mlp_out.bias": block.mlp.c_proj.bias,
            **_norm("attention_norm", block.ln_1),
            **_norm("mlp_norm", block.ln_2),
        }
        weights |= _in_layer(layer, of_layer)
    features = {
        "eps": config.layer_norm_epsilon,
        "score_scale": 0.0 if config.scale_attn_weights else 1.0,
        "score_scale_by_layer": bool(config.scale_attn_by_inverse_layer_idx),
    }
    return features, weights


def _gpt_neox(original: Any) -> tuple[dict[str, Any], Weights]:
    body, config = original.base_model, original.config
    weights = _norm("final_norm", body.final_layer_norm)
    n_heads = config.num_attention_heads
    for layer, block in enumerate(body.layers):
        qkv = block.attention.query_key_value  # head by head, each with its q, k and v
        of_layer = {
            "qkv.weight": qkv.weight.unflatten(0, (n_heads, 3, -1)).transpose(0, 1),
            "qkv.bias": _bias(qkv).unflatten(0, (n_heads, 3, -1)).transpose(0, 1),
            **_out(block.attention.dense, n_heads),
            **_linear("mlp_in", block.mlp.dense_h_to_4h),
            **_linear("mlp_out", block.mlp.dense_4h_to_h),
            **_norm("attention_norm", block.input_layernorm),
            **_norm("mlp_norm", block.post_attention_layernorm),
        }
        weights |= _in_layer(layer, of_layer)
    features = {"eps": config.layer_norm_eps, "parallel": bool(config.use_parallel_residual)}
    return features | _rotary(body.rotary_emb, config, weights), weights


def _llama(original: Any) -> tuple[dict[str, Any], Weights]:
    """And the families that descend from it."""
    body, model_type = original.get_decoder(), original.config.model_type
    config = body.config
    is_gemma = model_type in GEMMAS
    n_heads = config.num_attention_heads
    first_attention = body.layers[0].self_attn
    qk_norm = hasattr(first_attention, "q_norm")
    post_norm = is_gemma and model_type != "gemma"
    norms = {"attention_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm"}
    if post_norm:
        norms["attention_post_norm"] = "post_attention_layernorm"
        norms["mlp_norm"] = "pre_feedforward_layernorm"
        norms["mlp_post_norm"] = "post_feedforward_layernorm"
    if qk_norm:
        norms |= {"q_norm": "self_attn.q_norm", "k_norm": "self_attn.k_norm"}

    def by_head(values: Tensor) -> Tensor:
        """Each query head gets a copy of its group's keys or values."""
        grouped = values.unflatten(0, (-1, first_attention.head_dim))
        return grouped.repeat_interleave(n_heads // len(grouped), dim=0)

    weights = _norm("final_norm", body.norm, plus_one=is_gemma)
    for layer, block in enumerate(body.layers):
        qkv = block.self_attn.q_proj, block.self_attn.k_proj, block.self_attn.v_proj
        of_layer = {
            "qkv.weight": torch.stack([by_head(linear.weight) for linear in qkv]),
            "qkv.bias": torch.stack([by_head(_bias(linear)) for linear in qkv]),
            **_out(block.self_attn.o_proj, n_heads),
            **_linear("mlp_in", block.mlp.up_proj),
            **_linear("mlp_gate", block.mlp.gate_proj),
            **_linear("mlp_out", block.mlp.down_proj),
        }
        for name, theirs in norms.items():
            of_layer |= _norm(name, block.get_submodule(theirs), plus_one=is_gemma)
        weights |= _in_layer(layer, of_layer)

    if model_type == "mistral":  # whose layers don't say
        windows = [config.sliding_window] * len(body.layers)
    else:
        windows = [getattr(block.self_attn, "sliding_window", None) for block in body.layers]
    features = {
        "norm": "rms",
        "eps": config.rms_norm_eps,
        "gated_mlp": True,
        "qk_norm": qk_norm,
        "post_norm": post_norm,
        "embed_scale": getattr(body.embed_tokens, "scalar_embed_scale", 1.0),
        "score_scale": first_attention.scaling if post_norm else 0.0,
        "window": max(filter(None, windows), default=0),
        "windowed": tuple(layer for layer, window in enumerate(windows) if window),
    }
    # Gemma-3's classes ignore the cap on scores, and the one with a vision tower ignores both.
    if model_type == "gemma2":
        features["score_cap"] = config.attn_logit_softcapping or 0.0
    if model_type in ("gemma2", "gemma3_text"):
        features["logit_cap"] = config.final_logit_softcapping or 0.0
    return features | _rotary(body.rotary_emb, config, weights), weights


def _rotary(rotary: Any, config: Any, weights: Weights) -> dict[str, Any]:
    """Its part of the architecture. Scaled frequencies are added to `weights`."""
    everywhere, windowed = rotary_settings(config.rope_parameters)
    buffers = unrounded_frequencies(rotary)
    frequencies = buffers.get("inv_freq", buffers.get("full_attention_inv_freq"))  # [pair]
    n_pairs = len(next(iter(buffers.values())))
    if frequencies is not None and (everywhere["rope_type"] != "default" or _is_odd(config)):
        weights["rotary_frequencies"] = frequencies
    return {
        "rotary_dim": 2 * n_pairs,
        "rotary_base": float(everywhere["rope_theta"]),
        "local_rotary_base": float(windowed.get("rope_theta", 0)),
    }


def unrounded_frequencies(rotary: Any) -> Weights:
    """Its buffers as they were made, if only a cast such as `.half()` has changed them."""
    buffers = dict(rotary.named_buffers())
    for name, made in type(rotary)(rotary.config).named_buffers():
        held, limits = buffers[name], torch.finfo(buffers[name].dtype)
        made = made.to(held.device)
        if held.itemsize < 4 and ((held - made).abs() <= limits.eps * (made + limits.tiny)).all():
            buffers[name] = made
    return buffers


def _is_odd(config: Any) -> bool:
    """An odd number of rotary dimensions is rounded up, but its frequencies are not."""
    share = config.rope_parameters.get("partial_rotary_factor", 1)
    return bool(int(config.hidden_size // config.num_attention_heads * share) % 2)


def _in_layer(layer: int, weights: Weights) -> Weights:
    return {f"{layer}.{name}": weight for name, weight in weights.items()}


def _norm(name: str, norm: Any, plus_one: bool = False) -> Weights:
    """Gemma stores the gain minus 1."""
    gain = norm.weight
    if plus_one:
        gain = 1 + gain.to(torch.promote_types(gain.dtype, torch.float32))
    bias = getattr(norm, "bias", None)
    return {f"{name}.weight": gain} | ({} if bias is None else {f"{name}.bias": bias})


def _linear(name: str, linear: Any) -> Weights:
    bias = {} if linear.bias is None else {f"{name}.bias": linear.bias}
    return {f"{name}.weight": linear.weight.T} | bias


def _out(linear: Any, n_heads: int) -> Weights:
    return {"o.weight": linear.weight.T.unflatten(0, (n_heads, -1)), "o.bias": _bias(linear)}


def _bias(linear: Any) -> Tensor:
    return linear.weight.new_zeros(len(linear.weight)) if linear.bias is None else linear.bias
