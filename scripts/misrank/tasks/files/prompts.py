"""From a user's prompt file to frozen prompts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from misrank.models.architecture import Architecture
from misrank.tasks.files.dealing import deal
from misrank.tasks.files.encoding import encode_prompts
from misrank.tasks.files.prompt_file import read_prompt_file
from misrank.tasks.frozen import FrozenPrompts


def freeze_file(
    files: Mapping[str, Path],
    settings: Mapping[str, Any],
    tokenizer: Tokenizer,
    architecture: Architecture,
) -> FrozenPrompts:
    """`files` has `prompt_file`, and perhaps `seen_file`."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    file = read_prompt_file(files["prompt_file"])
    seen = read_prompt_file(files["seen_file"]) if "seen_file" in files else None
    prompts, notes = encode_prompts(file, tokenizer, architecture, settings["answers"], seen)
    options = settings["seed"], settings["discovery_share"], settings["donor_draws"]
    splits, more = deal(file.path, prompts, *options)
    is_semantic = settings["answers"] == "greater_than"
    return FrozenPrompts(splits, [-1], is_semantic, notes + more)
