"""The built-in tasks. Modules are named and not imported, so that editing one reruns only it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskSpec:
    title: str
    suite: str
    model: str
    builder: str  # "module:class", a subclass of tasks.base.Task
    word_lists: tuple[str, ...] = ()  # in resources/words


TASKS = {
    "ioi": TaskSpec(
        "IOI", "human", "gpt2", "misrank.tasks.ioi:Ioi", ("names", "places", "objects")
    ),
    "greater_than": TaskSpec(
        "Greater-Than", "human", "gpt2", "misrank.tasks.greater_than:GreaterThan", ("events",)
    ),
    "acronym": TaskSpec(
        "Acronym", "human", "gpt2", "misrank.tasks.acronym:Acronym", ("acronym_words",)
    ),
}
