"""The built-in tasks. Modules are named and not imported, so that editing one reruns only it."""

from dataclasses import dataclass

from misrank.graph import Graph


@dataclass(frozen=True)
class TaskSpec:
    title: str
    builder: str  # "module:class", a subclass of tasks.base.Task
    word_lists: tuple[str, ...] = ()  # in resources/words
    suite: str = "human"
    model: str = "gpt2"
    level: str = "edge"  # or `head`: what its circuits are made of
    attribution_objective: str = "ld"  # what EAP and EAP-IG minimise by default


TASKS = {
    "ioi": TaskSpec("IOI", "misrank.tasks.ioi:Ioi", ("names", "places", "objects")),
    "greater_than": TaskSpec(
        "Greater-Than",
        "misrank.tasks.greater_than:GreaterThan",
        ("events",),
        attribution_objective="pd",
    ),
    "docstring": TaskSpec(
        "Docstring",
        "misrank.tasks.docstring:Docstring",
        ("arguments", "descriptions"),
        model="attn-only-4l",
    ),
    "acronym": TaskSpec(
        "Acronym", "misrank.tasks.acronym:Acronym", ("acronym_words",), level="head"
    ),
    **{
        f"case_{case}": TaskSpec(
            f"Case {case}",
            "misrank.interpbench.task:CaseTask",
            suite="interpbench",
            model="interpbench",
            attribution_objective="cross_entropy",
        )
        for case in (113, 97, 2, 82, 111, 45, 58, 93, 103, 25)
    },
}
# The graphs that the references in resources/references belong to.
GRAPHS = {"gpt2": Graph(12, 12), "attn-only-4l": Graph(4, 8, has_mlps=False)}
