"""Text files, however an editor or a spreadsheet saved them."""

import json
import math
import unicodedata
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
    if (size := path.stat().st_size) > MAX_BYTES:
        raise MisrankError(
            f"{path} has {size / 2**20:.0f} MB, and the limit is {MAX_BYTES // 2**20} MB. Give a "
            "smaller file."
        )


def read_text(path: Path) -> str:
    """With composed accents and plain line ends, since a tokenizer would see the difference."""
    check_file(path)
    data = path.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        raise MisrankError(f"{path} is a workbook or an archive. Save it as CSV.")
    # In order of preference: left to choose, the library takes some good UTF-8 for Windows-1252.
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    texts = {name: str(reading) for reading in readings for name in reading.could_be_from_charset}
    if not data.decode("utf-8", "ignore").isascii():  # a file with any real UTF-8 is not Windows'
        texts.pop("cp1252", None)
    if (text := next((texts[name] for name in _ENCODINGS if name in texts), None)) is None:
        line = data.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise MisrankError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.")
    if "\0" in text:
        raise MisrankError(f"{path} is not a text file. Save it as UTF-8.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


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
