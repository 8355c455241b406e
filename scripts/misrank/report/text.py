"""Answers as plain text: whole for the library, and short for the end of a run."""

from collections.abc import Iterable, Sequence
from functools import partial
from textwrap import fill

from rich.table import Column
from rich.table import Table as Layout
from rich.text import Text

from misrank.core.wording import counted
from misrank.report.answer import Answer, Grid, GridCell, Table
from misrank.report.labels import metric_label
from misrank.storage.plain import plain_text

MOST_LINES = 27
_MOST_ROWS = 6  # of the first table, in the short form
wrap = partial(fill, width=96, break_long_words=False, break_on_hyphens=False)


def whole_text(answer: Answer) -> str:
    parts = [*_start(answer, answer.table), _grid(answer.grid), _bullets(answer.notes)]
    parts += [wrap(part) if isinstance(part, str) else _table(part) for part in answer.details]
    return "\n\n".join(filter(None, parts)) + "\n"


def summary(answers: Sequence[Answer], more: Sequence[str] = ()) -> str:
    """The first answer, and as much of the rest as fits. `more` has further points."""
    first, *others = (answer for answer in answers if not answer.is_part)
    table = first.table
    if table and (hidden := len(table.rows) - _MOST_ROWS) > 1:
        gap = [f"and {hidden + 1:,} more"] + [""] * (len(table.rows[0]) - 1)
        table = Table([*table.rows[: _MOST_ROWS - 2], gap, table.rows[-1]])
    start = _start(first, table)
    grid = _grid(first.grid)
    most_lines = MOST_LINES + start[1].count("\n")  # a checklist is always shown whole
    points = [*first.notes, *map(_in_brief, others), *more]
    points += [f"{a.title}: {note}" for a in others for note in a.notes if note not in first.notes]

    def text(shown: Sequence[str]) -> str:
        return "\n\n".join(filter(None, [*start, grid, _bullets(shown)]))

    def fits(shown: Sequence[str]) -> bool:
        return text(shown).count("\n") + 2 <= most_lines

    left_out = 0
    if first.table and not fits(first.notes[:2]):  # a warning matters more than a second table
        left_out = 1 if grid else 0
        grid = ""
    shown: list[str] = []
    for point in points:
        if fits([*shown, point]):
            shown.append(point)
    if left_out := left_out + len(points) - len(shown):
        return f"{text(shown)}\n(The report has {counted(left_out, 'more point')}.)\n"
    return f"{text(shown)}\n"


def _in_brief(answer: Answer) -> str:
    if answer.checklist:
        return f"{answer.opening[0]} The report has its whole checklist."
    return f"{answer.title}: {answer.opening[0]}"


def _start(answer: Answer, table: Table | None) -> list[str]:
    lines = (" ".join(filter(None, [c.question, c.word, c.text])) for c in answer.checklist)
    return [
        wrap(" ".join(answer.opening)),
        _bullets(lines),
        _table(table),
        "\n".join(map(wrap, answer.remarks)),
    ]


def _bullets(notes: Iterable[str]) -> str:
    return "\n".join(wrap(note, initial_indent="- ", subsequent_indent="  ") for note in notes)


def _table(table: Table | None) -> str:
    """The first column is set to the left, and the others to the right."""
    if not table:
        return ""
    columns = (Column(justify="right") for _ in table.rows[0][1:])
    layout = Layout.grid(Column(), *columns, padding=(0, 2))
    for row in table.rows:
        layout.add_row(*map(Text, row))  # a name is never read as markup
    return "\n".join(filter(None, [wrap(table.caption), plain_text(layout)]))


def _grid(grid: Grid | None) -> str:
    if not grid:
        return ""

    def text(cell: GridCell | None) -> str:
        if not cell:
            return ""
        status, counts = cell.mark.status, cell.mark.counts
        word = status.upper() if status == "misleads" else status
        if cell.mark.misleads_on:
            word += "*"
        return f"{word} {counts.right}/{counts.wrong}/{counts.tied}" if grid.shows_counts else word

    rows = [["ablation:", *grid.interventions]]
    for metric in grid.metrics:
        cells = (grid.cells.get((metric, name)) for name in grid.interventions)
        rows.append([metric_label(metric), *map(text, cells)])
    footnotes = ["The counts are right/wrong/tied."] if grid.shows_counts else []
    if any(cell.mark.misleads_on for cell in grid.cells.values()):
        footnotes.append("A star counts only the tasks on which the score misleads.")
    return "\n".join(filter(None, [_table(Table(rows, grid.question)), " ".join(footnotes)]))
