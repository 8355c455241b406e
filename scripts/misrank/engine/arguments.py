"""Checks on what callers pass to the public functions."""

import operator
from collections.abc import Iterable

import torch
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.models.model import Model


def checked_ids(model: Model, name: str, values: object) -> Tensor:
    """A checked copy on the CPU, which the caller's later edits can't reach."""
    a = model.architecture
    expected = f"{name} must be a [prompt, position] tensor of token ids"
    try:
        ids = torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise MisrankError(f"{expected}, with all prompts of one length.") from error
    if ids.ndim != 2 or ids.numel() == 0:
        raise MisrankError(f"{expected}, not one of shape {list(ids.shape)}.")
    if ids.is_floating_point() or ids.dtype == torch.bool:
        raise MisrankError(f"{expected}, which are integers, not {ids.dtype}.")
    ids = ids.to("cpu", torch.int64, copy=True)
    if ids.shape[1] > a.n_ctx:
        raise MisrankError(
            f"{name} has {ids.shape[1]} positions; the model takes at most {a.n_ctx}."
        )
    if len(outside := ids[(ids < 0) | (ids >= a.d_vocab)]):
        raise MisrankError(
            f"{name} holds the id {int(outside[0])}, but the model's ids run from 0 to "
            f"{a.d_vocab - 1}. Use this model's tokenizer."
        )
    return ids


def checked_positions(positions: Iterable[int], length: int) -> list[int]:
    try:
        indices = [operator.index(position) for position in positions]
    except TypeError:
        indices = []
    if not indices or not all(-length <= index < length for index in indices):
        raise MisrankError(
            f"positions must be a list of integers from {-length} to {length - 1}, such as [-1], "
            f"not {positions!r}."
        )
    return [index % length for index in indices]


def checked_pair(model: Model, tokens: object, donors: object) -> tuple[Tensor, Tensor]:
    own, other = checked_ids(model, "tokens", tokens), checked_ids(model, "donors", donors)
    if other.shape != own.shape:
        raise MisrankError(
            f"tokens has shape {list(own.shape)} but donors has {list(other.shape)}. "
            "Give each prompt one donor of its own length."
        )
    return own, other
