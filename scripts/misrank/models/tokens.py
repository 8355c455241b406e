"""A model's tokenizer, set up to give the tokens that the model sees in running text."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from misrank.core.errors import MisrankError
from misrank.models.architecture import Architecture


def open_tokenizer(text: str) -> Tokenizer:
    """Whatever padding or truncation it was saved with is turned off."""
    tokenizer = Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return open_tokenizer(path.read_text("utf-8"))
    except Exception as error:  # `tokenizers` raises nothing more specific
        raise MisrankError(
            f"{path} is missing or damaged. Save the model's tokenizer there, with "
            "`tokenizer.save_pretrained`."
        ) from error


def as_in_its_file(tokenizer: Any) -> str:
    """As JSON, with the file's rules for splitting text in place of its Hugging Face class's."""
    from huggingface_hub import try_to_load_from_cache

    contents = json.loads(tokenizer.backend_tokenizer.to_str())
    origin = tokenizer.name_or_path
    with suppress(OSError, ValueError):  # one that was built in memory has no file
        is_local = Path(origin).is_dir()
        path = Path(origin, "tokenizer.json")
        if not is_local:
            path = Path(str(try_to_load_from_cache(origin, "tokenizer.json")))
        saved = json.loads(path.read_bytes())
        if origin and saved["model"]["vocab"] == contents["model"]["vocab"]:
            contents = saved | {"added_tokens": contents["added_tokens"]}
    return json.dumps(contents)


def token_texts(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    """Each token as it stands in a text, since SentencePiece drops a space at the start."""
    pieces = [tokenizer.decode([token], skip_special_tokens=False) for token in ids]
    twice = [tokenizer.decode([token, token], skip_special_tokens=False) for token in ids]
    return [both[len(one) :] or one for one, both in zip(pieces, twice, strict=True)]


@lru_cache(maxsize=1)  # it takes a tenth of a second, and a file is read several times
def continuing(tokenizer: Tokenizer) -> Tokenizer:
    """For text in the middle of a prompt. SentencePiece would put a space before it."""

    def without_space(part: Any) -> Any:
        if isinstance(part, list):
            return [without_space(element) for element in part]
        if not isinstance(part, dict):
            return part
        never = {"add_prefix_space": False, "prepend_scheme": "never", "prepend": ""}
        return {key: never.get(key, without_space(value)) for key, value in part.items()}

    contents = json.loads(tokenizer.to_str())
    changed = {key: without_space(contents[key]) for key in ("normalizer", "pre_tokenizer")}
    is_same = changed.items() <= contents.items()
    return tokenizer if is_same else Tokenizer.from_str(json.dumps(contents | changed))


def first_token(architecture: Architecture, tokenizer: Tokenizer) -> str | None:
    """What every prompt starts with."""
    first = architecture.bos_token_id
    return None if first is None else tokenizer.id_to_token(first)


def first_token_notes(architecture: Architecture, tokenizer: Tokenizer) -> list[str]:
    """A tokenizer's own BOS goes without saying."""
    if (token := first_token(architecture, tokenizer)) is None:
        return ["No BOS was put before the prompts."]
    if not architecture.lacks_bos:
        return []
    return [
        f"This tokenizer has no BOS, so {token} was put before each prompt. EAP-IG and MIB put a "
        "token first too, and TransformerLens does not. `--bos none` puts nothing there."
    ]
