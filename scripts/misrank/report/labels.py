"""How tasks and pairs are named for people."""

PAIR_TYPES = {"R-C": "R–C", "C-C": "C–C"}


def task_label(title: str, weights: str) -> str:
    return f"{title} (stand-in)" if weights == "stand-in" else title
