"""The precision and the device in which a model runs."""

from collections.abc import Callable

import torch

from misrank.core.errors import MisrankError
from misrank.models.model import Model

_DTYPES = {"float32": torch.float32, "float64": torch.float64, "bfloat16": torch.bfloat16}


def choose_device(device: torch.device | str) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind = str(device).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise MisrankError(f"The device must be auto, cpu or cuda, not {device!r}.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise MisrankError("The device is cuda, but torch finds no GPU here. Use cpu or auto.")
    return torch.device(device)


def place(
    dtype: torch.dtype | str, device: torch.device | str, fold_value_biases: bool
) -> Callable[[Model], Model]:
    """Check the options now, before a slow load, and return what applies them to a model."""
    precision = _DTYPES.get(str(dtype).removeprefix("torch."))
    if precision is None:
        raise MisrankError(f"The dtype must be float32, float64 or bfloat16, not {dtype!r}.")
    target = choose_device(device)

    def apply(model: Model) -> Model:
        model = model.to(precision, target)
        return model.with_folded_value_biases() if fold_value_biases else model

    return apply
