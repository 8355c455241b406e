"""Open a hub name or a Hugging Face folder. The only importer of TransformerLens."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from misrank.core.errors import MisrankError, is_out_of_memory
from misrank.models.checkpoint import check_files, check_loading, stored_dtype
from misrank.models.convert import FAMILIES, convert
from misrank.models.legacy import WEIGHTS, is_legacy, legacy_config, legacy_tokenizer
from misrank.models.memory import check_memory, too_large
from misrank.models.model import Model
from misrank.models.outline import shape_of
from misrank.models.sources import fetch, is_folder, on_the_hub, read_config, with_weights
from misrank.models.tokens import open_tokenizer
from misrank.models.unpickle import read_state_dict


@dataclass(frozen=True)
class Original:
    """A model as TransformerLens runs it, against which our forward pass is checked."""

    name: str
    bridge: Any
    tokenizer_json: str = ""
    bos_token_id: int | None = None
    bos_is_eos: bool = False
    hub: dict[str, str] = field(default_factory=dict)  # its repository and commit

    def convert(self) -> Model:
        bridge = self.bridge
        config = vars(bridge.cfg) | {
            "bos_token_id": self.bos_token_id,
            "bos_is_eos": self.bos_is_eos,
        }
        # A HookedTransformer, from before TransformerLens 4, has the same names in its state dict.
        parameters = getattr(bridge, "tl_parameters", bridge.state_dict)()
        if hasattr(getattr(bridge, "original_model", None), "config"):
            _add_what_it_omits(bridge, config, parameters)
        return replace(convert(self.name, config, parameters), tokenizer_json=self.tokenizer_json)

    def logits(self, tokens: Tensor) -> Tensor:
        training = self.bridge.training
        try:
            return self.bridge.eval()(tokens.to(next(self.bridge.parameters()).device)).cpu()
        finally:
            self.bridge.train(training)


def _add_what_it_omits(bridge: Any, config: dict[str, Any], parameters: dict[str, Tensor]) -> None:
    """TransformerLens leaves these to the Hugging Face model inside it."""
    inner = bridge.original_model
    own = inner.config.get_text_config()
    for key in ("sliding_window", "layer_types", "query_pre_attn_scalar", "rope_parameters"):
        config[key] = getattr(own, key, None)
    config["embed_scale"] = getattr(inner.get_input_embeddings(), "scalar_embed_scale", 1.0)
    for layer, block in enumerate(bridge.blocks):
        for name in ("ln1_post", "ln2_post", "attn.q_norm", "attn.k_norm"):
            with suppress(AttributeError):
                parameters[f"blocks.{layer}.{name}.w"] = attrgetter(f"{name}.weight")(block).data
    for name, buffer in inner.named_buffers():
        if name.endswith((".inv_freq", ".full_attention_inv_freq")):
            parameters["rotary_frequencies"] = buffer


def adopt(loaded: Any) -> Original:
    """A model that the caller has already loaded with TransformerLens."""
    if not hasattr(loaded, "cfg"):
        raise MisrankError(
            f"Expected a name, a folder or a TransformerLens model, not a {type(loaded).__name__}."
        )
    name, tokenizer = getattr(loaded.cfg, "model_name", None), getattr(loaded, "tokenizer", None)
    original = Original(name or "that was given", loaded)
    if tokenizer is not None and hasattr(tokenizer, "backend_tokenizer"):
        text = tokenizer.backend_tokenizer.to_str()
        original = replace(original, tokenizer_json=text, bos_token_id=tokenizer.bos_token_id)
    return original


def boot(name: str) -> Original:
    """Load a model on the CPU in its own precision, without running any code that came with it."""
    config = read_config(name, fetch(name))
    if shape := shape_of(config):
        check_memory(name, shape)
    try:
        folder = with_weights(name)
        found = _boot_legacy(name, folder, config) if is_legacy(config) else _boot(name, folder)
    except MisrankError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if is_out_of_memory(error):
            raise too_large(name, "about twice the size of its weights") from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise MisrankError(
            f"The model {name!r} could not be loaded ({cause}). Check that its files are whole, "
            f"and of the {FAMILIES} family."
        ) from error
    hub = {"repository": on_the_hub(name)[0], "commit": folder.name} if not is_folder(name) else {}
    return replace(found, hub=hub)


def _boot(name: str, folder: Path) -> Original:
    check_files(name, folder)
    dtype = getattr(torch, stored_dtype(folder))

    from transformer_lens.model_bridge import TransformerBridge  # takes seconds to import
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # we give our own account of the weights
    try:
        inner, loading = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    finally:
        logging.set_verbosity(verbosity)
    check_loading(name, loading, inner.base_model_prefix)
    lacks_bos = AutoTokenizer.from_pretrained(folder, trust_remote_code=False).bos_token is None
    bridge = TransformerBridge.boot_transformers(
        str(folder), hf_model=inner, device="cpu", dtype=dtype, trust_remote_code=False
    )
    for module in inner.modules():  # Gemma's was rounded, but a model in float32 has it whole
        if "scalar_embed_scale" in vars(module):
            module.embed_scale = torch.tensor(module.scalar_embed_scale)
    text = open_tokenizer(bridge.tokenizer.backend_tokenizer.to_str()).to_str()
    return Original(name, bridge.eval(), text, bridge.tokenizer.bos_token_id, lacks_bos)


def _boot_legacy(name: str, folder: Path, given: dict[str, Any]) -> Original:
    """`boot_tl_legacy` reads only the hub. The calls behind it serve a folder too."""
    config, tokenizer = legacy_config(given), legacy_tokenizer(folder, given)

    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint

    cfg = TransformerBridgeConfig(**config, architecture="TransformerLensNative")
    bridge = TransformerBridge.boot_native(cfg, device="cpu", dtype=torch.float32)
    state = read_state_dict(min(folder.glob(WEIGHTS)))
    state.setdefault("unembed.b_U", torch.zeros(config["d_vocab"]))  # some were trained without
    bridge.load_state_dict(convert_tl_checkpoint(state, cfg), strict=True)
    return Original(name, bridge.eval(), *tokenizer)
