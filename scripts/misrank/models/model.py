"""A model as the engine sees it: an architecture and a flat dict of tensors.

Matrices are [in, out]. Apart from `embed`, `unembed.bias` and each layer's `qkv` and `o`, an entry
is present only if the architecture has it:

    embed [vocab, d]              positions [n_ctx, d]      rotary_frequencies [pair], if scaled
    {l}.attention_norm.weight, .bias [d]
    {l}.qkv.weight [3, head, d_head, d] (out, in: one head's block is contiguous)
    {l}.qkv.bias [3, head, d_head]
    {l}.o.weight [head, d_head, d]      {l}.o.bias [d]
    {l}.mlp_norm.weight, .bias [d]
    {l}.mlp_in.weight [d, d_mlp], .bias; likewise mlp_gate and mlp_out
    {l}.q_norm.weight, {l}.k_norm.weight [d_head]
    {l}.attention_post_norm.weight, {l}.mlp_post_norm.weight [d]
    final_norm.weight, .bias [d]
    unembed.weight [vocab_out, d] (out, in; absent if tied to embed)      unembed.bias [vocab_out]

A file holds a matrix as it lies in memory. If that is transposed, its name there ends in `.T`.
"""

import json
import re
import shutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from misrank.core.errors import MisrankError
from misrank.core.formats import Format, UnreadableFileError
from misrank.core.graph import Graph
from misrank.models.architecture import Architecture
from misrank.models.sources import fetch

FORMAT = Format("weights", 2)
_IN_HUB_CACHE = "loans"  # the header's key for the weights that stay in the hub's cache
_IN_LAYERS = re.compile(r"\d+\.(qkv|o|mlp_in|mlp_gate|mlp_out)\.weight")


def compact(weight: Tensor) -> Tensor:
    """Another library's weight, as a model holds it.

    A transposed matrix stays a view of the original's, or a large model would be held twice.
    """
    weight = weight.detach().cpu()
    return weight if weight.ndim == 2 and weight.T.is_contiguous() else weight.contiguous()


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    weights: dict[str, Tensor] = field(repr=False)
    tokenizer_json: str = field(default="", repr=False)  # if the library loaded it, and it has one
    name: str = ""  # likewise: on the hub, or of its folder

    @property
    def graph(self) -> Graph:
        return self.architecture.graph

    @property
    def dtype(self) -> torch.dtype:
        """Of its activations."""
        return self.weights["embed"].dtype

    @property
    def precision(self) -> str:
        """Of the products in its layers."""
        return str(self.weights["0.qkv.weight"].dtype).removeprefix("torch.")

    @property
    def device(self) -> torch.device:
        return self.weights["embed"].device

    def to(self, dtype: torch.dtype, device: torch.device | str) -> Self:
        """bfloat16 is for the layers' matrices alone. In logits it would round away whole gaps."""
        rest = torch.promote_types(dtype, torch.float32)
        weights = {
            name: weight.to(device, dtype if _IN_LAYERS.fullmatch(name) else rest)
            for name, weight in self.weights.items()
        }
        return replace(self, weights=weights)

    def with_tokenizer(self, text: str, first_token: int | None, lacks_bos: bool = False) -> Self:
        architecture = replace(self.architecture, bos_token_id=first_token, lacks_bos=lacks_bos)
        return replace(self, architecture=architecture, tokenizer_json=text)

    def with_chat_template(self, tokenizer: Any) -> Self:
        """That of one of Hugging Face's tokenizers, if it has one."""
        template = tokenizer.chat_template
        if not (template := template.get("default") if isinstance(template, dict) else template):
            return self
        named = sorted((k, v) for k, v in tokenizer.special_tokens_map.items() if type(v) is str)
        architecture = replace(
            self.architecture, chat_template=template, special_tokens=tuple(named)
        )
        return replace(self, architecture=architecture)

    def with_folded_value_biases(self) -> Self:
        """Move each head's constant output into b_O, where no intervention replaces it."""
        weights = dict(self.weights)
        for layer in range(self.architecture.n_layers):
            qkv_bias = weights[f"{layer}.qkv.bias"].clone()
            constant = qkv_bias[2].clone()  # [head, d_head]
            if (norm_bias := weights.get(f"{layer}.attention_norm.bias")) is not None:
                constant += weights[f"{layer}.qkv.weight"][2].to(self.dtype) @ norm_bias
            qkv_bias[2] -= constant
            moved = torch.einsum("hk,hkd->d", constant, weights[f"{layer}.o.weight"].to(self.dtype))
            weights[f"{layer}.qkv.bias"] = qkv_bias
            weights[f"{layer}.o.bias"] = weights[f"{layer}.o.bias"] + moved
        return replace(self, weights=weights)

    def write(self, architecture: Path, weights: Path, origin: str = "") -> None:
        """What `origin`, a hub's `NAME@COMMIT`, holds already is only referred to."""
        self.architecture.write(architecture)
        stored = dict(
            (k, w) if w.is_contiguous() else (f"{k}.T", w.T) for k, w in self.weights.items()
        )
        in_hub_cache = _find_in_hub_cache(stored, origin) if origin else {}
        header = FORMAT.stamp
        if in_hub_cache:
            header |= {"origin": origin, _IN_HUB_CACHE: in_hub_cache}
        tensors = {name: weight for name, weight in stored.items() if name not in in_hub_cache}
        # One metadata entry, since safetensors writes several in an order that varies.
        save_file(tensors, weights, {"misrank": json.dumps(header)})
        shutil.copymode(architecture, weights)  # safetensors lets only the owner read its file

    @classmethod
    def read(cls, architecture: Path, weights: Path) -> Self:
        """Memory-map an exported model."""
        try:
            with safe_open(weights, framework="pt") as file:
                header = json.loads((file.metadata() or {}).get("misrank", "{}"))
                FORMAT.check(weights, header)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if _IN_HUB_CACHE in header:
                tensors |= _read_from_hub_cache(header[_IN_HUB_CACHE], header["origin"])
        except SafetensorError as error:
            raise UnreadableFileError(weights) from error
        untransposed = {
            k.removesuffix(".T"): w.T if k.endswith(".T") else w for k, w in tensors.items()
        }
        return cls(Architecture.read(architecture), untransposed)


_LEAST_BYTES = 2**16


def _find_in_hub_cache(weights: Mapping[str, Tensor], origin: str) -> dict[str, Any]:
    """Where `origin`, a repository at one commit, holds each of these, if it does."""
    theirs = {
        (weight.dtype, weight.numel(), _checksum(weight)): (path.name, key, weight)
        for path in sorted(fetch(origin).glob("model*.safetensors"))
        for key, weight in sorted(load_file(path).items())
        if weight.nbytes >= _LEAST_BYTES
    }
    in_hub_cache = {}
    for name, weight in weights.items():
        checksum = _checksum(weight)
        if (signature := (weight.dtype, weight.numel(), checksum)) not in theirs:
            continue
        file, key, candidate = theirs[signature]
        if torch.equal(candidate.flatten(), weight.flatten()):
            in_hub_cache[name] = {
                "file": file,
                "key": key,
                "shape": weight.shape,
                "crc32": checksum,
            }
    return in_hub_cache


def _read_from_hub_cache(in_hub_cache: Mapping[str, Any], origin: str) -> dict[str, Tensor]:
    names = sorted({location["file"] for location in in_hub_cache.values()})
    folder = fetch(origin, names)
    files = {name: load_file(folder / Path(name).name) for name in names}
    weights = {}
    for name, location in in_hub_cache.items():
        weight = files[location["file"]].get(location["key"])
        if weight is None or _checksum(weight) != location["crc32"]:
            raise MisrankError(
                f"{folder / location['file']} has changed since it was exported. Delete "
                f"{folder.parents[1]}, and it will be fetched again."
            )
        weights[name] = weight.view(location["shape"])
    return weights


def _checksum(weight: Tensor) -> int:
    return zlib.crc32(weight.flatten().view(torch.uint8).numpy().data)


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
