"""Run circuits on splits of prompts, and fill a shard."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.interventions import INTERVENTIONS, Intervention
from misrank.scoring.shard import INTACT, Shard
from misrank.scoring.splits import CachedSplit


def run_circuits(
    circuits: Sequence[Circuit],
    splits: Mapping[str, CachedSplit],
    shard: Shard,
    interventions: Sequence[Intervention] = INTERVENTIONS,
    full_logits: bool = False,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    def kept(cached: CachedSplit, rows: slice, logits: Tensor, what: str) -> dict[str, np.ndarray]:
        tensors = cached.read_out(rows, logits, what)._asdict()
        if full_logits:
            tensors["logits"] = logits
        return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}

    done = 0
    total = sum(
        len(cached.split) * (len(cached.split.donors) if intervention == "resample" else 1)
        for cached in splits.values()
        for intervention in interventions
    )
    for name, cached, rows in ((n, c, rows) for n, c in splits.items() for rows in c.blocks):
        intact = kept(cached, rows, cached.intact_logits(rows), "The intact model")
        shard.write(f"{name}/{INTACT}", (1, 1, len(cached.split)), (0, 0, rows), intact)
        for intervention in interventions:
            contexts = cached.contexts(intervention, rows)
            shape = (len(circuits), len(contexts), len(cached.split))
            for draw, context in enumerate(contexts):
                for index, logits in enumerate(context.run_many(circuits, cached.positions)):
                    what = f"Under {intervention}, {circuits[index].identity}"
                    arrays = kept(cached, rows, logits, what)
                    shard.write(f"{name}/{intervention}", shape, (index, draw, rows), arrays)
                # Circuits finish in bursts, so counting them singly would skew the estimate.
                report((done := done + rows.stop - rows.start) / total)
