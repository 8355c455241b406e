"""What "misranked" means. Every table, figure and verdict takes it from here."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def misranked(q_order: ArrayLike, f_order: ArrayLike) -> NDArray[np.bool_]:
    """Neither Q nor F ties, and they order the pair differently. An order of 0 is a tie."""
    return np.multiply(q_order, f_order) < 0


def correct(q_order: ArrayLike, f_order: ArrayLike) -> NDArray[np.bool_]:
    """Neither ties, and they order the pair alike."""
    return misranked(q_order, np.negative(f_order))
