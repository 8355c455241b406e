"""From a user's prompt file to frozen prompts."""

from pathlib import Path
from typing import Literal, NamedTuple

from tokenizers import Tokenizer

from misrank.models.architecture import Architecture
from misrank.tasks.files.dealing import deal, deal_whole
from misrank.tasks.files.encoding import encode_prompts
from misrank.tasks.files.prompt_file import PromptFile, read_prompt_file
from misrank.tasks.frozen import Donors, FrozenPrompts


class Reading(NamedTuple):
    answers: Literal["auto", "as_typed", "greater_than"]
    seed: int
    discovery_share: float
    donor_draws: int
    purpose: Literal["splits", "curves", "curves with a bank"] = "splits"


def freeze_file(
    path: Path,
    seen: Path | None,
    reading: Reading,
    tokenizer: Tokenizer,
    architecture: Architecture,
) -> FrozenPrompts:
    files = read_prompt_file(path), read_prompt_file(seen) if seen else None
    return freeze_rows(*files, reading, tokenizer, architecture)


def freeze_rows(
    file: PromptFile,
    seen: PromptFile | None,
    reading: Reading,
    tokenizer: Tokenizer,
    architecture: Architecture,
) -> FrozenPrompts:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    prompts, notes = encode_prompts(file, tokenizer, architecture, reading.answers, seen)
    dealing = reading.seed, reading.discovery_share, reading.donor_draws
    if reading.purpose == "splits":
        splits, more = deal(file.path, prompts, *dealing)
    else:
        splits, more = deal_whole(file.path, prompts, *dealing, reading.purpose != "curves")
    donors: Donors = "counterfactual" if file.has_donors else "rings"
    return FrozenPrompts(splits, [-1], reading.answers == "greater_than", notes + more, donors)
