"""Open a hub name or a Hugging Face folder. The only importer of TransformerLens."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.models.convert import convert
from misrank.models.legacy import as_trained, is_legacy, legacy_files
from misrank.models.model import Model
from misrank.models.unpickle import read_state_dict


@dataclass(frozen=True)
class Original:
    """A model as TransformerLens runs it, against which our forward pass is checked."""

    name: str
    bridge: Any
    tokenizer_json: str = ""
    bos_token_id: int | None = None

    def convert(self) -> Model:
        bridge = self.bridge
        config = vars(bridge.cfg) | {"bos_token_id": self.bos_token_id}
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
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        return _boot_legacy(name) if is_legacy(name) else _boot_transformers(name)
    except MisrankError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise MisrankError(
            f"The model {name!r} could not be loaded ({cause}). Check the name and the network, or "
            "give a local folder: as the name in `load_model`, or under `models.folders` in the "
            "config."
        ) from error


def _boot_transformers(name: str) -> Original:
    from transformer_lens.model_bridge import TransformerBridge  # takes seconds to import

    bridge = TransformerBridge.boot_transformers(
        name, device="cpu", dtype=torch.float32, trust_remote_code=False
    )
    tokenizer = bridge.tokenizer
    return Original(
        name, bridge.eval(), tokenizer.backend_tokenizer.to_str(), tokenizer.bos_token_id
    )


def _boot_legacy(name: str) -> Original:
    """`boot_tl_legacy` reads only the hub. The calls behind it serve a folder too."""
    config, weights, tokenizer_name = legacy_files(name)

    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name, trust_remote_code=False)
    cfg = TransformerBridgeConfig(**config, architecture="TransformerLensNative")
    bridge = TransformerBridge.boot_native(cfg, device="cpu", dtype=torch.float32)
    state = {"unembed.b_U": torch.zeros(config["d_vocab"])} | read_state_dict(weights)
    bridge.load_state_dict(convert_tl_checkpoint(state, cfg), strict=True)
    tokenizer_json = as_trained(tokenizer.backend_tokenizer.to_str())
    return Original(name, bridge.eval(), tokenizer_json, tokenizer.bos_token_id)
