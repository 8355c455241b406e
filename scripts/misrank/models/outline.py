"""A model's shape and tokenizer without its weights, to check users' files before heavy work."""

import json
from pathlib import Path

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.models.architecture import Architecture
from misrank.models.legacy import is_legacy


def outline(name: str) -> tuple[Architecture, Tokenizer] | None:
    """None for a model whose files are too unusual to tell. Its export then does the checking."""
    if is_legacy(name):
        return None
    if Path(name, "architecture.json").is_file() and Path(name, "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(Path(name, "tokenizer.json")))
        return Architecture.read(Path(name, "architecture.json")), tokenizer
    try:
        config = json.loads(_fetch(name, "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise MisrankError(
            f"The model {name!r} is neither a folder with a config.json nor a repository that "
            "could be fetched. Check the name, the network and your access to it, or give a "
            "local folder instead."
        ) from error

    def value(*keys: str) -> int:
        return next(config[key] for key in keys if config.get(key) is not None)

    try:
        heads, width = value("n_head", "num_attention_heads"), value("n_embd", "hidden_size")
        architecture = Architecture(
            n_layers=value("n_layer", "num_hidden_layers"),
            n_heads=heads,
            d_model=width,
            d_head=config.get("head_dim") or width // heads,
            d_mlp=config.get("intermediate_size") or 4 * width,
            d_vocab=value("vocab_size"),
            d_vocab_out=value("vocab_size"),
            n_ctx=value("n_positions", "max_position_embeddings"),
            parallel=config.get("use_parallel_residual", config.get("model_type") == "gpt_neox"),
            bos_token_id=config.get("bos_token_id"),
        )
        return architecture, Tokenizer.from_file(str(_fetch(name, "tokenizer.json")))
    except Exception:  # `tokenizers` raises nothing more specific
        return None


def _fetch(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file))
