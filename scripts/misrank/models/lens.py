"""Open a hub name or a Hugging Face folder. The only importer of TransformerLens."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from misrank.core.errors import MisrankError, is_out_of_memory
from misrank.models.checkpoint import check_files, check_loading, check_memory, too_large
from misrank.models.convert import convert
from misrank.models.legacy import WEIGHTS, is_legacy, legacy_config, legacy_tokenizer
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
        inner = getattr(bridge, "original_model", bridge)
        if any(".q_norm." in name for name, _ in inner.named_parameters()):
            config["use_qk_norm"] = True
        if (config.get("rope_parameters") or {}).get("rope_type", "default") != "default":
            buffers = inner.named_buffers()
            parameters["rotary_frequencies"] = next(
                b for name, b in buffers if name.endswith(".inv_freq")
            )
        model = convert(self.name, config, parameters).to(self.dtype, "cpu")
        return replace(model, tokenizer_json=self.tokenizer_json)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.bridge.parameters()).dtype

    def logits(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        """In a precision at least its own, so that the model can be left exactly as it was."""
        own, training = self.dtype, self.bridge.training
        try:
            with torch.no_grad():
                self.bridge.to(dtype, print_details=False).eval()
                return self.bridge(tokens.to(next(self.bridge.parameters()).device)).cpu()
        finally:
            self.bridge.to(own, print_details=False).train(training)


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
    if original.dtype not in (torch.float32, torch.float64):
        raise MisrankError(
            f"The model is in {original.dtype}, too coarse to check. Load it in float32."
        )
    return original


def boot(name: str) -> Original:
    """Load a model in float32 on the CPU, without running any code that came with it."""
    config = read_config(name, fetch(name))
    if shape := shape_of(config):
        check_memory(name, shape.in_layers + shape.d_vocab * shape.d_model)
    try:
        folder = with_weights(name)
        found = _boot_legacy(name, folder, config) if is_legacy(config) else _boot(name, folder)
    except MisrankError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if is_out_of_memory(error):
            raise too_large(name, "about twice the size of its weights in float32") from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise MisrankError(
            f"The model {name!r} could not be loaded ({cause}). Check that its files are whole, "
            "and of the GPT-2, Pythia or Llama family."
        ) from error
    hub = {"repository": on_the_hub(name)[0], "commit": folder.name} if not is_folder(name) else {}
    return replace(found, hub=hub)


def _boot(name: str, folder: Path) -> Original:
    check_files(name, folder)

    from transformer_lens.model_bridge import TransformerBridge  # takes seconds to import
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # we give our own account of the weights
    try:
        inner, loading = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=torch.float32,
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
        str(folder), hf_model=inner, device="cpu", dtype=torch.float32, trust_remote_code=False
    )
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
