"""From a user's prompt file to frozen prompts."""

from pathlib import Path
from typing import Literal, NamedTuple

from tokenizers import Tokenizer

from misrank.models.architecture import Architecture
from misrank.tasks.files.dealing import deal
from misrank.tasks.files.encoding import encode_prompts
from misrank.tasks.files.prompt_file import read_prompt_file
from misrank.tasks.frozen import FrozenPrompts


class Reading(NamedTuple):
    answers: Literal["auto", "as_typed", "greater_than"]
    seed: int
    discovery_share: float
    donor_draws: int


def freeze_file(
    path: Path,
    seen: Path | None,
    reading: Reading,
    tokenizer: Tokenizer,
    architecture: Architecture,
) -> FrozenPrompts:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    file, seen_file = read_prompt_file(path), read_prompt_file(seen) if seen else None
    prompts, notes = encode_prompts(file, tokenizer, architecture, reading.answers, seen_file)
    splits, more = deal(path, prompts, reading.seed, reading.discovery_share, reading.donor_draws)
    return FrozenPrompts(splits, [-1], reading.answers == "greater_than", notes + more)
