"""The settings that the config shares with the questions' flags and arguments.

It imports nothing large, so that `--help` is quick.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from misrank.core.interventions import INTERVENTIONS
from misrank.fields import NoRepeats, Number, Positive, Section, one_of, option
from misrank.inputs.layouts import FIELDS, Answers

MAX_PROMPTS = 10_000  # in a split
SPLIT_SIZE = 100  # by default
MAX_EXAMINED = 20  # circuits, and further prompt files
MAX_SHARES = 100  # on a curve
_MIBS_SHARES = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0]


Dtype = Literal["float32", "float64", "bfloat16"]
LevelName = Literal["edge", "head", "node"]


class ConfidenceOption(Section):
    confidence: Number = option("C", "how sure a claim must be", default=0.95, gt=0, lt=1)


def _margin(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError("should be a share of Q below 1, as 0.05 for 5 points")
    return value


class Decisions(Section):
    margin: Annotated[Number, AfterValidator(_margin)] = option(
        "M", "a gap in Q, or in KL recovered, that counts as none", default=0.02
    )


Share = Annotated[Number, Field(gt=0, le=1)]
Shown = Annotated[str, one_of(INTERVENTIONS)]


def _with_resample(chosen: list[str]) -> list[str]:
    return [name for name in INTERVENTIONS if name in ("resample", *chosen)]  # which Q needs


class CurveOptions(Section):
    shares: Annotated[
        list[Share], Field(min_length=2, max_length=MAX_SHARES), NoRepeats, AfterValidator(sorted)
    ] = option("P...", "the shares of all edges to keep", default=_MIBS_SHARES)
    interventions: Annotated[list[Shown], AfterValidator(_with_resample)] = option(
        "NAME...", "mean or zero, besides resample", default=["resample"]
    )
    q_level: Share = option("Q", "the Q to find a size for", default=0.9)


class LevelOption(Section):
    level: LevelName | None = option(
        "LEVEL", "edge, head or node: what the methods rank, and what sizes count", default=None
    )


class WantedLevels(Section):
    q_level: Share = option(
        "Q", "how often a circuit must pick the model's answer, to be enough", default=0.9
    )
    kl_level: Share = option(
        "R", "how much of the KL divergence a circuit must recover, to be enough", default=0.8
    )


class ExamineOptions(WantedLevels):
    run_all: bool = option(
        "", "run every edge and position, where most would only be estimated", default=False
    )


class FindOptions(WantedLevels):
    size: Positive | None = option(
        "K", "the most edges or nodes to keep; without it, the fewest that will do", default=None
    )
    level: LevelName = option(
        "",
        "what the circuit is made of: edge, head (with every MLP), or node (heads and MLPs)",
        default="edge",
    )


def _language_task(name: str) -> str:
    from misrank.tasks.registry import suite_tasks

    return one_of(suite_tasks("human")).func(name)  # type: ignore[call-arg]


class PromptOptions(Section):
    task: Annotated[str, AfterValidator(_language_task)] | None = option(
        "NAME", "in place of a file: ioi, greater_than, acronym or docstring", default=None
    )
    columns: dict[Annotated[str, one_of(FIELDS)], str] = option(
        "FIELD=KEY...", f"the prompt file's key for any of: {', '.join(FIELDS)}", default={}
    )
    answers: Answers = option(
        "",
        "auto asks the model whether answers need a leading space, as_typed takes them as they "
        "are, and greater_than reads `label` as a year to exceed",
        default="auto",
    )
    bos: Literal["auto", "none"] = option("", "none puts no BOS before a prompt", default="auto")
    chat: bool = option(
        "", "make each plain prompt a user's turn, through the model's chat template", default=False
    )


class CircuitOptions(Section):
    size: Positive | None = option(
        "K",
        "take this many top edges or nodes from each file that has scores",
        in_python="take this many top edges or nodes from each Series or file of scores",
        default=None,
    )
    signed: bool = option("", "rank those by signed score, and not by magnitude", default=False)
    prune: bool = option("", "drop the edges on no path from input to logits", default=False)
