"""The verdict on a user's circuits, in plain words."""

from collections.abc import Sequence
from functools import partial
from textwrap import fill

import pandas as pd

from misrank.analysis.misranked import misranked
from misrank.core.interventions import INTERVENTIONS
from misrank.core.wording import counted
from misrank.report.labels import text_table

_MOST_PAIRS = 6  # that are shown one by one
_wrap = partial(fill, width=96, break_long_words=False, break_on_hyphens=False)


def verdict_text(
    ranking: pd.DataFrame,
    verdicts: pd.DataFrame,
    facts: dict[str, float],
    notes: Sequence[str],
    seen: bool,
) -> str:
    rows = [["", "size", "Q", f"{facts['confidence']:.0%} interval"]]
    for row in ranking.to_dict("records"):
        own = [counted(row["size"], row["level"]), f"{row['q']:.1%}"]
        rows.append([row["name"], *own, f"{row['q_low']:.1%} to {row['q_high']:.1%}"])
    rows += [[f"({name} circuit)", "", f"{facts[name]:.1%}", ""] for name in ("empty", "full")]
    meaning = "the answer is right" if facts["semantic"] else "it gives the intact model's answer"
    parts = [
        _wrap(
            f"Your circuits, ranked by quality Q: how often {meaning} on {facts['test']} held-out "
            "prompts, under resampling."
        ),
        text_table(rows),
    ]
    pairs = [] if verdicts.empty else list(verdicts.groupby(["better", "worse"], sort=False))
    for _, cells in pairs[:_MOST_PAIRS]:
        parts += _pair(cells, int(facts["validation"]))
    if len(pairs) > _MOST_PAIRS:
        parts.append(f"The other {len(pairs) - _MOST_PAIRS} pairs are in tables/verdicts.csv.")

    notes = list(notes)
    if len(ranking.drop_duplicates(["level", "size"])) > 1:
        notes.insert(
            0,
            "Circuits of different sizes are scored but not paired, since the larger can win by "
            "its size alone. To equalise them, give files with edge scores and `--size "
            f"{ranking['size'].min()}`.",
        )
    elif len(ranking) == 1:
        notes.insert(0, "There is only one distinct circuit, and so nothing to pair.")
    if facts["intact_accuracy"] < 0.6:
        notes.append(
            f"The intact model is right on only {facts['intact_accuracy']:.0%} of the test "
            "prompts. Check the answers."
        )
    if not seen:
        notes.append(
            "This assumes that the prompts are new to the circuits. If you found the circuits on "
            "some of them, Q is too high: list those with `--seen FILE`."
        )
    if notes:
        parts.append(notes_text(notes).rstrip())
    return "\n\n".join(parts) + "\n"


def notes_text(notes: Sequence[str]) -> str:
    return "".join(
        _wrap(note, initial_indent="- ", subsequent_indent="  ") + "\n" for note in notes
    )


def _pair(cells: pd.DataFrame, validation: int) -> list[str]:
    first = cells.iloc[0]
    a, b = first["better_name"], first["worse_name"]
    gap, low, high = (100 * first[f"q_gap{end}"] for end in ("", "_low", "_high"))
    gap = f"{gap:.1f} points of Q ({low:.1f} to {high:.1f})"
    if first["q_settled"]:
        lead = f"{a} is better than {b}, by {gap}."
    elif first["q_gap"] > 0:
        lead = f"{a} leads {b} by {gap}, which could be noise."
    else:
        lead = f"{a} and {b} tie in Q, so these prompts can't say which is better."
    rows = [["", *INTERVENTIONS]]
    for metric, own in cells.groupby("metric", sort=False):
        leans = misranked(own["q_gap"], own["f_gap"])
        rows.append([str(metric), *map(_word, own["verdict"], own["prompts_needed"], leans)])
    question = f"{lead} Does faithfulness on {validation} other prompts agree?"
    parts = [_wrap(question), text_table(rows)]
    if cells["prompts_needed"].astype(bool).any():
        parts.append(
            _wrap("In brackets: roughly how many validation and test prompts together would tell.")
        )
    if any("*" in cell for row in rows for cell in row):
        parts[-1] += f"\n* Faithfulness leans to {b}."
    return parts


def _word(verdict: str, needed: object, disagrees: bool) -> str:
    if verdict != "undecided":
        return verdict.upper() if verdict == "misranks" else verdict
    return "* " * disagrees + (f"can't tell ({needed:,})" if needed else "can't tell (tie)")
