"""Where each output came from: `provenance/PATH.json` beside the other results."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from misrank.core.formats import Format, UnreadableFileError
from misrank.storage.atomic import atomic

FORMAT = Format("provenance", 1)
_PACKAGES = (
    "misrank snakemake torch transformer-lens transformers tokenizers safetensors numpy pandas "
    "h5py matplotlib"
)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES.split():
        try:
            found[package] = version(package)
        except ImportError:  # run from a checkout that is not installed
            found[package] = "not installed"
    return found


@dataclass(frozen=True)
class Ledger:
    """The records of one results folder. Paths within it are relative, so it can be moved."""

    results: Path

    def record_path(self, path: Path) -> Path:
        return self.results / "provenance" / f"{path.relative_to(self.results)}.json"

    def _holds(self, path: Path) -> bool:
        # Every relative path is "relative to" the folder `.`, even one that leaves it.
        return (
            path.is_relative_to(self.results)
            and not path.relative_to(self.results).is_absolute()
            and ".." not in path.relative_to(self.results).parts
        )

    def describe_inputs(self, paths: Iterable[Path]) -> dict[str, Any]:
        """Each input's hash, checked against its own record, and the weights behind them all."""
        inputs = []
        weights: dict[str, str] = {}
        for path in paths:
            digest, inside = sha256(path), self._holds(path)
            made_here = inside and self.record_path(path).exists()
            if made_here:
                record = FORMAT.read_json(self.record_path(path))
                if record["sha256"] != digest:
                    raise UnreadableFileError(path, "was cut short or changed after it was written")
                weights |= record["weights"]
            name = path.relative_to(self.results) if made_here else path
            inputs.append({"path": str(name), "in_results": made_here, "sha256": digest})
        return {"inputs": inputs, "weights": weights}

    def write(self, path: Path, contents: Path, record: Mapping[str, Any]) -> None:
        """Record that `path`, now still under the name `contents`, was made as `record` says."""
        own = {"path": str(path.relative_to(self.results)), "sha256": sha256(contents)}
        with atomic(self.record_path(path)) as temporary:
            FORMAT.write_json(temporary, {**own, **record})
