"""Read downloaded pickles and checkpoints without running anything that they name."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misrank.core.errors import MisrankError

MAX_PICKLE_BYTES = 10 * 2**20  # a config or a list of edges takes a few thousand


class _Inert:
    """Stands in for a class, and only holds what the pickle gives it."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _number(dtype: _Inert, data: bytes) -> Any:
    """NumPy's own scalar constructor can build objects, so plain numbers are decoded here."""
    kind = np.dtype(dtype.state[1] + dtype.arguments[0])
    if kind.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds a NumPy value of type {kind}")
    return np.frombuffer(data, kind).item()


_ALLOWED = {
    "transformer_lens.HookedTransformerConfig.HookedTransformerConfig": _Inert,
    "transformer_lens.config.HookedTransformerConfig.HookedTransformerConfig": _Inert,
    "numpy.core.multiarray.scalar": _number,
    "numpy._core.multiarray.scalar": _number,
    "numpy.dtype": _Inert,
    "torch.device": _Inert,
    **{f"torch.{name}": name for name in ("float16", "bfloat16", "float32", "float64")},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def refusal(path: Path, cause: object) -> MisrankError:
    return MisrankError(f"{path} was refused: {cause}. Replace it with the published file.")


def read_pickle(path: Path) -> Any:
    """Plain data. A pickled config object comes back as the dict of its fields."""
    if path.stat().st_size > MAX_PICKLE_BYTES:
        raise refusal(path, f"it is over the limit of {MAX_PICKLE_BYTES // 2**20} MB")
    try:
        contents = _Unpickler(io.BytesIO(path.read_bytes())).load()
    except pickle.UnpicklingError as error:
        raise refusal(path, error) from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise refusal(path, "it is cut short or damaged") from error
    return contents.state if isinstance(contents, _Inert) else contents


def read_state_dict(path: Path) -> dict[str, Tensor]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise refusal(path, "it is damaged, or holds more than tensors") from error
