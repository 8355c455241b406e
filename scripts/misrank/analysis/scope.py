"""What a verdict holds for: its prompts, their donors, and what the model does on them."""

from collections.abc import Mapping

from misrank.analysis.betting import DecisionCriteria
from misrank.analysis.measures import measurement
from misrank.analysis.verdict import Scope
from misrank.core.padding import row_keys
from misrank.core.tolerance import Floats
from misrank.tasks.frozen import FrozenPrompts
from misrank.tasks.templates import Templates

MOST_TEMPLATES = 20  # that are decided one by one


def scope_of(
    prompts: FrozenPrompts,
    templates: Templates | None,
    count: int,
    empty: Mapping[str, Floats],
    full: Mapping[str, Floats],
    criteria: DecisionCriteria,
) -> Scope:
    """Only a file has `templates`. `empty` and `full` have each measure by unit."""
    distinct_donors = None
    if templates and prompts.donors == "counterfactual":
        by_split = (row_keys(split.sequences[split.donors[0]]) for split in prompts.scored)
        if len(donors := {key for keys in by_split for key in keys}) < count:
            distinct_donors = len(donors)
    return Scope(
        prompts=count,
        split_sizes=[len(split) for split in prompts.scored],
        templates=len(templates.names) if templates else 1,
        donors=prompts.donors,
        distinct_donors=distinct_donors,
        from_file=templates is not None,
        choice=prompts.choice,
        confidence=criteria.confidence,
        margin=criteria.margin,
        model_right=float(full["right"].mean()),
        model_top_right=float(full["top_right"].mean()),
        empty=measurement(empty, empty["kl"], criteria.confidence),
        full_q=float(full["agreement"].mean()),
        notes=prompts.notes,
    )
