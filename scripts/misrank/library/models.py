"""A model, from wherever the caller has it."""

import os
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from misrank.core.errors import MisrankError
from misrank.engine.verification import verified
from misrank.models import interpbench
from misrank.models.model import Model, place
from misrank.models.original import adopt, boot
from misrank.models.sources import is_export


def load_model(
    name: str | PathLike[str] | torch.nn.Module,
    *,
    tokenizer: Any = None,
    dtype: torch.dtype | str = "float32",
    device: torch.device | str = "auto",
    fold_value_biases: bool = False,
) -> Model:
    """Load a model, and check that misrank gives the same logits as its own library.

    name: a name on the hub, a folder (Hugging Face's, an InterpBench case's, or an export), or a
        Hugging Face or TransformerLens model in memory. Its weights are then copied, and it is left
        as it was.
    tokenizer: that of a Hugging Face model in memory. Without it, prompts must be token ids.
    dtype: float32, float64 or bfloat16.
    device: "auto", "cpu" or "cuda".
    fold_value_biases: whether to move each head's constant output into b_O, which changes what zero
        replacement removes.
    """
    place_model = place(dtype, device, fold_value_biases)
    if not isinstance(name, str | PathLike):
        model, _ = verified(adopt(name, tokenizer))
        # A copy, which later changes to the caller's model can't reach.
        return place_model(replace(model, weights={k: w.clone() for k, w in model.weights.items()}))
    if tokenizer is not None:
        raise MisrankError("A name or a folder comes with its tokenizer. Leave out `tokenizer`.")
    folder = Path(name).expanduser()
    if is_export(folder):
        model = Model.read(folder / "architecture.json", folder / "weights.safetensors")
        if (tokenizer := folder / "tokenizer.json").is_file():
            model = replace(model, tokenizer_json=tokenizer.read_text("utf-8"))
    elif (folder / interpbench.WEIGHTS).is_file():
        model = interpbench.read_case(folder)
    else:
        model, _ = verified(boot(os.path.expanduser(name)))  # noqa: PTH111 (a Path would drop "./")
    return place_model(replace(model, name=os.fspath(name)))
