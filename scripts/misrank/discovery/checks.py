"""Whether there is a circuit to find, from a few prompts and before any training."""

from misrank.core.errors import MisrankError
from misrank.core.inventory import anchors
from misrank.core.levels import EDGE
from misrank.scoring.in_memory import Scorer, measure
from misrank.scoring.outputs import LEAST_KL, agreement, kl, right
from misrank.tasks.frozen import Split

MOST_PROMPTS = 64
_LEAST_SKILL = 0.2  # of the way from guessing to being always right


def check_task(scorer: Scorer, split: Split) -> dict[str, float]:
    """Gives what it measured. `split` has prompts to train on, so the others stay unseen."""
    split = split.part(split.spread_rows(MOST_PROMPTS), 0)
    ends = [entry.circuit for entry in anchors(scorer.model.graph, EDGE)]
    values = measure(ends, scorer.cached(split), scorer.prompts, metrics=[kl, agreement, right])
    (empty_kl, _), (empty_q, full_q), (_, model_right) = values.mean(-1).tolist()
    tried = f"the {len(split)} prompts that were tried"
    measured = {"prompts": len(split), "empty_kl": -empty_kl, "empty_q": empty_q}
    if has_answers := split.options.size > 0:
        chance = float((split.positive.sum(-1) / (split.options >= 0).sum(-1)).mean())
        if model_right < chance + _LEAST_SKILL * (1 - chance):
            raise MisrankError(
                f"The model can't do this task: it picks a right answer on {model_right:.0%} of "
                f"{tried}, and guessing gives {chance:.0%}. Check the answers, or take another "
                "model. Without answers, `find` looks for the circuit behind whatever it says."
            )
        measured["model_right"] = model_right
    if -empty_kl < LEAST_KL or (has_answers and empty_q >= full_q):
        what = "answer" if has_answers else "output"
        raise MisrankError(
            f"The donors don't change the model's {what} on {tried}, so the empty circuit does as "
            "well as any. Give each prompt a `donor` that has another answer."
        )
    return measured
