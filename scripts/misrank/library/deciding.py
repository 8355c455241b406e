"""The test alone, on scores of the caller's own. It needs no model, and does not import torch."""

import pandas as pd

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.decisions import decide_columns
from misrank.fields import validate
from misrank.plan.options import ConfidenceOption, Decisions

_USUAL = DecisionCriteria(ConfidenceOption().confidence, Decisions().margin)


def decide(
    scores: pd.DataFrame, confidence: float = _USUAL.confidence, margin: float = _USUAL.margin
) -> pd.DataFrame:
    """For each pair of columns: is one better, are they the same, or is that undecided?

    scores: a row for each independent unit and a column for each circuit, with values from 0 to 1.
        You may add rows and ask again as often as you like.
    confidence: how sure a claim must be.
    margin: a gap that counts as none.
    """
    criteria = DecisionCriteria(
        validate(ConfidenceOption, {"confidence": confidence}).confidence,
        validate(Decisions, {"margin": margin}).margin,
    )
    return decide_columns(scores, criteria)
