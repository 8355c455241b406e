"""What circuits do as a whole: is one enough, is it needed, and where does it fail?"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from tokenizers import Tokenizer

from misrank.core.circuit import Circuit
from misrank.core.inventory import anchors
from misrank.core.levels import EDGE
from misrank.core.seeding import stream
from misrank.examination.random_paths import random_like
from misrank.examination.results import (
    CIRCUIT,
    CORE,
    EMPTY,
    FULL,
    Behaviour,
    Elsewhere,
    Runs,
    core_of,
)
from misrank.examination.runner import Report, Runner, between
from misrank.models.tokens import token_texts
from misrank.scoring.controls import in_turn, random_circuits, without
from misrank.scoring.in_memory import Scorer, measure, outputs_of
from misrank.scoring.outputs import MEASURES, by_prompt
from misrank.tasks.frozen import SCORED_SPLITS

RANDOM_CIRCUITS = 19  # so that one in twenty is first by chance
RANDOM_PROMPTS = 48


def behaviour(scorer: Scorer, circuit: Circuit, tokenizer: Tokenizer, report: Report) -> Behaviour:
    prompts = scorer.prompts
    circuits = [*(entry.circuit for entry in anchors(circuit.graph, EDGE)), circuit]
    runs, model_tokens, circuit_tokens = [], list[int](), list[int]()
    for done, name in enumerate(SCORED_SPLITS):
        runner = Runner(scorer, name)
        progress = between(report, done / 5, (done + 1) / 5)
        outputs = list(outputs_of(circuits, runner.cached, prompts, report=progress))
        values = [[by_prompt(metric, run) for run in outputs] for metric in MEASURES.values()]
        runs.append(Runs([EMPTY, FULL, CIRCUIT], np.array(values), runner.units))
        own = outputs[-1]
        for prompt, kl in enumerate(own.kl.swapaxes(0, 1)):
            draw, position = np.unravel_index(kl.argmax(), kl.shape)
            model_tokens.append(int(own.intact_top_token[0, prompt, position]))
            circuit_tokens.append(int(own.top_token[draw, prompt, position]))

    complement = measure([without(circuit)], runner.cached, prompts)[0, 0]
    random_complement = in_turn(
        list(map(without, random_circuits(circuit))), runner.cached, prompts
    )
    del runner  # it holds activations
    rng = stream(0, "random paths", len(circuit))
    randoms = {f"random {n}": random_like(circuit, rng) for n in range(RANDOM_CIRCUITS)}
    against_random = Runner(scorer, "test", RANDOM_PROMPTS).run_with_empty(
        {CIRCUIT: circuit, **randoms}, between(report, 0.7, 1)
    )
    return Behaviour(
        validation=runs[0],
        test=runs[1],
        model_tokens=token_texts(tokenizer, model_tokens),
        circuit_tokens=token_texts(tokenizer, circuit_tokens),
        against_random=against_random,
        complement=complement,
        random_complement=random_complement,
    )


def core_runs(scorer: Scorer, circuits: Sequence[Circuit]) -> Runs:
    """Of what they all have, on the validation and test prompts together."""
    core = {CORE: core_of(circuits)}
    return reduce(Runs.then, (Runner(scorer, name).run_with_empty(core) for name in SCORED_SPLITS))


def elsewhere(scorer: Scorer, circuits: Sequence[Circuit], report: Report) -> Elsewhere:
    """`scorer` has another file's prompts, all in the one split `test`."""
    by_place = {str(place): circuit for place, circuit in enumerate(circuits)}
    runs = Runner(scorer, "test").run_with_empty(by_place, report)
    return Elsewhere(runs, scorer.prompts.notes, scorer.prompts.choice)
