"""What one circuit's Q is set beside: its complement's, and the same two for random circuits."""

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.inventory import Entry
from misrank.core.seeding import stream
from misrank.scoring.in_memory import measure
from misrank.scoring.scores import Controls
from misrank.scoring.splits import CachedSplit
from misrank.tasks.frozen import FrozenPrompts

RANDOM_CIRCUITS = 3


def random_circuits(entry: Entry) -> list[Circuit]:
    """Circuits of one size get the same ones."""
    circuit, rng = entry.circuit, stream(0, "controls", entry.size)
    kept = np.arange(len(circuit.kept)) < entry.size
    return [
        Circuit(circuit.graph, circuit.level, rng.permutation(kept)) for _ in range(RANDOM_CIRCUITS)
    ]


def score_controls(entry: Entry, test: CachedSplit, prompts: FrozenPrompts) -> Controls:
    """Each run costs up to a whole pass, so the random circuits share out the prompts."""
    randoms, count = random_circuits(entry), len(test.split)
    random = np.empty((2, count))  # with each alone, and without it
    for index, circuit in enumerate(randoms[:count]):
        rows = np.arange(index, count, RANDOM_CIRCUITS)
        random[:, rows] = measure([circuit, ~circuit], test.part(rows), prompts)[0]
    return Controls(measure([~entry.circuit], test, prompts)[0, 0], *random)
