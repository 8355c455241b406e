"""The search for receivers whose restoration flips a ranking. It knows no model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from misrank.core.edits import swap_count
from misrank.core.seeding import stream
from misrank.core.tolerance import Tolerance

# With some groups restored, on a split: F of the circuit that should come to win, and of the other.
Score = Callable[[tuple[str, ...], str], tuple[float, float]]


@dataclass(frozen=True)
class Attempt:
    level: float
    attempt: int  # counted from 1 within its level
    groups: tuple[str, ...]
    validation: tuple[float, float]
    test: tuple[float, float] | None  # scored only after a success on validation
    outcome: str  # `failed`, `unconfirmed` or `confirmed`


def search(
    groups: Sequence[str],
    score: Score,
    tolerance: Tolerance,
    levels: Sequence[float],
    attempts: int,
    seed: int,
    case: str,
) -> list[Attempt]:
    """Try ever smaller subsets, each level within the first success of the level before."""

    def succeeds(scores: tuple[float, float]) -> bool:
        return bool(scores[0] - scores[1] > tolerance.margin(*scores))

    record = []
    universe = groups
    for level in levels:
        size, first_success = swap_count(level, len(groups)), None
        for attempt in range(1, attempts + 1):
            drawn = stream(seed, case, str(level), attempt).choice(
                len(universe), size, replace=False
            )
            subset = tuple(universe[index] for index in sorted(drawn))
            validation, test, outcome = score(subset, "validation"), None, "failed"
            if succeeds(validation):
                first_success = first_success or subset
                test = score(subset, "test")
                outcome = "confirmed" if succeeds(test) else "unconfirmed"
            record.append(Attempt(level, attempt, subset, validation, test, outcome))
            if outcome == "confirmed":  # the level's other attempts could change no result
                break
        universe = first_success or groups
    return record
