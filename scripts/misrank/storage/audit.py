"""`misrank audit`: follow a file's provenance records to their sources, checking every hash."""

import json
import os
import re
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rich.text import Text
from rich.tree import Tree

from misrank.core.errors import MisrankError, nearest
from misrank.core.formats import Format
from misrank.core.paths import absolute, workflow_folder
from misrank.core.wording import counted, some_of
from misrank.storage.hashes import sha256
from misrank.storage.manifest import Manifest, has_manifest
from misrank.storage.plain import plain_text
from misrank.storage.provenance import Ledger, Provenance

OK, NOT_ON_THIS_MACHINE, LEFT_OUT = "ok", "elsewhere", "left_out"
FAULTS = {
    "missing": "is missing",
    "changed": "has changed",
    "remade": "was made again after it was read",
    "unrecorded": "has no readable provenance record",
}
_READERS = ("read_circuit", "read_prompts", "export_model", "import_case")  # of users' files


@dataclass(eq=False)
class File:
    path: str  # within the results if it was made there, and otherwise where it was looked for
    sha256: str | None  # as it was when it was used
    status: str
    in_results: bool = False
    record: Provenance | None = None
    inputs: list["File"] = field(default_factory=list, repr=False)


def settings_of(record: Provenance) -> Provenance:
    """Without the step's files, which the first release listed among them."""
    return {k: v for k, v in record["settings"].items() if k not in ("files", "resources")}


def locate(table: str) -> tuple[Path, Path]:
    """The results folder, and the file within it. A bare name is a table of this folder's study."""
    given = Path(table).expanduser()
    candidates = [given]
    if len(given.parts) == 1:
        name = given if given.suffix else f"{given}.csv"
        candidates += [Path(folder, "tables", name) for folder in ("results", ".")]
    for path in map(Path.resolve, candidates):
        for results in path.parents:
            if Ledger(results).record_path(str(path.relative_to(results))).is_file():
                return results, path.relative_to(results)
    if existing := next((path for path in candidates if path.exists()), None):
        raise MisrankError(
            f"{existing} has no provenance record. Name a file inside a results folder, which must "
            "still have its folder `provenance`."
        )
    others = [other.name for path in candidates for other in path.parent.glob("*.csv")]
    hint = (
        nearest(candidates[-1].name, others) or " Name one such as results/tables/misranking.csv."
    )
    raise MisrankError(f"There is no file {table}.{hint}")


class Lineage:
    """`files` holds each file once for each version of it that was used, the table first."""

    def __init__(self, results: Path, *tables: Path) -> None:
        self.results, self._ledger = results, Ledger(results)
        self._hash = cache(lambda path: sha256(path) if path.is_file() else None)
        self._visited: dict[tuple[str, str | None], File] = {}
        self._archive = Manifest.read(results) if has_manifest(results) else None
        # All of an archive is checked, and not only what the table came from.
        packed = self._archive.faults(results) if self._archive else ()
        self.archive_faults = [f"{name} {FAULTS[status]}" for name, status in packed]
        self.table, *_ = [self._made(str(table), None) for table in tables]
        self.files = list(self._visited.values())
        file_faults = (f"{f.path} {FAULTS[f.status]}" for f in self.files if f.status in FAULTS)
        self.faults = list(dict.fromkeys([*file_faults, *self.archive_faults]))

    def _made(self, name: str, used: str | None) -> File:
        if (name, used) in self._visited:
            return self._visited[name, used]
        record, now = self._ledger.record(name), self._hash(self.results / name)
        recorded = record["sha256"] if record else None
        file = self._visited[name, used] = File(name, used or recorded, OK, in_results=True)
        if now is None:
            left_out = self._archive.left_out if self._archive else {}
            file.status = LEFT_OUT if (name, file.sha256) in left_out.items() else "missing"
        elif file.sha256 not in (None, now):
            file.status = "remade" if now == recorded else "changed"
        elif now != recorded:
            file.status = "unrecorded"
        if record and recorded == file.sha256:  # otherwise it tells of another version
            file.record = record
            file.inputs = [self._source(source, record) for source in record["inputs"]]
        return file

    def _source(self, source: Provenance, reader: Provenance) -> File:
        if source["in_results"]:
            return self._made(source["path"], source["sha256"])
        if self._archive:
            key = source["path"], source["sha256"]
            return self._visited.setdefault(key, File(*key, LEFT_OUT))
        # The first release took a cache without a record for a file from outside.
        folders = reader["folders"]
        name = os.path.relpath(
            absolute(Path(folders["working"], source["path"])), folders["results"]
        )
        if "name" not in source and name.startswith("tasks/") and reader["rule"] not in _READERS:
            return self._made(name, source["sha256"])
        return self._given(source, name, reader)

    def _given(self, source: Provenance, from_results: str, reader: Provenance) -> File:
        """A file from outside the results. It may have been moved along with them, or left."""
        folders, used = reader["folders"], source["sha256"]
        original = absolute(Path(folders["working"], source["path"]))
        ours = [name for name in reader.get("resource_hashes", ()) if str(original).endswith(name)]
        ours += re.findall("^resources/(.*)", source.get("name", ""))
        is_moved = self.results != Path(folders["results"])
        places = [original]
        if is_moved:
            places.insert(0, Path(os.path.normpath(self.results / from_results)))
        places += [workflow_folder() / "resources" / name for name in ours]
        if path := next((place for place in places if place.is_file()), None):
            status = OK if self._hash(path) == used else "changed"
        else:  # a later misrank need not ship all the files of an earlier one
            path, status = original, NOT_ON_THIS_MACHINE if is_moved or ours else "missing"
        return self._visited.setdefault((str(path), used), File(str(path), used, status))


_WIDTH = 80  # of a paragraph, beside the branches
_REMARKS = {status: words.upper() for status, words in FAULTS.items()}
_REMARKS[NOT_ON_THIS_MACHINE] = "not on this machine, so not checked"
_REMARKS[LEFT_OUT] = "left out of the archive"


def _as_json(lineage: Lineage) -> dict[str, Any]:
    """Flat, since many files share their inputs."""
    files = [
        {"path": file.path, "sha256": file.sha256, "status": file.status, "record": file.record}
        for file in lineage.files
    ]
    where = {"results": str(lineage.results), "table": lineage.table.path}
    return Format("audit", 1).stamp | where | {"ok": not lineage.faults, "files": files}


def as_text(lineage: Lineage) -> str:
    places: dict[str, int] = {}
    shown: set[File] = set()

    @cache
    def height(file: File) -> int:
        return 1 + max(map(height, file.inputs), default=0)

    def branch(file: File) -> Tree:
        shown.add(file)
        lines = [f"{file.path}  {(file.sha256 or '')[:12]}  {_REMARKS.get(file.status, '')}"]
        if record := file.record:
            place = places.setdefault(_place(record), len(places) + 1)
            job = f"{record['rule']}, code {record['code']}, {record['started']}, on [{place}]"
            lines += _wrapped(job, "  ") + _wrapped(_settings(record), "  ")
        tree, seen = Tree(_text(lines)), []
        # The longest history first, so that the tree reads from the table back to the weights.
        for source in sorted(file.inputs, key=height, reverse=True):
            if source in shown:
                seen.append(source.path)
            else:
                tree.children.append(branch(source))
        if seen:
            tree.add(_text(_wrapped(f"as above: {some_of(seen, 8)}", "")))
        return tree

    lines = [plain_text(branch(lineage.table))]
    for place, number in places.items():
        lines += ["", *map(printable, _wrapped(f"[{number}] {place}", ""))]
    return "\n".join(lines)


def verdict(lineage: Lineage) -> str:
    if lineage.faults:
        ending = f"So {lineage.table.path} can't be traced to the files that are here now."
        return "\n".join([*(f"{printable(fault)}." for fault in lineage.faults), ending])
    absent = sum(file.status == NOT_ON_THIS_MACHINE for file in lineage.files)
    left_out = sum(file.status == LEFT_OUT for file in lineage.files)
    text = f"All {len(lineage.files) - absent - left_out:,} files match their hashes."
    if absent:
        text += f" Not checked: {counted(absent, 'file')} from outside the results folder."
    if left_out:
        text += f" The archive has only the hashes of {left_out:,} more."
    return text


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _settings(record: Provenance) -> str:
    values = settings_of(record)
    values |= {key: record[key] for key in ("seeds", "hub", "first_token") if key in record}
    return "; ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in values.items())


def _place(record: Provenance) -> str:
    commit = [f"commit {record['commit']}"] if record.get("commit") else []
    versions = (f"{package} {version}" for package, version in record["versions"].items())
    return ", ".join([record["device"], record["platform"], *commit, *versions])


def _text(lines: list[str]) -> Text:
    return Text("\n".join(map(printable, lines)))


def _wrapped(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]


def _of_a_row(lineage: Lineage, table: Path, filters: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """As text, and as further keys of the JSON."""
    from misrank.storage import audit_cell, audit_row  # pandas is slow to import

    row = audit_row.find_row(table, filters)
    if table.stem in audit_cell.TABLES:
        cell = {key: row[key] for key in audit_cell.KEYS if key in row}
        pairs = audit_cell.pairs_behind(lineage, cell)
        where = " ".join(f"{key}={value}" for key, value in cell.items())
        wrong = pairs["outcome"] == "misranked"
        count = f"{wrong.sum():,} of {len(pairs):,} pairs are misranked"
        # Only misrankings are tested, and "False" would call a right order noise.
        marked = pairs.assign(supported=pairs["supported"].astype(str).where(wrong, ""))
        listed = marked.to_string(index=False) + "\n\n" if len(pairs) else ""
        return f"{listed}{where}\n{count}.", {"cell": cell, "pairs": pairs.to_dict("records")}
    cell = {key: value for key, value in row.items() if value == value}  # not the empty ones
    shown = "\n".join(printable(f"{key}: {value}") for key, value in cell.items())
    if not (behind := audit_row.rows_behind(lineage, table, row)):
        return f"{as_text(lineage)}\n\nThose files give the row:\n{shown}", {"cell": cell}
    about, rows = behind
    listed = "\n".join(map(printable, rows.to_string(index=False).splitlines()))
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    return f"{listed}\n\nThose are {about}, behind the row:\n{shown}", {
        "cell": cell,
        "rows": records,
    }


def audit(table: str, filters: Sequence[str] | None, as_json: bool) -> int:
    results, path = locate(table)
    lineage = Lineage(results, path)
    report = _as_json(lineage)
    if filters is None:
        text = as_text(lineage)
    elif lineage.faults:  # the pairs that are here now may not be the ones that were counted
        text = "The cell's pairs are not listed, since its files don't check out."
    else:
        text, more = _of_a_row(lineage, results / path, filters)
        report |= more
    print(json.dumps(report, indent=1) if as_json else f"{text}\n", flush=True)
    print(verdict(lineage), file=sys.stderr if as_json or lineage.faults else sys.stdout)
    return int(bool(lineage.faults))
