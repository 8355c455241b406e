"""The rows of decisions.csv."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from misrank.analysis.betting import Bet, Standard
from misrank.analysis.cells import Row
from misrank.analysis.contests import Contest, Decision
from misrank.analysis.evidence import Samples, looks
from misrank.core.errors import MisrankError
from misrank.tasks.frozen import Donors

_OF_OTHER = ("donors", "outcome", "gap", "gap_low", "gap_high", "units", "prompts")


def decision_rows(
    contests: Sequence[Contest], samples: Samples, standard: Standard, scored_share: float
) -> Iterator[Row]:
    """`scored_share` is the share of new rows that would go to validation or test."""
    by_kind = {kind: looks(parts, kind) for kind, parts in samples.items()}

    def row(decision: Decision, kind: Donors) -> Row:
        return decision.row() | {"prompts": decision.prompts, "donors": kind}

    for contest in contests:
        (kind, own), *others = (
            (kind, dict(contest.decide(own, standard, contest.pairs)))
            for kind, own in by_kind.items()
        )
        ring = len(samples[kind]["test"].split.donors) + 1 if kind == "rings" else 1
        for pair, decision in own.items():
            # Under `same_split` a stratum is one unit, however many prompts it has.
            is_open = decision.outcome == "undecided" and kind != "same_split"
            more = _more_prompts(decision, ring) if is_open else math.inf
            other = next((row(found[pair], name) for name, found in others), {})
            yield {
                "first": pair[0],
                "second": pair[1],
                **row(decision, kind),
                "rows_needed": rounded_up(more / scored_share),
                "prompts_needed": rounded_up(decision.prompts + more),
                "margin": standard.margin,
                "between": contest.between,
                "same_computation": decision.same_computation,
                **{f"other_{key}": other.get(key, pd.NA) for key in _OF_OTHER},
            }


def _more_prompts(decision: Decision, ring: int) -> float:
    """Rings that are short now will fill up first."""
    bet = decision.bet
    return bet.units_needed() * max(ring, decision.prompts / bet.units) - decision.prompts


def rounded_up(count: float) -> object:
    """To two digits, since it is a rough guide. Missing if no count would do."""
    if not 0 < count < math.inf:
        return pd.NA
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step


def decide_columns(scores: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    values, rows = _checked(scores), []
    for a, b in combinations(range(len(values)), 2):
        bet = Bet(values[a] - values[b], standard, len(values))
        more = bet.units_needed() - bet.units if bet.outcome == "undecided" else math.inf
        own = Decision(bet, bet.units, False).row() | {"rows_needed": rounded_up(more)}
        rows.append({"first": scores.columns[a], "second": scores.columns[b], **own})
    return pd.DataFrame(rows).astype({"rows_needed": "Float64"}).astype({"rows_needed": float})


def _checked(scores: pd.DataFrame) -> np.ndarray:
    """[column, row]"""
    shape = "a row for each independent unit and a column for each circuit"
    if not isinstance(scores, pd.DataFrame):
        raise MisrankError(f"Expected a DataFrame with {shape}, not a {type(scores).__name__}.")
    if scores.shape[1] < 2 or not len(scores):
        raise MisrankError(
            f"The scores need at least one row and two columns, and have the shape {scores.shape}. "
            f"Give {shape}."
        )
    if len(twice := scores.columns[scores.columns.duplicated()]):
        raise MisrankError(f"Two columns have the name {twice[0]!r}. Give each circuit its own.")
    for name, column in scores.items():
        where = f"The column {name!r} has"
        if (missing := column.isna()).any():
            raise MisrankError(
                f"{where} a NaN in row {missing.idxmax()}. Score it, or drop that row."
            )
        if column.infer_objects().dtype.kind not in "biuf":
            raise MisrankError(f"{where} values that are not numbers. Convert it, or drop it.")
        if len(outside := column[~column.between(0, 1)]):
            raise MisrankError(
                f"{where} {outside.iloc[0]} in row {outside.index[0]}, which is outside [0, 1]. "
                "The test needs bounded scores, such as agreement."
            )
    return scores.to_numpy(np.float64).T
