"""What "misranked" means. Every table, figure and verdict takes it from here."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def misranked(q_order: ArrayLike, f_order: ArrayLike) -> NDArray[np.bool_]:
    """Neither Q nor F ties, and they order the pair differently. An order of 0 is a tie."""
    return np.multiply(q_order, f_order) < 0


def flipped_apart(
    q_order: ArrayLike, f_order: ArrayLike, q_seen: ArrayLike, f_seen: ArrayLike
) -> NDArray[np.bool_]:
    """In a bootstrap draw, just one of Q and F has turned from the order seen, and nothing ties.

    So the pair would be misranked by chance, if the two truly agreed.
    """
    return misranked(np.multiply(q_order, q_seen), np.multiply(f_order, f_seen))


def correct(q_order: ArrayLike, f_order: ArrayLike) -> NDArray[np.bool_]:
    """Neither ties, and they order the pair alike."""
    return misranked(q_order, np.negative(f_order))
