"""Weights that an export leaves in the hub's cache, where they lie already, byte for byte."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.models.sources import fetch

_LEAST_BYTES = 2**16


def find_loans(weights: Mapping[str, Tensor], origin: str) -> dict[str, Any]:
    """Where `origin`, a repository at one commit, holds each of these, if it does."""
    theirs = {
        (weight.dtype, weight.numel(), _checksum(weight)): (path.name, key, weight)
        for path in sorted(fetch(origin).glob("model*.safetensors"))
        for key, weight in sorted(load_file(path).items())
        if weight.nbytes >= _LEAST_BYTES
    }
    loans = {}
    for name, weight in weights.items():
        found = theirs.get((weight.dtype, weight.numel(), checksum := _checksum(weight)))
        if found and torch.equal(found[2].flatten(), weight.flatten()):
            file, key, _ = found
            loans[name] = {"file": file, "key": key, "shape": weight.shape, "crc32": checksum}
    return loans


def read_loans(loans: Mapping[str, Any], origin: str) -> dict[str, Tensor]:
    names = sorted({loan["file"] for loan in loans.values()})
    folder = fetch(origin, names)
    files, weights = {name: load_file(folder / Path(name).name) for name in names}, {}
    for name, loan in loans.items():
        weight = files[loan["file"]].get(loan["key"])
        if weight is None or _checksum(weight) != loan["crc32"]:
            raise MisrankError(
                f"{folder / loan['file']} has changed since it was exported. Delete "
                f"{folder.parents[1]}, and it will be fetched again."
            )
        weights[name] = weight.view(loan["shape"])
    return weights


def _checksum(weight: Tensor) -> int:
    return zlib.crc32(weight.flatten().view(torch.uint8).numpy().data)
