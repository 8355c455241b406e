"""What a model's files tell at once: its shape, its tokenizer, and whether they are whole."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.core.wording import some_of
from misrank.models.architecture import Architecture
from misrank.models.families import check_config, is_lens_checkpoint, shape_of
from misrank.models.sources import WEIGHTS, fetch, is_export, pinned, read_config
from misrank.models.tokens import read_tokenizer

_WRAPPED = re.compile(r"(^|\.)(_orig_mod|_fsdp_wrapped_module|base_layer)\.|^module\.")
_MASKS = re.compile(r"\.(attn|attention)\.(masked_)?bias$")  # which old checkpoints hold
_VISION = re.compile(r"vision_tower|multi_modal_projector")  # which text never reaches


def check_files(name: str, folder: Path) -> None:
    """What shows without loading it."""
    if not any((folder / f).is_file() for f in ("tokenizer.json", "tokenizer.model", "vocab.json")):
        raise MisrankError(
            f"The model {name!r} has no tokenizer.json. Save its tokenizer beside it, with "
            "`tokenizer.save_pretrained`."
        )
    if (folder / "adapter_config.json").is_file():
        raise MisrankError(
            f"The model {name!r} has an adapter (adapter_config.json), which would be left out. "
            "Merge it with `merge_and_unload`, and save the result in a new folder."
        )
    for path in sorted(folder.glob("model*.safetensors")):
        try:
            with safe_open(path, framework="numpy") as file:
                wrapped = next(filter(_WRAPPED.search, file.keys()), None)
        except SafetensorError as error:
            raise MisrankError(f"{path} is cut short or damaged. Copy it again.") from error
        if wrapped:
            raise _unloaded(name, f"its weights have a wrapper's names, such as {wrapped}")


def check_loading(name: str, loading: Mapping[str, Any], prefix: str) -> None:
    """`loading` is Transformers' account. It would make up the weights that it does not find."""
    spare = sorted(key for key in loading["unexpected_keys"] if not _MASKS.search(key))
    spare = [key for key in spare if not _VISION.search(key)]
    if missing := sorted(key for key in loading["missing_keys"] if not _VISION.search(key)):
        instead = f", though it has {spare[0]}" if spare else ""
        raise _unloaded(name, f"its files lack {some_of(missing, 2)}{instead}")
    if other := sorted(key for key, *_ in loading["mismatched_keys"]):
        raise _unloaded(name, f"its config gives another shape to {some_of(other, 2)}")
    # Another task's head may be left out, but no part of the layers.
    layers = re.compile(rf"({prefix}|h|layers)\..*\.(weight|bias)")
    if dropped := list(filter(layers.fullmatch, spare)):
        raise _unloaded(name, f"its config has no place for {some_of(dropped, 2)}")


def _unloaded(name: str, cause: str) -> MisrankError:
    return MisrankError(
        f"The model {name!r} would not run on its own weights: {cause}. Save it with "
        "`save_pretrained`, and after `torch.compile` or a parallel wrapper, save the model inside."
    )


def stored_dtype(folder: Path) -> str:
    """That of its weights, if they share one. The config's own word can be narrower."""
    dtypes = set()
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, framework="numpy") as file:
            dtypes |= {file.get_slice(k).get_dtype() for k in file.keys() if k.endswith("weight")}  # noqa: SIM118
    return {"BF16": "bfloat16", "F16": "float16"}.get("".join(dtypes), "float32")


def outline(name: str, source: str | None = None) -> tuple[Architecture, Tokenizer] | None:
    """None for a model whose files are too unusual to tell. Its export then does the checking.

    `source` is the name with its commit, if that is known.
    """
    if is_export(name):
        tokenizer = read_tokenizer(Path(name, "tokenizer.json"))
        return Architecture.read(Path(name, "architecture.json")), tokenizer
    config = read_config(name, folder := fetch(source or pinned(name)))
    if is_lens_checkpoint(config):
        return None
    check_config(name, config)
    check_files(name, folder)
    if (shape := shape_of(config)) and (folder / "tokenizer.json").is_file():
        shape = replace(shape, chat_template=_chat_template(folder))
        return shape, read_tokenizer(folder / "tokenizer.json")
    return None


def _chat_template(folder: Path) -> str:
    """As Transformers finds it, which would take seconds to import."""
    with suppress(OSError, ValueError):
        return (folder / "chat_template.jinja").read_text("utf-8")
    with suppress(OSError, ValueError, LookupError, TypeError):
        template = json.loads((folder / "tokenizer_config.json").read_bytes())["chat_template"]
        if isinstance(template, list):
            template = {named["name"]: named["template"] for named in template}["default"]
        return str(template or "")
    return ""


def checkpoint_bytes(source: str) -> int:
    """Of all its weights' files, or if they are yet to be fetched, by its config. 0 if unknown."""
    with suppress(MisrankError):
        folder = fetch(source)
        for pattern in (*WEIGHTS, "weights.safetensors"):
            if size := sum(path.stat().st_size for path in folder.glob(pattern)):
                return size
        if a := shape_of(config := read_config(source, folder)):
            is_narrow = "16" in str(config.get("dtype") or config.get("torch_dtype"))
            return (a.parameters + a.d_vocab_out * a.d_model) * (2 if is_narrow else 4)
    return 0
