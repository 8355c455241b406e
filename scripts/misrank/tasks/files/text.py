"""Text files, however an editor or a spreadsheet saved them."""

import codecs
import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError

MAX_BYTES = 100 * 2**20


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
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        # Excel on Windows saves plain CSV as Windows-1252. A file with any real UTF-8 is not that.
        is_windows = not is_utf16 and data.decode("utf-8", "ignore").isascii()
        text = data.decode("cp1252", "replace") if is_windows else "\ufffd"
        if "\ufffd" in text:
            line = data[: error.start].count(b"\n") + 1
            raise MisrankError(
                f"{path}, line {line}: this is not UTF-8. Save it as UTF-8."
            ) from None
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


def read_words(path: Path) -> list[str]:
    """Words separated by white space, commas or semicolons."""
    text = " ".join(line for _, line in content_lines(read_text(path)))
    return text.replace(",", " ").replace(";", " ").split()


def listed(rows: Sequence[int], most: int = 8) -> str:
    """`row 3`, or `rows 3, 5 and 12 more`."""
    shown = ", ".join(map(str, sorted(rows)[:most]))
    more = f" and {len(rows) - most} more" if len(rows) > most else ""
    return f"row{'s' * (len(rows) > 1)} {shown}{more}"
