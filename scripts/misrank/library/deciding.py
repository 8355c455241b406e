"""The test alone, on scores of the caller's own. It needs no model, and does not import torch."""

import pandas as pd

from misrank.analysis.betting import Standard
from misrank.analysis.decisions import decide_columns
from misrank.fields import validate
from misrank.workflow.config import Bootstrap, Decisions


def decide(scores: pd.DataFrame, confidence: float = 0.95, margin: float = 0.02) -> pd.DataFrame:
    """For each pair of columns: is one better, are they the same, or is that undecided?

    `scores` has a row for each independent unit and a column for each circuit, in [0, 1]. You may
    add rows and ask again as often as you like.
    """
    return decide_columns(scores, checked_standard(confidence, margin))


def checked_standard(confidence: float, margin: float) -> Standard:
    level = validate(Bootstrap, {"confidence": confidence}).confidence
    return Standard(level, validate(Decisions, {"margin": margin}).margin)
