"""Open a hub name or a Hugging Face folder. The only importer of TransformerLens."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from misrank.errors import MisrankError
from misrank.models.convert import convert
from misrank.models.model import Model


@dataclass(frozen=True)
class Original:
    """A model as TransformerLens runs it, against which our forward pass is checked."""

    name: str
    bridge: Any

    def convert(self) -> Model:
        return convert(self.name, vars(self.bridge.cfg), self.bridge.tl_parameters())

    def logits(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        with torch.no_grad():
            return self.bridge.to(dtype, print_details=False)(tokens)

    def tokenizer_json(self) -> str:
        return self.bridge.tokenizer.backend_tokenizer.to_str()


def boot(name: str) -> Original:
    """Load a model in float32 on the CPU, without running any code that came with it."""
    from transformer_lens.model_bridge import TransformerBridge  # takes seconds to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        bridge = TransformerBridge.boot_transformers(
            name, device="cpu", dtype=torch.float32, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise MisrankError(
            f"The model {name!r} could not be loaded ({cause}). Check the name and the network, or "
            "give a local folder: as the name in `load_model`, or under `models.folders` in the "
            "config."
        ) from error
    return Original(name, bridge.eval())
