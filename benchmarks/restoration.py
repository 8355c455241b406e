"""A restored run's time over a plain one's, on GPT-2 and one core: `python restoration.py`.

The intact signals are cached, as they are in the workflow.
"""

from functools import partial

import numpy as np
import torch

import misrank
from compare import workload
from misrank.core.edits import swap_count
from misrank.restoration.groups import eligible_groups
from timing import timed

PROMPTS, SUBSETS = 20, 3


def main() -> None:
    torch.set_num_threads(1)
    model, rng = misrank.load_model("gpt2", device="cpu"), np.random.default_rng(0)
    for name in ("ioi", "greater_than"):
        task = workload(name)
        context = misrank.Context.resample(
            model, task["tokens"][:PROMPTS], task["donors"][:PROMPTS]
        )
        pair = [
            misrank.Circuit.from_edges(model.graph, edges) for edges in task["circuits"].values()
        ]
        groups = list(eligible_groups(*pair, "layer").values())

        def run(restore: list[str], context=context, pair=pair) -> None:
            list(context.run_many(pair, [-1], restore))

        run(["logits"])
        plain = timed(partial(run, []), repeats=3)[0]
        for level in (0.8, 0.4, 0.2, 0.1):
            subsets = (
                rng.permutation(len(groups))[: swap_count(level, len(groups))]
                for _ in range(SUBSETS)
            )
            restored = (
                [receiver for index in subset for receiver in groups[index]] for subset in subsets
            )
            ratios = [
                timed(partial(run, receivers), repeats=2)[0] / plain for receivers in restored
            ]
            print(f"{name}, {level:.0%} restored: {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
