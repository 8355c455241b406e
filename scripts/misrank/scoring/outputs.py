"""What is kept of a circuit's runs, and the measures that every verdict rests on.

They stand apart from the other metrics, so that adding one of those reruns no model.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misrank.core.tolerance import Floats

LEAST_KL = 0.001  # of the empty circuit, for `kl_recovered` to have a scale


@dataclass(frozen=True)
class Outputs:
    """Runs of one split. Arrays are [..., prompt, position], with options on a further axis."""

    option_logits: Floats
    log_sum_exp: Floats
    kl: Floats
    top_token: Floats
    intact_option_logits: Floats
    intact_top_token: Floats
    options: NDArray[np.int64]  # the ids in P and N
    positive: NDArray[np.bool_]  # whether an option is in P; the others are N
    semantic_agreement: bool
    callers_metric: Callable[[str], Floats] | None = None  # its values, by its name


def kl(outputs: Outputs) -> Floats:
    return 0.0 - outputs.kl  # not a plain minus, which would print a perfect score as -0.0


def top_token(outputs: Outputs) -> Floats:
    return (outputs.top_token == outputs.intact_top_token).astype(np.float64)


def agreement(outputs: Outputs) -> Floats:
    if not outputs.positive.shape[-1]:  # without options, the answer is the top token
        return top_token(outputs)
    if outputs.semantic_agreement:
        return accuracy(outputs.option_logits, outputs.positive)
    answers = outputs.option_logits.argmax(-1)
    return (answers == outputs.intact_option_logits.argmax(-1)).astype(np.float64)


def accuracy(option_logits: Floats, positive: NDArray[np.bool_]) -> Floats:
    """1 where the answer, which is the option with the largest logit, is in P."""
    if not positive.shape[-1]:
        return np.full(option_logits.shape[:-1], np.nan)
    is_answer = np.arange(positive.shape[-1]) == option_logits.argmax(-1)[..., None]
    return (is_answer & positive).any(-1).astype(np.float64)


def right(outputs: Outputs) -> Floats:
    return accuracy(outputs.option_logits, outputs.positive)


def top_right(outputs: Outputs) -> Floats:
    """1 where the likeliest token of the whole vocabulary is in P."""
    if not outputs.positive.shape[-1]:
        return np.full(outputs.top_token.shape, np.nan)
    is_top = outputs.options == outputs.top_token[..., None]
    return (is_top & outputs.positive).any(-1).astype(np.float64)


Metric = Callable[[Outputs], Floats]
# Taken under resampling. The last two, of the full circuit, say whether the model does the task.
MEASURES: dict[str, Metric] = {
    "agreement": agreement,
    "top_token": top_token,
    "kl": kl,
    "right": right,
    "top_right": top_right,
}


def by_prompt(metric: Metric, outputs: Outputs) -> Floats:
    """[..., draw, prompt, position] -> [..., prompt]: over positions first, then over draws."""
    return metric(outputs).mean(-1).mean(-2)
