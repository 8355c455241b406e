"""Text files, however an editor or a spreadsheet saved them."""

import gzip
import json
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from misrank.core.errors import MisrankError

MAX_BYTES = 100 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel on Windows saves plain CSV as the last


def check_file(path: Path) -> None:
    if not path.is_file():
        raise MisrankError(f"{path} is not a file. Check its name.")
    check_size(path, path.stat().st_size)


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise MisrankError(
            f"{path} has {size / 2**20:.0f} MB, and the limit is {MAX_BYTES // 2**20} MB. Give a "
            "smaller file."
        )


def read_bytes(path: Path) -> bytes:
    check_file(path)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise MisrankError(f"{path} is cut short or damaged. Copy it again.") from None
    if len(data) > MAX_BYTES:
        raise MisrankError(f"{path} unpacks to over {MAX_BYTES // 2**20} MB. Give a sample.")
    return data


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))[0]


def decode(path: Path, data: bytes) -> tuple[str, list[str]]:
    """With composed accents and plain line ends, which a tokenizer would see. Then any notes."""
    if data.startswith(b"PK\x03\x04"):
        raise MisrankError(f"{path} is a workbook or an archive. Save it as text.")
    # In order of preference: left to choose, the library takes some good UTF-8 for Windows-1252.
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    texts = {name: str(reading) for reading in readings for name in reading.could_be_from_charset}
    if not data.decode("utf-8", "ignore").isascii():  # a file with any real UTF-8 is not Windows'
        texts.pop("cp1252", None)
    if (name := next((name for name in _ENCODINGS if name in texts), None)) is None:
        line = data.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise MisrankError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.")
    if "\0" in texts[name]:
        raise MisrankError(f"{path} is not a text file. Save it as UTF-8.")
    text = unicodedata.normalize("NFC", texts[name]).replace("\r\n", "\n").replace("\r", "\n")
    if name != "cp1252" or not (odd := re.search(r".{0,35}[^\x00-\x7f].{0,35}", text)):
        return text, []
    return text, [
        f"{path.name} is not UTF-8, so it was read as Windows-1252. If this looks wrong, save it "
        f"as UTF-8: {odd[0]!r}."
    ]


def parse_json(where: str, text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError) as error:
        raise MisrankError(f"{where} is not valid JSON ({error}). Correct it.") from None


def content_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are left without `#` comments."""
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, start=1) if line]


def word_lists(folder: Path, names: Iterable[str]) -> dict[str, list[str]]:
    return {name: read_words(folder / f"resources/words/{name}.txt") for name in names}


def read_words(path: Path) -> list[str]:
    """Words separated by white space, commas or semicolons."""
    text = " ".join(line for _, line in content_lines(read_text(path)))
    return text.replace(",", " ").replace(";", " ").split()
