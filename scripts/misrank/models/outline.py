"""A model's shape and tokenizer without its weights, to check users' files before heavy work."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.models.architecture import Architecture
from misrank.models.checkpoint import check_files
from misrank.models.legacy import is_legacy
from misrank.models.sources import WEIGHTS, fetch, is_export, read_config
from misrank.models.tokens import read_tokenizer


def outline(name: str) -> tuple[Architecture, Tokenizer] | None:
    """None for a model whose files are too unusual to tell. Its export then does the checking."""
    if is_export(name):
        tokenizer = read_tokenizer(Path(name, "tokenizer.json"))
        return Architecture.read(Path(name, "architecture.json")), tokenizer
    config = read_config(name, folder := fetch(name))
    if is_legacy(config):
        return None
    check_files(name, folder)
    if (shape := shape_of(config)) and (folder / "tokenizer.json").is_file():
        return shape, read_tokenizer(folder / "tokenizer.json")
    return None


def checkpoint_bytes(name: str) -> int:
    """Of all its weights' files, or if they are yet to be fetched, by its config. 0 if unknown."""
    with suppress(MisrankError):
        folder = fetch(name)
        for pattern in (*WEIGHTS, "weights.safetensors"):
            if size := sum(path.stat().st_size for path in folder.glob(pattern)):
                return size
        if a := shape_of(config := read_config(name, folder)):
            is_narrow = "16" in str(config.get("dtype") or config.get("torch_dtype"))
            return (a.parameters + a.d_vocab_out * a.d_model) * (2 if is_narrow else 4)
    return 0


def shape_of(config: Mapping[str, Any]) -> Architecture | None:
    config = config.get("text_config") or config

    def value(*keys: str) -> int:
        return int(next(config[key] for key in keys if config.get(key) is not None))

    try:
        heads, width = value("n_head", "num_attention_heads"), value("n_embd", "hidden_size")
        return Architecture(
            n_layers=value("n_layer", "num_hidden_layers"),
            n_heads=heads,
            d_model=width,
            d_head=config.get("head_dim") or width // heads,
            d_mlp=config.get("intermediate_size") or config.get("n_inner") or 4 * width,
            d_vocab=value("vocab_size"),
            d_vocab_out=value("vocab_size"),
            n_ctx=value("n_positions", "max_position_embeddings"),
            gated_mlp="rms_norm_eps" in config,
            parallel=config.get("use_parallel_residual", config.get("model_type") == "gpt_neox"),
            bos_token_id=config.get("bos_token_id"),
        )
    except (StopIteration, TypeError, ValueError, ZeroDivisionError):
        return None
