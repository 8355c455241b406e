"""The name and version that every stored file carries."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from misrank.errors import MisrankError

# A version goes up only together with a reader, or a migration, for all the earlier ones.
VERSIONS = {
    "activations": 1,
    "architecture": 1,
    "bootstrap": 1,
    "circuits": 1,
    "logits": 1,
    "pairs": 1,
    "prompts": 1,
    "provenance": 1,
    "scores": 1,
    "weights": 1,
}


class UnreadableFileError(MisrankError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}. Delete it and run snakemake again to rebuild it.")


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"misrank.{kind}", "format_version": VERSIONS[kind]}


def check_stamp(path: Path, kind: str, found: Mapping[str, Any]) -> None:
    if found.get("format") != f"misrank.{kind}":
        raise UnreadableFileError(path, f"is not a misrank {kind} file")
    version = int(found["format_version"])
    if version > VERSIONS[kind]:
        raise UnreadableFileError(
            path, f"has format version {version}, which needs a newer misrank than this one"
        )


def read_json(path: Path, kind: str) -> dict[str, Any]:
    """The contents of a stamped JSON file, without the stamp."""
    try:
        contents = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UnreadableFileError(path, "is cut short or damaged") from error
    check_stamp(path, kind, contents)
    return {key: value for key, value in contents.items() if key not in stamp(kind)}
