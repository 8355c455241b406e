"""Each case's program, on a batch of [prompt, 9] values.

`at(node, value)` says that a native node holds a value. It returns that value, or under an
interchange the donor's. A node that holds two variables takes and returns both.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray
At = Callable[..., Any]
LENGTH = 9
INDEX = np.arange(LENGTH)


def _length(at: At) -> Array:
    return at("m0", at("a0.h0", LENGTH))


def _select(x: Array, index: Array) -> Array:
    return np.take_along_axis(x, index.astype(int), axis=1)


def reverse_if_sorted(x: Array, at: At) -> Array:
    previous = at("a0.h1", x[:, np.maximum(INDEX - 1, 0)])
    n, zero = at("m0", at("a0.h0", LENGTH), 0)
    middle, in_order = at("m1", n / 2 - 0.5, previous <= x)
    breaks = at("a2.h0", (in_order == zero).sum(1, keepdims=True))
    breaks, offset = at("m2", breaks, INDEX - middle)
    sign = at("m3", np.where(breaks > 0, 1, -1))
    destination = at("m5", middle + at("m4", sign * offset))
    return at("a6.h0", _select(x, destination.argsort(1)))


def divide_by_maximum(x: Array, at: At) -> Array:
    n, unique = at("m0", at("a0.h0", LENGTH), x + INDEX / LENGTH)  # ties go to the later one
    rank = at("m1", at("a1.h0", (unique[:, None, :] <= unique[:, :, None]).sum(2)))
    maximum = at("a2.h0", (x * (rank == n)).sum(1, keepdims=True))
    return at("m2", np.where(maximum > 0, x / np.maximum(maximum, 1), 0))


def reverse(x: Array, at: At) -> Array:
    opposite = at("m2", at("m1", _length(at) - INDEX) - 1)
    return at("a3.h0", _select(x, opposite))


def halve_second_half(x: Array, at: At) -> Array:
    in_second_half = at("m2", at("m1", _length(at) // 2) <= INDEX)
    return at("m3", np.where(in_second_half, x / 2, x))


def last_then_zeros(x: Array, at: At) -> Array:
    last = at("a2.h0", _select(x, at("m1", _length(at) - 1)))
    return at("m2", np.where(INDEX == 0, last, 0))


def double_first_half(x: Array, at: At) -> Array:
    in_first_half = at("m1", _length(at) / 2 > INDEX)
    return at("m2", x * (1 + in_first_half))


def mirror_first_half(x: Array, at: At) -> Array:
    n = _length(at)
    return at("a2.h0", _select(x, at("m1", np.where(n // 2 <= INDEX, n - 1 - INDEX, INDEX))))


def swap_pairs_after_first(x: Array, at: At) -> Array:
    n = _length(at)
    stays = (INDEX == 0) | ((n - 1 == INDEX) & (n % 2 == 0))
    partner = np.where(INDEX % 2 == 0, INDEX - 1, INDEX + 1)
    return at("a2.h0", _select(x, at("m1", np.where(stays, INDEX, partner))))


def swap_pairs(x: Array, at: At) -> Array:
    n = _length(at)
    stays = (n - 1 == INDEX) & (n % 2 == 1)
    partner = np.where(INDEX % 2 == 0, INDEX + 1, INDEX - 1)
    return at("a2.h0", _select(x, at("m1", np.where(stays, INDEX, partner))))


def token_frequency(x: Array, at: At) -> Array:
    count = at("a0.h0", (x[:, None, :] == x[:, :, None]).sum(2))
    count, n = at("m0", count, at("a0.h1", LENGTH))
    return at("m1", count / n)
