"""What one circuit's Q is set beside: the model's without it, and the same for random circuits."""

from collections.abc import Mapping, Sequence

import numpy as np

from misrank.core.circuit import Circuit
from misrank.core.seeding import stream
from misrank.core.tolerance import Floats
from misrank.scoring.in_memory import measure
from misrank.scoring.scores import Controls
from misrank.scoring.splits import CachedSplit
from misrank.tasks.frozen import FrozenPrompts

RANDOM_CIRCUITS = 3


def without(circuit: Circuit) -> Circuit:
    """The model with the circuit taken out."""
    return circuit.keeping(~circuit.kept | circuit.level.always_kept(circuit.graph))


def random_circuits(circuit: Circuit) -> list[Circuit]:
    """Each has as many edges from each source as the circuit, or as many heads and MLPs."""
    rng = stream(0, "controls", len(circuit))
    kinds = circuit.level.kinds(circuit.graph)
    in_order = np.argsort(kinds, kind="stable")
    randoms = []
    for _ in range(RANDOM_CIRCUITS):
        kept = np.empty_like(circuit.kept)
        kept[np.lexsort((rng.random(len(kinds)), kinds))] = circuit.kept[in_order]
        randoms.append(circuit.keeping(kept))
    return randoms


def score_controls(
    circuit: Circuit, splits: Mapping[str, CachedSplit], prompts: FrozenPrompts
) -> Controls:
    randoms, test = random_circuits(circuit), splits["test"]
    return Controls(
        complement=measure([without(circuit)], test, prompts)[0, 0],
        random=np.concatenate([in_turn(randoms, split, prompts) for split in splits.values()]),
        random_complement=in_turn(list(map(without, randoms)), test, prompts),
    )


def in_turn(circuits: Sequence[Circuit], cached: CachedSplit, prompts: FrozenPrompts) -> Floats:
    """[prompt]. Each run costs up to a whole pass, so the circuits share out the prompts."""
    agreement = np.empty(count := len(cached.split))
    for index, circuit in enumerate(circuits[:count]):
        rows = np.arange(index, count, len(circuits))
        agreement[rows] = measure([circuit], cached.part(rows), prompts)[0, 0]
    return agreement
