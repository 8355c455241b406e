"""The library's functions. docs/library.md describes them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from misrank.core.circuit import component_names
from misrank.core.errors import MisrankError
from misrank.discovery import eap as plain
from misrank.discovery import eap_ig as integrated
from misrank.discovery.problem import Loss, Problem, Search
from misrank.engine.arguments import checked_pair, checked_positions
from misrank.engine.verification import verified
from misrank.models import interpbench
from misrank.models.lens import adopt, boot
from misrank.models.model import Model
from misrank.models.placement import place


def load_model(
    name: str | PathLike[str] | torch.nn.Module,
    *,
    dtype: torch.dtype | str = "float32",
    device: torch.device | str = "auto",
    fold_value_biases: bool = False,
) -> Model:
    """Load a model from the hub, or a folder: Hugging Face's, an InterpBench case's, or an export.

    It also takes a model that TransformerLens has already loaded.

    `dtype` is float32 or float64, and `device` is "auto", "cpu" or "cuda". `fold_value_biases`
    moves each head's constant output into b_O, which changes what zero replacement removes.
    """
    place_model = place(dtype, device, fold_value_biases)
    if not isinstance(name, str | PathLike):
        model, _ = verified(adopt(name))
        # A copy, which later changes to the caller's model can't reach.
        return place_model(replace(model, weights={k: w.clone() for k, w in model.weights.items()}))
    folder = Path(name).expanduser()
    if (folder / "architecture.json").is_file():
        model = Model.read(folder / "architecture.json", folder / "weights.safetensors")
    elif (folder / interpbench.WEIGHTS).is_file():
        model = interpbench.read_case(folder)
    else:
        model, _ = verified(boot(str(folder) if folder.is_dir() else fspath(name)))
    return place_model(model)


def eap(
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    loss: Loss,
    positions: Iterable[int] = (-1,),
    *,
    batch_size: int | None = None,
) -> "pd.Series[float]":
    """For each edge, the first-order change in the mean loss when it takes the donor's signal.

    `loss(logits, rows)` gets one batch's [prompt, len(positions), vocab] logits and its prompts'
    indices in `tokens`, and returns a value for each prompt. The result is indexed by edge name.
    """
    return _scores(plain.search, model, tokens, donors, loss, positions, batch_size)


def eap_ig(
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    loss: Loss,
    positions: Iterable[int] = (-1,),
    steps: int = 30,
    *,
    batch_size: int | None = None,
) -> "pd.Series[float]":
    """As `eap`, with the gradient averaged over `steps` runs from the donor's embedding onwards."""
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise MisrankError(f"steps must be a positive integer, not {steps!r}.")
    search = partial(integrated.search, steps=steps)
    return _scores(search, model, tokens, donors, loss, positions, batch_size)


def _scores(
    search: Search,
    model: Model,
    tokens: Tensor,
    donors: Tensor,
    loss: Loss,
    positions: Iterable[int],
    batch_size: int | None,
) -> "pd.Series[float]":
    tokens, donors = checked_pair(model, tokens, donors)
    scored = checked_positions(positions, tokens.shape[1])
    problem = Problem(model, tokens, donors, scored, loss, batch_size=batch_size)
    record = search(problem, np.random.default_rng(0))
    edges = pd.Index(component_names(model.graph, "edge"), name="edge")
    return pd.Series(record.values, index=edges, name="score")
