"""A lineage as text, and as JSON."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from misrank.report.labels import counted
from misrank.storage.audit.lineage import ELSEWHERE, FAULTS, File, Lineage, Record

_WIDTH = 110
_REMARKS = {status: words.upper() for status, words in FAULTS.items()} | {
    ELSEWHERE: "not on this machine, so not checked"
}


def as_json(lineage: Lineage) -> dict[str, Any]:
    """Flat, since many files share their inputs."""
    files = [
        {"path": file.path, "sha256": file.sha256, "status": file.status, "record": file.record}
        for file in lineage.files
    ]
    return {
        "format": "misrank.audit",
        "format_version": 1,
        "results": str(lineage.results),
        "table": lineage.table.path,
        "ok": not lineage.faults,
        "files": files,
    }


def as_text(lineage: Lineage) -> str:
    places: dict[str, int] = {}
    shown: set[int] = set()
    heights: dict[int, int] = {}

    def height(file: File) -> int:
        if id(file) not in heights:
            heights[id(file)] = 1 + max(map(height, file.inputs), default=0)
        return heights[id(file)]

    def lines(file: File, branch: str, indent: str) -> Iterator[str]:
        shown.add(id(file))
        remark = _REMARKS.get(file.status, "")
        yield f"{branch}{file.path}  {(file.sha256 or '')[:12]}  {remark}".rstrip()
        if record := file.record:
            place = places.setdefault(_place(record), len(places) + 1)
            job = f"{record['rule']}, code {record['code']}, {record['started']}, on [{place}]"
            for text in filter(None, [job, _settings(record)]):
                yield from _wrapped(text, indent + ("│ " if file.inputs else "  "))
        # The longest history first, so that the tree reads from the table back to the weights.
        waiting, seen = sorted(file.inputs, key=height, reverse=True), []
        while waiting:
            if id(source := waiting.pop(0)) in shown:
                seen.append(source.path)
            elif waiting or seen:
                yield from lines(source, indent + "├─ ", indent + "│  ")
            else:
                yield from lines(source, indent + "└─ ", indent + "   ")
        if seen:
            more = f", and {len(seen) - 8} more" if len(seen) > 8 else ""
            text = f"as above: {', '.join(seen[:8])}{more}"
            yield from _wrapped(text, indent + "└─ ", indent + "   ")

    tree = list(lines(lineage.table, "", ""))
    for place, number in places.items():
        tree += ["", *_wrapped(place, f"[{number}] ", "    ")]
    return "\n".join(map(printable, tree))


def verdict(lineage: Lineage) -> str:
    if lineage.faults:
        ending = f"So {lineage.table.path} can't be traced to the files that are here now."
        return "\n".join([*(f"{printable(fault)}." for fault in lineage.faults), ending])
    away = sum(file.status == ELSEWHERE for file in lineage.files)
    note = f" Not checked: {counted(away, 'file')} from outside the results folder." * bool(away)
    return f"All {len(lineage.files) - away:,} files match their hashes.{note}"


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _settings(record: Record) -> str:
    values = {k: v for k, v in record["settings"].items() if k not in ("files", "resources")}
    values |= {"seeds": record["seeds"]} if "seeds" in record else {}
    return "; ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in values.items())


def _place(record: Record) -> str:
    commit = [f"commit {record['commit']}"] if record.get("commit") else []
    versions = (f"{package} {version}" for package, version in record["versions"].items())
    return ", ".join([record["device"], record["platform"], *commit, *versions])


def _wrapped(text: str, first: str, later: str | None = None) -> list[str]:
    return textwrap.wrap(
        text,
        max(_WIDTH, len(first) + 60),
        initial_indent=first,
        subsequent_indent=later or first,
        break_long_words=False,
        break_on_hyphens=False,
    )
