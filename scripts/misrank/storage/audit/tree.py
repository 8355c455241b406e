"""A lineage as text, and as JSON."""

import json
import textwrap
from functools import cache
from typing import Any

from rich.text import Text
from rich.tree import Tree

from misrank.core.formats import Format
from misrank.core.wording import counted, some_of
from misrank.storage.audit.lineage import ELSEWHERE, FAULTS, LEFT_OUT, File, Lineage, settings_of
from misrank.storage.plain import plain_text
from misrank.storage.provenance import Record

_WIDTH = 80  # of a paragraph, beside the branches
_REMARKS = {status: words.upper() for status, words in FAULTS.items()}
_REMARKS[ELSEWHERE] = "not on this machine, so not checked"
_REMARKS[LEFT_OUT] = "left out of the archive"


def as_json(lineage: Lineage) -> dict[str, Any]:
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
    away = sum(file.status == ELSEWHERE for file in lineage.files)
    note = f" Not checked: {counted(away, 'file')} from outside the results folder." * bool(away)
    left = sum(file.status == LEFT_OUT for file in lineage.files)
    note += f" The archive has only the hashes of {left:,} more." * bool(left)
    return f"All {len(lineage.files) - away - left:,} files match their hashes.{note}"


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _settings(record: Record) -> str:
    values = settings_of(record)
    values |= {key: record[key] for key in ("seeds", "hub", "first_token") if key in record}
    return "; ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in values.items())


def _place(record: Record) -> str:
    commit = [f"commit {record['commit']}"] if record.get("commit") else []
    versions = (f"{package} {version}" for package, version in record["versions"].items())
    return ", ".join([record["device"], record["platform"], *commit, *versions])


def _text(lines: list[str]) -> Text:
    return Text("\n".join(map(printable, lines)))


def _wrapped(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [indent + line for line in lines]
