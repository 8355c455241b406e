"""report.html: one file that needs no network."""

import csv
import gzip
import io
import re
import struct
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from misrank.analysis import tables
from misrank.report import task_notes
from misrank.report.answer import Answer, Table
from misrank.report.explorer import Explorer
from misrank.report.findings import Findings
from misrank.report.labels import metric_title
from misrank.report.node_map import NodeMap
from misrank.report.readable import Readable, RowScope, readable
from misrank.report.sections import (
    BACKINGS,
    EXAMINED_SECTIONS,
    FOUND_SECTIONS,
    SECTIONS,
    Backing,
    FigureKind,
    PageSection,
    cell_rows,
)
from misrank.report.style import EMPTY
from misrank.report.terms import terms_in
from misrank.storage.provenance import Ledger, Provenance

_FOLDER = Path(__file__).parent
_SCRIPTS = "readable.js", "explorer.js", "page.js"
_FEW_ROWS = 12  # a section's first tables start open if they have no more
_OF_A_PAIR = "test Q, edge, head, donor"  # the terms that explorer.js uses
View = dict[str, Any]  # for page.html
TasksByTab = Sequence[set[str]]


class Picture(NamedTuple):
    name: str  # of its PNG file, within the results
    subject: str
    task: str | None  # None if it is of all that its source tables have


@dataclass(frozen=True)
class Page:
    findings: Findings
    explorer: Explorer
    ledger: Ledger
    pictures: Mapping[str, Sequence[Picture]]  # by kind
    commits: Sequence[str]  # `REPOSITORY@COMMIT` of each model from the hub

    def html(self) -> str:
        environment = Environment(
            loader=FileSystemLoader(_FOLDER),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"prose": _prose, "metric_title": metric_title}
        environment.globals |= {"table_link": _table_link}
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        answers = [self._answer(answer) for answer in self.findings.answers]
        sections = [view for key in tables.SECTIONS if (view := self._section(key))["tabs"]]
        data = {
            "cells": [answer["cells"] for answer in answers],
            "tables": {name: self._table_data(name) for name in self._tables},
            "files": {name: self._packed(name) for name in self._tables},
        }
        return environment.get_template("page.html").render(
            heading=self._heading,
            answers=answers,
            sections=sections,
            steps=self._steps(),
            commits=[source.split("@") for source in self.commits],
            data=data | self.explorer.data(),
            style=Markup(_read("page.css")),
            script=Markup("".join(map(_read, _SCRIPTS))),
        )

    @property
    def _heading(self) -> str:
        if self.findings.examined:
            return "What a reviewer will ask"
        return "Your circuit" if self.findings.found else "Can you trust this ranking?"

    # Findings

    def _answer(self, answer: Answer) -> View:
        backing, subjects = BACKINGS.get(answer.kind, Backing()), self.findings.subjects
        if not (answer.table or answer.grid):  # so that a table still follows the opening
            table = next((part for part in answer.details if isinstance(part, Table)), None)
            details = [part for part in answer.details if part is not table]
            answer = replace(answer, table=table, details=details)
        texts = [*answer.opening, *answer.remarks, *answer.notes]
        texts += [check.text for check in answer.checklist]
        for part in filter(None, [answer.table, *answer.details]):
            texts += [part] if isinstance(part, str) else [part.caption, *map(" ".join, part.rows)]
        cells = {}
        if grid := answer.grid:
            texts += [grid.question, "ablation", *grid.key.values()]
            texts += map(metric_title, grid.metrics)
            listed = self._tables.get(backing.listed)
            for (metric, intervention), cell in grid.cells.items():
                rows = cell_rows(answer, cell.mark, listed.rows) if listed else []
                cells[f"{metric} under {intervention}"] = rows
        tasks = {
            subjects[task].prompts if subjects[task].suite == "user" else subjects[task].label: text
            for task in answer.tasks
            if (text := task_notes.description(task, subjects[task]))
        }
        texts += [*tasks, *tasks.values()]
        texts += terms_in(texts).values()  # whose meanings have terms too
        return {
            "answer": answer,
            "backing": backing,
            "cells": {"table": backing.listed, "columns": backing.columns, "rows": cells},
            "terms": tasks | terms_in(texts),
            "list_terms": self._table_terms(backing.listed, backing.columns),
        }

    # Sections

    def _words_of(self, key: str) -> PageSection:
        sections = FOUND_SECTIONS if self.findings.found else SECTIONS
        if self.findings.examined:
            sections = EXAMINED_SECTIONS
        return sections.get(key, PageSection(question=key))

    def _section(self, key: str) -> View:
        section = self._words_of(key)
        by_tab = self._tasks_by_tab(key)
        results = [
            {"text": result.text, "tabs": _tabs(by_tab, result.tasks)}
            for result in section.results(self.findings)
        ]
        figures = [
            figure
            for name, kind in section.figures.items()
            for figure in self._figures(kind, self.pictures.get(name, ()), by_tab)
        ]
        shown = [self._table(name) for name in tables.SECTIONS[key] if name in self._tables]
        parts = {"results": results, "figures": figures, "tables": shown}
        parts = {name: [view for view in views if view["tabs"]] for name, views in parts.items()}
        tabs = {tab for views in parts.values() for view in views for tab in view["tabs"]}
        examined = self.findings.answers if section.has_node_maps else ()
        node_maps = [NodeMap.of(self.findings.tables, answer.title) for answer in examined]
        words = {"question": section.question, "text": section.text}
        return words | {"tabs": sorted(tabs), "node_maps": node_maps, **parts}

    def _tasks_by_tab(self, key: str) -> TasksByTab:
        section, answers = self._words_of(key), self.findings.answers
        tasks = set(section.tasks(self.findings))
        claimed = {
            task for answer in answers if answer.kind in section.kinds for task in answer.tasks
        }
        return [
            set(answer.tasks) & (tasks if answer.kind in section.kinds else tasks - claimed)
            for answer in answers
        ]

    def _figures(
        self, kind: FigureKind, pictures: Iterable[Picture], by_tab: TasksByTab
    ) -> Iterator[View]:
        opened: set[int] = set()  # the tabs that have a figure of this kind open
        for picture in pictures:
            path = self.ledger.results / picture.name
            if EMPTY.encode() in (png := path.read_bytes()):
                continue
            record = self._record(picture.name)
            sources = [source["path"] for source in record["inputs"]]
            drawn = [Path(name).stem for name in sources if name.startswith("tables/")]
            drawn = [name for name in drawn if name in self._tables]
            if picture.task:
                tasks = {picture.task}
            else:  # a figure shows what all its sources have
                tasks = set(self.findings.subjects).intersection(*map(self._tasks_of, drawn))
            tabs, title = _tabs(by_tab, tasks), kind.title.format(picture.subject)
            yield {
                "id": Path(picture.name).with_suffix("").as_posix().partition("/")[2],
                "title": title,
                "caption": kind.caption,
                "png": _data_url("image/png", png),
                "size": struct.unpack(">II", png[16:24]),
                "pdf": _data_url("application/pdf", path.with_suffix(".pdf").read_bytes()),
                "tables": drawn,
                "files": [name for name in sources if not name.startswith("tables/")],
                "record": record,
                "terms": terms_in([title, kind.caption, kind.terms]),
                "tabs": tabs,
                "is_shared": len(tasks) > 1,
                "is_open": not opened.intersection(tabs),
            }
            opened.update(tabs)

    # Tables

    @cached_property
    def _tables(self) -> dict[str, Readable]:
        """Those that have rows to show."""
        findings = self.findings
        every = {
            name: readable(name, findings.tables, findings.subjects, self.explorer.name)
            for name in tables.TABLES
            if len(findings.tables.get(name, ()))
        }
        return {name: table for name, table in every.items() if len(table.rows)}

    def _tasks_of(self, name: str) -> set[str]:
        return {task for scope in self._tables[name].scopes for task in scope.tasks}

    def _scope_tabs(self, name: str) -> list[list[int]]:
        """For each of a table's scopes, the tabs that show its rows."""
        (key,) = (key for key, section in tables.SECTIONS.items() if name in section)
        by_tab = self._tasks_by_tab(key)

        def tabs(scope: RowScope) -> list[int]:
            if scope.has_parts:
                return [tab for tab, tasks in enumerate(by_tab) if scope.tasks <= tasks]
            return _tabs(by_tab, scope.tasks)

        return [tabs(scope) for scope in self._tables[name].scopes]

    def _table(self, name: str) -> View:
        table, subjects = self._tables[name], self.findings.subjects.values()
        common = [column for column in table.columns if column.is_common]
        if [subject.suite for subject in subjects] == ["user"]:
            common = common[1:]  # a command's only task is named after the command
        return {
            "name": name,
            "caption": tables.TABLES[name].caption,
            "columns": [column for column in table.columns if not column.is_common],
            "common": common,
            "first_rows": range(min(len(table.rows), _FEW_ROWS)),
            "is_short": len(table.rows) <= _FEW_ROWS,
            "omission": table.omission,
            "record": self._record(f"tables/{name}.csv"),
            "terms": self._table_terms(name),
            "tabs": sorted({tab for tabs in self._scope_tabs(name) for tab in tabs}),
        }

    def _table_terms(self, name: str, only: Sequence[str] = ()) -> dict[str, str]:
        if name not in self._tables:
            return {}
        table = self._tables[name]
        texts = [] if only else [tables.TABLES[name].caption]
        for column in table.columns:
            if column.name in only or not only:
                is_worded = column.kind == "label" or column.is_common or "donors" in column.name
                texts += [column.heading, *(column.texts if is_worded else column.texts[:1])]
        if "better" in table.rows:
            texts.append(_OF_A_PAIR)
        return terms_in(texts)

    def _table_data(self, name: str) -> View:
        table = self._tables[name]
        return {
            "columns": [column._asdict() for column in table.columns],
            "scopeTabs": self._scope_tabs(name),
            "pairs": self.explorer.pairs(table.rows),
        }

    def _packed(self, name: str) -> str:
        contents = (self.ledger.results / f"tables/{name}.csv").read_bytes()
        return _data_url("application/gzip", gzip.compress(contents, compresslevel=6, mtime=0))

    # Provenance

    def _record(self, name: str) -> Provenance:
        record = self.ledger.record(name)
        assert record is not None
        return record

    def _steps(self) -> list[Provenance]:
        """One record for each step that wrote tables, since its tables share all but their hash."""
        records = (self._record(f"tables/{name}.csv") for name in self._tables)
        return list({record["rule"]: record for record in records}.values())


def _read(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _tabs(by_tab: TasksByTab, tasks: set[str]) -> list[int]:
    return [tab for tab, shown in enumerate(by_tab) if shown & tasks]


def _prose(text: str) -> Markup:
    """What stands between backticks is code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _data_url(kind: str, contents: bytes) -> str:
    return f"data:{kind};base64,{b64encode(contents).decode()}"


def _table_link(table: Table) -> str:
    """An answer's table as CSV. An apostrophe keeps a spreadsheet from running a name."""
    formula = re.compile(r"(?!-[\d.,]+%?\Z)'*[=+@\t\r-]")
    rows = [[f"'{cell}" if formula.match(cell) else cell for cell in row] for row in table.rows]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return _data_url("text/csv", text.getvalue().encode())
