"""Follow a file's provenance records to their sources, checking every hash."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError, nearest
from misrank.storage.provenance import FORMAT, Ledger, sha256

Record = dict[str, Any]
OK, ELSEWHERE = "ok", "elsewhere"
FAULTS = {
    "missing": "is missing",
    "changed": "has changed",
    "remade": "was made again after it was read",
    "unrecorded": "has no readable provenance record",
}
_KEYS = {"sha256", "inputs", "rule", "settings", "code", "started", "folders"}
_KEYS |= {"device", "platform", "versions"}


@dataclass
class File:
    path: str  # within the results if it was made there, and otherwise where it was looked for
    sha256: str | None  # as it was when it was used
    status: str
    record: Record | None = None
    inputs: list["File"] = field(default_factory=list, repr=False)


def locate(table: str) -> tuple[Path, Path]:
    """The results folder, and the file within it. A bare name is a table of this folder's study."""
    given = Path(table).expanduser()
    tries = [given]
    if len(given.parts) == 1:
        name = given if given.suffix else f"{given}.csv"
        tries += [Path(folder, "tables", name) for folder in ("results", ".")]
    for path in map(Path.resolve, tries):
        for results in path.parents:
            if Ledger(results).record_path(path).is_file():
                return results, path.relative_to(results)
    if found := next((path for path in tries if path.exists()), None):
        raise MisrankError(
            f"{found} has no provenance record. Name a file inside a results folder, which must "
            "still have its folder `provenance`."
        )
    others = [other.name for path in tries for other in path.parent.glob("*.csv")]
    hint = nearest(tries[-1].name, others) or " Name one such as results/tables/misranking.csv."
    raise MisrankError(f"There is no file {table}.{hint}")


class Lineage:
    """`files` holds each file once for each version of it that was used, the table first."""

    def __init__(self, results: Path, table: Path, resources: Path) -> None:
        self.results, self._resources = results, resources
        self._hash = cache(lambda path: sha256(path) if path.is_file() else None)
        self._found: dict[tuple[str, str | None], File] = {}
        self.table = self._made(str(table), None)
        self.files = list(self._found.values())
        self.faults = list(
            dict.fromkeys(f"{f.path} {FAULTS[f.status]}" for f in self.files if f.status in FAULTS)
        )

    def _made(self, name: str, used: str | None) -> File:
        if (name, used) in self._found:
            return self._found[name, used]
        record, now = self._record(name), self._hash(self.results / name)
        recorded = record["sha256"] if record else None
        file = self._found[name, used] = File(name, used or recorded, OK)
        if now is None:
            file.status = "missing"
        elif file.sha256 not in (None, now):
            file.status = "remade" if now == recorded else "changed"
        elif now != recorded:
            file.status = "unrecorded"
        if record and recorded == file.sha256:  # otherwise it tells of another version
            file.record = record
            file.inputs = [
                self._made(source["path"], source["sha256"])
                if source["in_results"]
                else self._given(source["path"], source["sha256"], record)
                for source in record["inputs"]
            ]
        return file

    def _record(self, name: str) -> Record | None:
        try:
            record = FORMAT.read_json(Ledger(self.results).record_path(self.results / name))
        except (OSError, ValueError):
            return None
        return record if record.keys() >= _KEYS else None

    def _given(self, name: str, used: str, reader: Record) -> File:
        """A file from outside the results. It may have been moved along with them, or left."""
        then = reader["folders"]
        original = Path(then["working"], name)
        beside = os.path.normpath(self.results / os.path.relpath(original, then["results"]))
        shipped = [
            self._resources / own for own in reader.get("resource_hashes", ()) if name.endswith(own)
        ]
        is_moved = self.results != Path(then["results"])
        places = [Path(beside)] * is_moved + [original, *shipped]
        if path := next((place for place in places if place.is_file()), None):
            status = OK if self._hash(path) == used else "changed"
        else:
            path, status = original, ELSEWHERE if is_moved else "missing"
        return self._found.setdefault((str(path), used), File(str(path), used, status))
