"""Which of a donor's positions stands in for each of its prompt's, if their lengths differ."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

_SHORTEST_RUN = 2  # a single equal token is often an accident


def alignment(prompt: Sequence[int], donor: Sequence[int]) -> list[int]:
    """[position]: the donor's position. docs/method.md gives the rule in words."""
    if len(prompt) == len(donor):
        return list(range(len(prompt)))
    places: list[int] = []
    used = 0  # of the donor's positions
    for prompt_start, donor_start, size in _equal_runs(prompt, donor):
        n, m = prompt_start - len(places), donor_start - used
        places += [max(0, used + -(-(i + 1) * m // n) - 1) for i in range(n)]
        used = donor_start + size
        places += range(donor_start, used)
    places[-1] = len(donor) - 1
    return places


def _equal_runs(prompt: Sequence[int], donor: Sequence[int]) -> list[tuple[int, int, int]]:
    """Where each starts in the prompt and in the donor, and its size. Both ends may be empty."""
    first = _common_start(prompt, donor)
    last = _common_start(prompt[first:][::-1], donor[first:][::-1])
    prompt_end, donor_end = len(prompt) - last, len(donor) - last
    matcher = SequenceMatcher(None, prompt[first:prompt_end], donor[first:donor_end], False)
    between = [
        (first + run.a, first + run.b, run.size)
        for run in matcher.get_matching_blocks()
        if run.size >= _SHORTEST_RUN
    ]
    return [(0, 0, first), *between, (prompt_end, donor_end, last)]


def _common_start(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, a, b)))
