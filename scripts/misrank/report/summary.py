"""The short account that ends a run."""

from collections.abc import Iterator

import pandas as pd

from misrank.core.wording import counted
from misrank.report.findings import Finding, Findings
from misrank.report.grids import Mark
from misrank.report.labels import METHOD_TITLES, bullets, text_table, wrap

MOST_LINES = 27
_MOST_RANKED = 4
_KEYS = {
    "circuits": "Does each faithfulness score prefer the better circuit?",
    "curves": "Do the areas CPR and CMD prefer the better curve?",
    "pools": "How often does each faithfulness score prefer the worse of two equal-size circuits?",
}
_AXES = "A row is a metric, and a column is what stands for the parts that a circuit leaves out."


def summary(findings: Findings) -> str:
    """The first finding whole, and then as much of the rest as fits."""
    first, *others = (finding for finding in findings if not finding.is_part)
    text = "\n\n".join([wrap(" ".join(first.sentences)), *_grid(first)])
    rest = [
        *(bullets([note]) for note in findings.notes),
        *_ranking(first),
        *(bullets([finding.sentences[0]]) for finding in others),
        *(bullets([sentence]) for sentence in findings.repairs),
    ]
    last, left_out = "", 0
    for part in rest:
        longer = text + "\n" * (1 if last[:2] == part[:2] == "- " else 2) + part
        if longer.count("\n") + 2 <= MOST_LINES:
            text, last = longer, part
        else:
            left_out += 1
    return text + f"\n(The report has {counted(left_out, 'more point')}.)" * bool(left_out) + "\n"


def _grid(finding: Finding) -> Iterator[str]:
    if not any(mark.pairs for mark in finding.grid.values()):
        return

    def cell(mark: Mark | None) -> str:
        if not mark:
            return ""
        word = (
            mark.status.upper() + "*" * bool(mark.where)
            if mark.status == "misleads"
            else mark.status
        )
        is_counted = finding.kind == "pools" or (mark.wrong and mark.pairs > 1)
        return f"{word} {mark.wrong:>{len(str(mark.pairs))}}/{mark.pairs}" if is_counted else word

    metrics, interventions = (list(dict.fromkeys(own)) for own in zip(*finding.grid, strict=True))
    rows = [[m, *(cell(finding.grid.get((m, i))) for i in interventions)] for m in metrics]
    star = "\n* on some of the tasks" * any(mark.where for mark in finding.grid.values())
    yield f"{_KEYS[finding.kind]}\n{_AXES}\n{text_table([['', *interventions], *rows])}{star}"


def _ranking(finding: Finding) -> Iterator[str]:
    rows = finding.ranking.to_dict("records")
    if finding.kind == "circuits":
        head = ["", "size", "test Q", "its interval"]
        form = "{q_low:.1%} to {q_high:.1%}".format_map
        shown = [
            [r["name"], counted(r["size"], r["level"]), f"{r['q']:.1%}", form(r)] for r in rows
        ]
    elif rows:
        head = ["", "mean Q", f"smallest size with a Q of {100 * rows[0]['q_level']:g}%"]
        shown = [
            [
                METHOD_TITLES.get(row["name"], row["name"]),
                "cut short" if pd.isna(row["mean_q"]) else f"{row['mean_q']:.1%}",
                "none" if pd.isna(row["size_for_q"]) else f"{row['size_for_q']:,.0f}",
            ]
            for row in rows
        ]
    if rows:
        more = f"\nand {len(rows) - _MOST_RANKED:,} more" * (len(rows) > _MOST_RANKED)
        yield text_table([head, *shown[:_MOST_RANKED]]) + more
