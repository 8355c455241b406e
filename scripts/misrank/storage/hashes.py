"""The hashes of files. A large one is read again only once something about it has changed."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from misrank.core.formats import Format

FORMAT = Format("hash", 1)
LARGE_BYTES = 2**20
# A file system's clock is coarse, so a file that has just changed can change again unnoticed.
_SETTLED_SECONDS = 2


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def signature(path: Path) -> list[int]:
    """It differs after any write, whatever date the file is given: no program can set a ctime."""
    stat = path.stat()
    links = [part.lstat().st_ctime_ns for part in (path, *path.parents) if part.is_symlink()]
    return [stat.st_ctime_ns, stat.st_size, stat.st_mtime_ns, stat.st_ino, *links]


class Hashes:
    """`folder` has a small file for each large one, so that jobs can write there side by side."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._new: dict[Path, dict[str, object]] = {}

    def of(self, path: Path) -> str | None:
        """None if there is no such file."""
        try:
            now, before = time.time(), signature(path)
            note = self._folder / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()}.json"
            with suppress(OSError, ValueError, KeyError):
                if (known := self._new.get(note) or FORMAT.read_json(note))["signature"] == before:
                    return str(known["sha256"])
            digest = sha256(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if before[1] >= LARGE_BYTES and now - before[0] / 1e9 > _SETTLED_SECONDS:
            self._new[note] = {"signature": before, "sha256": digest}
        return digest

    def save(self) -> None:
        with suppress(OSError):  # it only saves time
            for note, known in self._new.items():
                self._folder.mkdir(exist_ok=True)
                FORMAT.write_json(note, known)
