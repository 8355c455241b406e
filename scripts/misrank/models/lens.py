"""TransformerLens's names, bridges and checkpoints. The only importer of that package."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import torch
from tokenizers import Tokenizer
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.models.architecture import Architecture, NormKind
from misrank.models.families import ACTIVATIONS, check_config, rotary_settings, unsupported
from misrank.models.model import Model, compact
from misrank.models.sources import fetch, pinned, read_config
from misrank.models.tokens import as_in_its_file, read_tokenizer
from misrank.models.unpickle import read_state_dict

T = TypeVar("T")
_NORMS: dict[object, NormKind] = {"LN": "layer", "LNPre": "layer", "RMS": "rms", "RMSPre": "rms"}
_NORMS[None] = "none"
_SLIDES: dict[object, bool] = {"full_attention": False, "sliding_attention": True}
# Options that change the computation, with the only value that the engine implements.
_FIXED = {
    "use_local_attn": False,
    "post_embedding_ln": False,
}


def convert(name: str, config: Mapping[str, Any], parameters: Mapping[str, Tensor]) -> Model:
    try:
        architecture = _architecture(name, config, parameters)
        weights = _weights(architecture, config, parameters)
    except KeyError as error:
        raise unsupported(name, f"no {error}") from error
    a = architecture
    if a.post_norm and a.norm != "rms":
        raise unsupported(name, "a layer norm after its heads")
    shapes = weights["0.qkv.weight"].shape, weights["embed"].shape, weights["unembed.bias"].shape
    fits = shapes == ((3, a.n_heads, a.d_head, a.d_model), (a.d_vocab, a.d_model), (a.d_vocab_out,))
    if not fits or f"blocks.{a.n_layers}.attn.W_Q" in parameters:
        raise MisrankError(f"The weights of {name!r} don't fit its config. Use files of one model.")
    if any(w.shape != (a.d_head,) for key, w in weights.items() if key.endswith("q_norm.weight")):
        raise unsupported(name, "a norm across its heads' queries")
    return Model(architecture, {key: compact(w) for key, w in weights.items()})


def _architecture(
    name: str, config: Mapping[str, Any], theirs: Mapping[str, Tensor]
) -> Architecture:
    def choose(feature: str, value: object, choices: Mapping[object, T]) -> T:
        if value not in choices:
            raise unsupported(name, f"the {feature} {value!r}")
        return choices[value]

    for option, allowed in _FIXED.items():
        if config.get(option) not in (None, allowed):
            raise unsupported(name, f"{option}={config[option]}")
    divisor = max(config.get("attn_scale") or 0, 0) or math.sqrt(
        config.get("query_pre_attn_scalar") or 0
    )
    if config.get("use_attn_scale") is False:
        divisor = 1
    window = config.get("sliding_window") or 0
    kinds = config.get("layer_types") or []
    if window and not kinds:
        kinds = ["sliding_attention"] * config["n_layers"]
    slides = [choose("attention", kind, _SLIDES) for kind in kinds]
    positions = config.get("positional_embedding_type", "standard")
    rotary = choose("position encoding", positions, {"standard": False, "rotary": True})
    rope, local = rotary_settings(config.get("rope_parameters"))
    rotary_dim = config.get("rotary_dim") or int(
        config["d_head"] * rope.get("partial_rotary_factor", 1)
    )
    has_mlps = not config.get("attn_only")
    return Architecture(
        n_layers=config["n_layers"],
        n_heads=config["n_heads"],
        d_model=config["d_model"],
        d_head=config["d_head"],
        d_mlp=config["d_mlp"] if has_mlps else 0,
        d_vocab=config["d_vocab"],
        d_vocab_out=config["d_vocab_out"],
        n_ctx=config["n_ctx"],
        activation=choose("activation", config["act_fn"], ACTIVATIONS) if has_mlps else "gelu",
        gated_mlp=bool(config.get("gated_mlp")),
        norm=choose("norm", config["normalization_type"], _NORMS),
        eps=float(config["eps"]),
        causal=config.get("attention_dir", "causal") == "causal",
        parallel=bool(config.get("parallel_attn_mlp")),
        rotary_dim=rotary_dim if rotary else 0,
        rotary_base=float(rope.get("rope_theta", config.get("rotary_base") or 10_000)),
        qk_norm="blocks.0.attn.q_norm.w" in theirs,
        post_norm="blocks.0.ln1_post.w" in theirs,
        embed_scale=config.get("embed_scale", 1.0),
        score_scale=1 / divisor if divisor else 0.0,
        score_scale_by_layer=bool(config.get("scale_attn_by_inverse_layer_idx")),
        score_cap=max(config.get("attn_scores_soft_cap") or 0.0, 0.0),
        logit_cap=max(config.get("output_logits_soft_cap") or 0.0, 0.0),
        window=window if any(slides) else 0,
        windowed=tuple(layer for layer, is_windowed in enumerate(slides) if is_windowed),
        local_rotary_base=float(local.get("rope_theta", 0)),
    )


def _weights(
    a: Architecture, config: Mapping[str, Any], theirs: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    ours = {"embed": theirs["embed.W_E"], "unembed.bias": theirs["unembed.b_U"]}
    if not torch.equal(theirs["unembed.W_U"].T, ours["embed"]):
        ours["unembed.weight"] = theirs["unembed.W_U"].T
    if rotary_settings(config.get("rope_parameters"))[0].get("rope_type", "default") != "default":
        ours["rotary_frequencies"] = theirs["rotary_frequencies"]
    if not a.rotary_dim:
        ours["positions"] = theirs["pos_embed.W_pos"]

    def add_norm(name: str, their_name: str) -> None:
        if a.norm != "none":
            for part in ("weight", "bias"):
                if f"{their_name}.{part[0]}" in theirs:  # a folded norm has neither
                    ours[f"{name}.{part}"] = theirs[f"{their_name}.{part[0]}"]
        if config.get("rmsnorm_uses_offset"):  # Gemma stores the gain minus 1
            gain = ours[f"{name}.weight"]
            ours[f"{name}.weight"] = 1 + gain.to(torch.promote_types(gain.dtype, torch.float32))

    add_norm("final_norm", "ln_final")
    for layer in range(a.n_layers):
        block = f"blocks.{layer}"
        add_norm(f"{layer}.attention_norm", f"{block}.ln1")
        ours[f"{layer}.qkv.weight"] = torch.stack([theirs[f"{block}.attn.W_{x}"].mT for x in "QKV"])
        ours[f"{layer}.qkv.bias"] = torch.stack([theirs[f"{block}.attn.b_{x}"] for x in "QKV"])
        ours[f"{layer}.o.weight"] = theirs[f"{block}.attn.W_O"]
        ours[f"{layer}.o.bias"] = theirs[f"{block}.attn.b_O"]
        if a.qk_norm:
            add_norm(f"{layer}.q_norm", f"{block}.attn.q_norm")
            add_norm(f"{layer}.k_norm", f"{block}.attn.k_norm")
        if a.post_norm:
            add_norm(f"{layer}.attention_post_norm", f"{block}.ln1_post")
            add_norm(f"{layer}.mlp_post_norm", f"{block}.ln2_post")
        if a.d_mlp:
            add_norm(f"{layer}.mlp_norm", f"{block}.ln2")
            for part in ("in", "gate", "out") if a.gated_mlp else ("in", "out"):
                ours[f"{layer}.mlp_{part}.weight"] = theirs[f"{block}.mlp.W_{part}"]
                if f"{block}.mlp.b_{part}" in theirs:
                    ours[f"{layer}.mlp_{part}.bias"] = theirs[f"{block}.mlp.b_{part}"]
    return ours


WEIGHTS = "*final.pth"
INDENT, INDENT_ID = "\n   ", 477


def _checkpoint_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """As TransformerLens takes it."""
    shape = "d_model n_layers d_mlp d_head n_heads n_ctx d_vocab act_fn attn_only"
    return {key: given[key] for key in shape.split()} | {
        "normalization_type": given.get("normalization", given.get("normalization_type")),
        "final_rms": given.get("final_rms", False),
        "positional_embedding_type": "shortformer" if given.get("shortformer_pos") else "standard",
    }


def _checkpoint_tokenizer(folder: Path, given: Mapping[str, Any]) -> tuple[str, int | None]:
    """Its JSON and its BOS, from tokenizer.json alone."""
    if not (folder / "tokenizer.json").is_file() and "tokenizer_name" in given:
        folder = fetch(pinned(given["tokenizer_name"], first="tokenizer.json"))
    tokenizer = read_tokenizer(folder / "tokenizer.json")
    ids = (tokenizer.token_to_id(token) for token in ("<|BOS|>", "<|endoftext|>"))
    return as_trained(tokenizer.to_str()), next((bos for bos in ids if bos is not None), None)


def as_trained(tokenizer_json: str) -> str:
    """The tokenizer as it behaved in training, when a newline and three spaces were one token.

    It lists runs of spaces as added tokens. Old versions of `tokenizers` ignored those, and since
    0.14 they split every indent.
    """
    contents = json.loads(tokenizer_json)
    contents["added_tokens"] = [t for t in contents["added_tokens"] if t["content"].strip()]
    repaired = json.dumps(contents)
    ids = Tokenizer.from_str(repaired).encode(INDENT, add_special_tokens=False).ids
    if ids != [INDENT_ID]:
        raise MisrankError(
            f"The model was trained with a newline and three spaces as the id {INDENT_ID}, but "
            f"this tokenizer gives {ids}. Use NeelNanda/gpt-neox-tokenizer-digits."
        )
    return repaired


def from_bridge(name: str, bridge: Any) -> Model:
    config = dict(vars(bridge.cfg))
    inner = getattr(bridge, "original_model", None)
    if has_config := hasattr(inner, "config"):
        check_config(name, bridge.original_model.config.to_dict())
    # A HookedTransformer, from before TransformerLens 4, has the same names in its state dict.
    parameters = getattr(bridge, "tl_parameters", bridge.state_dict)()
    if has_config:
        _add_what_it_omits(bridge, config, parameters)
    model = convert(name, config, parameters)
    tokenizer = getattr(bridge, "tokenizer", None)
    if not hasattr(tokenizer, "backend_tokenizer"):
        return model
    first_token = bridge.tokenizer.bos_token_id if config.get("default_prepend_bos", True) else None
    return model.with_tokenizer(as_in_its_file(tokenizer), first_token).with_chat_template(
        tokenizer
    )


def _add_what_it_omits(bridge: Any, config: dict[str, Any], parameters: dict[str, Tensor]) -> None:
    """TransformerLens leaves these to the Hugging Face model inside it."""
    inner = bridge.original_model
    text_config = inner.config.get_text_config()
    for key in ("sliding_window", "layer_types", "query_pre_attn_scalar", "rope_parameters"):
        config[key] = getattr(text_config, key, None)
    if text_config.model_type == "gpt2":
        config["use_attn_scale"] = text_config.scale_attn_weights
        config["scale_attn_by_inverse_layer_idx"] = text_config.scale_attn_by_inverse_layer_idx
    config["embed_scale"] = getattr(inner.get_input_embeddings(), "scalar_embed_scale", 1.0)
    for layer, block in enumerate(bridge.blocks):
        for name in ("ln1_post", "ln2_post", "attn.q_norm", "attn.k_norm"):
            with suppress(AttributeError):
                parameters[f"blocks.{layer}.{name}.w"] = attrgetter(f"{name}.weight")(block).data
    for name, buffer in inner.named_buffers():
        if name.endswith((".inv_freq", ".full_attention_inv_freq")):
            parameters["rotary_frequencies"] = buffer


def load_checkpoint(name: str, folder: Path) -> tuple[Any, Model]:
    """A bridge, and our form of it. `boot_tl_legacy` reads only the hub, so this does its work."""
    given = read_config(name, folder)
    config = _checkpoint_config(given)
    tokenizer_json, bos = _checkpoint_tokenizer(folder, given)
    from transformer_lens.config import TransformerBridgeConfig  # takes seconds to import
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint

    cfg = TransformerBridgeConfig(**config, architecture="TransformerLensNative")
    bridge = TransformerBridge.boot_native(cfg, device="cpu", dtype=torch.float32)
    state = read_state_dict(min(folder.glob(WEIGHTS)))
    state.setdefault("unembed.b_U", torch.zeros(config["d_vocab"]))  # some were trained without
    bridge.load_state_dict(convert_tl_checkpoint(state, cfg), strict=True)
    return bridge, from_bridge(name, bridge).with_tokenizer(tokenizer_json, bos)
