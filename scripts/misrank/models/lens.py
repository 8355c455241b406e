"""Open a hub name or a Hugging Face folder. The only importer of TransformerLens."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from misrank.errors import MisrankError
from misrank.models.convert import convert
from misrank.models.legacy import as_trained, is_legacy, legacy_files
from misrank.models.model import Model
from misrank.models.unpickle import read_state_dict


@dataclass(frozen=True)
class Original:
    """A model as TransformerLens runs it, against which our forward pass is checked."""

    name: str
    bridge: Any
    tokenizer_json: str
    bos_token_id: int | None

    def convert(self) -> Model:
        config = vars(self.bridge.cfg) | {"bos_token_id": self.bos_token_id}
        return convert(self.name, config, self.bridge.tl_parameters())

    def logits(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        with torch.no_grad():
            return self.bridge.to(dtype, print_details=False)(tokens)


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
