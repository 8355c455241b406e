"""The files of `attn-only-4l`, which predates the Hugging Face layout."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError

REPOSITORIES = {"attn-only-4l": "NeelNanda/Attn_Only_4L512W_C4_Code"}
WEIGHTS = "*final.pth"
INDENT, INDENT_ID = "\n   ", 477


def is_legacy(name: str) -> bool:
    if Path(name).is_dir():
        return any(Path(name).glob(WEIGHTS))
    return name in REPOSITORIES or name in REPOSITORIES.values()


def legacy_files(name: str) -> tuple[dict[str, Any], Path, str]:
    """A model's TransformerLens config, its weights, and the name or folder of its tokenizer."""
    from huggingface_hub import snapshot_download

    folder = Path(name)
    if not folder.is_dir():
        patterns = ["config.json", WEIGHTS]
        folder = Path(snapshot_download(REPOSITORIES.get(name, name), allow_patterns=patterns))
    given = json.loads((folder / "config.json").read_bytes())
    shape = "d_model n_layers d_mlp d_head n_heads n_ctx d_vocab act_fn attn_only"
    config = {key: given[key] for key in shape.split()} | {
        "normalization_type": given.get("normalization", given.get("normalization_type")),
        "final_rms": given.get("final_rms", False),
        "positional_embedding_type": "shortformer" if given.get("shortformer_pos") else "standard",
    }
    tokenizer = str(folder) if (folder / "tokenizer.json").is_file() else given["tokenizer_name"]
    return config, min(folder.glob(WEIGHTS)), tokenizer


def as_trained(tokenizer_json: str) -> str:
    """The tokenizer as it behaved in training, when a newline and three spaces were one token.

    It lists runs of spaces as added tokens. Old versions of `tokenizers` ignored those, and since
    0.14 they split every indent.
    """
    contents = json.loads(tokenizer_json)
    contents["added_tokens"] = [t for t in contents["added_tokens"] if t["content"].strip()]
    repaired = json.dumps(contents)
    ids = Tokenizer.from_str(repaired).encode(INDENT, add_special_tokens=False).ids
    if ids != [INDENT_ID]:
        raise MisrankError(
            f"The model was trained with a newline and three spaces as the id {INDENT_ID}, but "
            f"this tokenizer gives {ids}. Use NeelNanda/gpt-neox-tokenizer-digits."
        )
    return repaired
