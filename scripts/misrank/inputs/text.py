"""Text files, however an editor or a spreadsheet saved them."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import chardet

from misrank.core.errors import MisrankError
from misrank.core.wording import in_bytes

MAX_BYTES = 100 * 10**6
MAX_CIRCUIT_BYTES = 4 * 10**9  # MIB's JSON takes about 3 GB for a Llama of 70 billion parameters
# A spreadsheet's errors, such as #N/A, begin no comment.
_COMMENT = re.compile(r"#(?!N/A\b|DIV/0!|(?:REF|VALUE|NUM|NULL)!|NAME\?).*")


def check_file(path: Path) -> None:
    if path.is_dir():
        raise MisrankError(f"{path} is a folder, and not a file. Name a file in it.")
    if not path.is_file():
        raise MisrankError(f"{path} is not a file. Check its name.")


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise MisrankError(
            f"{path} has {in_bytes(size)}, and the limit is {in_bytes(limit)}. Give a smaller file."
        )


def read_bytes(path: Path, limit: int) -> bytes:
    check_file(path)
    check_size(path, path.stat().st_size, limit)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            data = file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MisrankError(f"{path} is cut short or damaged. Copy it again.") from None
    if len(data) > limit:
        raise MisrankError(f"{path} unpacks to over {in_bytes(limit)}. Give a sample.")
    return data


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    return decode(path, read_bytes(path, limit))[0]


def decode(path: Path, data: bytes) -> tuple[str, str]:
    """With composed accents and plain line ends, which a tokenizer would see. Then its encoding."""
    # The two that are left out would find their escapes in plain ASCII.
    guess = chardet.detect(data, max_bytes=len(data) + 1, exclude_encodings=["hz", "utf-7"])
    try:
        text = data.decode(encoding := guess["encoding"] or "")
    except (LookupError, UnicodeError):
        raise MisrankError(f"{path} is not a text file. Save it as CSV or plain text.") from None
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n"), encoding


def parse_json(where: str, text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise MisrankError(f"{where} is not valid JSON ({error}). Correct it.") from None


def content_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are left without `#` comments."""
    lines = (_COMMENT.sub("", line).strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, start=1) if line]


def word_lists(folder: Path, names: Iterable[str]) -> dict[str, list[str]]:
    return {name: read_words(folder / f"resources/words/{name}.txt") for name in names}


def read_words(path: Path) -> list[str]:
    """Words separated by white space, commas or semicolons."""
    text = " ".join(line for _, line in content_lines(read_text(path)))
    return text.replace(",", " ").replace(";", " ").split()
