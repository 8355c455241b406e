"""The ten cases: their tokens, classes and programs, in the benchmark's order of ids."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from misrank.tasks.interpbench import programs
from misrank.tasks.interpbench.programs import LENGTH, Array, At


@dataclass(frozen=True)
class Case:
    program: Callable[[Array, At], Array]
    tokens: tuple[int | str, ...]
    classes: tuple[float, ...]  # sorted; a letter is its place in the alphabet

    @property
    def n_values(self) -> int:
        return len(self.tokens) - 2

    @property
    def bos(self) -> int:
        return self.tokens.index("BOS")

    @property
    def native_nodes(self) -> list[str]:
        return list(self.trace(np.zeros((1, LENGTH), dtype=int))[1])

    def token_ids(self, x: Array) -> Array:
        """[prompt, 9] values, counted from 0 -> [prompt, 10] ids."""
        first = 2 if self.bos == 0 else 0
        return np.column_stack([np.full(len(x), self.bos), x + first])

    def trace(self, x: Array, swapped: Array | None = None) -> tuple[Array, dict[str, Array]]:
        """The class ids, and each native node's variables as [variable, prompt, 9].

        `swapped` names a node for each prompt, or "" for none, that takes its variables from the
        prompt before it.
        """
        intact = {} if swapped is None else self.trace(x)[1]
        held = {}

        def at(node: str, *variables: Array) -> Array:
            values = np.stack([np.broadcast_to(v, x.shape) for v in variables]).astype(float)
            if swapped is not None:
                donors = np.roll(intact[node], 1, axis=1)
                values = np.where((swapped == node)[:, None], donors, values)
            held[node] = values
            return values if len(variables) > 1 else values[0]

        return np.searchsorted(self.classes, self.program(x, at)), held


def _numbers(count: int) -> tuple[int | str, ...]:
    return (*range(count), "BOS", "PAD")


def _letters(count: int) -> tuple[int | str, ...]:
    return ("BOS", "PAD", *ascii_lowercase[:count])


def _products(count: int, factors: Iterable[float] = (1,)) -> tuple[float, ...]:
    return tuple(sorted({value * factor for factor in factors for value in range(count)}))


def _ratios(most: int) -> tuple[float, ...]:
    return tuple(sorted({a / b for a in range(most + 1) for b in range(1, most + 1)}))


CASES = {
    "113": Case(programs.reverse_if_sorted, _numbers(30), _products(30)),
    "97": Case(programs.divide_by_maximum, _numbers(11), _ratios(10)),
    "2": Case(programs.reverse, _letters(26), _products(26)),
    "82": Case(programs.halve_second_half, _numbers(11), _products(11, (1, 0.5))),
    "111": Case(programs.last_then_zeros, _numbers(11), _products(11)),
    "45": Case(programs.double_first_half, _numbers(11), _products(11, (1, 2))),
    "58": Case(programs.mirror_first_half, _numbers(11), _products(11)),
    "93": Case(programs.swap_pairs_after_first, _numbers(11), _products(11)),
    "103": Case(programs.swap_pairs, _numbers(11), _products(11)),
    "25": Case(programs.token_frequency, _letters(3), _ratios(9)),
}
