"""One task of a study, built in or a user's: its plan, with its files and its shards."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError
from misrank.core.paths import absolute, file_names
from misrank.core.seen import Seen
from misrank.discovery.registry import METHODS
from misrank.inputs.circuit_files import level_of, locate, seen_in
from misrank.inputs.prompt_file import read_prompt_file
from misrank.inputs.text import check_file
from misrank.models.sources import is_folder
from misrank.plan.config import Config, Searches, UserTask
from misrank.plan.task import Plan, user_spec
from misrank.report.answer import Subject
from misrank.report.labels import model_title, task_label
from misrank.tasks.registry import TASKS, TaskSpec


def slug(name: str, shown: str = "") -> str:
    """A name that is safe in paths and patterns. Different names get different ones."""
    if re.fullmatch(r"[a-z][a-z0-9_-]{0,59}", name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", (shown or name).lower())[-40:].strip("-")
    return f"{readable or 'x'}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


@dataclass(frozen=True)
class TaskPlan(Plan):
    user: UserTask | None
    model: str  # the name of its export's folder
    source: str  # the hub name or the folder that it comes from

    @property
    def key(self) -> str:
        """As paths and wildcards hold it."""
        return slug(self.name)

    @property
    def label(self) -> str:
        return task_label(self.spec.title, self.weights)

    @property
    def subject(self) -> Subject:
        if not self.user:
            prompts = self.spec.title
        elif self.user.task:
            prompts = TASKS[self.user.task].title
        else:
            prompts = "your prompts"
        model = model_title(self.spec.model)
        if self.weights == "stand-in":
            model, prompts = "stand-ins for InterpBench's models", self.label
        return Subject(self.spec.title, self.spec.suite, self.weights, model, prompts)

    @property
    def compares(self) -> bool:
        """Whether it sets circuits against each other, and does not only trace, find or examine."""
        if self.find or self.examine:
            return False
        discovers_at_a_size = self.discovery.methods and (
            self.discovery.size or self._has_reference
        )
        return bool(self.edits or self.circuit_files or discovers_at_a_size)

    @property
    def _has_reference(self) -> bool:
        return not self.user or bool(self.user.reference)

    @property
    def edits(self) -> bool:
        return not self.user or bool(self.user.reference and self.user.edits)

    @property
    def methods(self) -> list[str]:
        pools = []
        if self.circuit_files:
            pools.append("user")
        if self.edits:
            pools.append("edit")
        return pools + [method for method in METHODS if method in self.discovery.methods]

    @property
    def has_contest(self) -> bool:
        """Whether there are circuits or methods to decide between."""
        circuits = len(self.circuit_files)
        if self.user and self.user.reference:
            circuits += 1
        return circuits > 1 or len(self.discovery.methods) > 1

    @cached_property
    def has_extra_samples(self) -> bool:
        """Whether its decisions have a second kind of donor, or more prompts, to draw on."""
        if self.has_contest and self.user and self.user.prompts:
            return read_prompt_file(Path(self.user.prompts), self.user.columns).has_donors
        return self.has_contest and self.spec.suite != "interpbench" and self.donors != "same_split"

    @property
    def users_files(self) -> list[Path]:
        return _files(self.user) if self.user else []

    @cached_property
    def circuit_files(self) -> dict[str, Path]:
        """A user's circuits, by the name of each one's shard."""
        return _by_slug(self.user.circuits if self.user else ())

    @cached_property
    def graph_files(self) -> dict[str, Path]:
        """Likewise, the files for its curves."""
        return _by_slug(self.user.graphs if self.user else ())

    @cached_property
    def also_files(self) -> dict[str, Path]:
        """Likewise, the further prompt files of `examine`."""
        return _by_slug(self.user.also if self.user else ())

    @property
    def user_shards(self) -> list[str]:
        """Those of a user's circuits. A reference is one only if there is another."""
        shards = [f"user/{name}" for name in self.circuit_files]
        return ["reference", *shards] if shards and self._has_reference else shards

    def blocks(self, method: str) -> dict[str, Any]:
        """The seeds of each shard, by its name. Appending a seed leaves full blocks alone."""
        if method == "user":
            return self.circuit_files
        seeds = self.config.edits.seeds if method == "edit" else self.discovery.seeds
        size = 1 if self.find else self.suite.seeds_per_shard
        blocks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
        return {"-".join(map(str, dict.fromkeys([b[0], b[-1]]))): b for b in blocks}

    @property
    def discovery_blocks(self) -> dict[str, list[int]]:
        return self.blocks("discovery")

    def shards(self, methods: Iterable[str] | None = None) -> list[str]:
        """The reference's shard, and those of some methods, by default all."""
        if methods is None:
            methods = [*self.methods, "random"] if self.discovery.methods else self.methods
        return [
            "reference",
            *(f"{method}/{name}" for method in methods for name in self.blocks(method)),
        ]


def plan_task(config: Config, name: str) -> TaskPlan:
    user = config.user_tasks.get(name)
    discovery = config.searches(name, user)
    if user and user.reference:
        user = user.model_copy(update={"reference": str(locate(user.reference))})
    if user:
        paths = {
            key: [str(locate(f)) for f in getattr(user, key)] for key in ("circuits", "graphs")
        }
        user = user.model_copy(update=paths)
    spec = _user_spec(name, user, discovery, config.curves.methods) if user else TASKS[name]
    source = str(Path(config.models.folders.get(spec.model, spec.model)).expanduser())
    model = slug(spec.model)
    if is_folder(source) and Path(spec.model).name != spec.model:
        others = (os.path.expanduser(task.model) for task in config.user_tasks.values())  # noqa: PTH111
        folders = [absolute(folder) for folder in (*others, source) if is_folder(folder)]
        model = slug(file_names(folders)[absolute(source)] + "/")  # which no hub name ends in
    if spec.suite == "interpbench":
        model = (
            name.replace("case", "stand-in") if config.models.interpbench == "stand-in" else name
        )
    return TaskPlan(
        config=config,
        name=name,
        spec=spec,
        options=user,
        has_seen_file=bool(user and user.seen),
        seen=_seen(user) if user else frozenset(),
        user=user,
        model=model,
        source=source,
    )


def _by_slug(names: Iterable[str]) -> dict[str, Path]:
    return {slug(name, path.stem): path for path, name in file_names(map(Path, names)).items()}


def _files(user: UserTask) -> list[Path]:
    names = user.prompts, user.seen, user.reference, *user.circuits, *user.graphs, *user.also
    return [Path(name) for name in names if name]


def _seen(user: UserTask) -> Seen:
    names = filter(None, [user.reference, *user.circuits, *user.graphs])
    return frozenset().union(*(seen_in(Path(name)) for name in names))


def _user_spec(name: str, user: UserTask, discovery: Searches, traces: bool) -> TaskSpec:
    for path in _files(user):
        check_file(path)
    spec = user_spec(name, user, Path(user.prompts) if user.prompts else None)
    spec = replace(spec, model=user.model)
    if user.find or user.examine:
        return spec
    needs_size = discovery.methods and (user.circuits or not traces)
    if needs_size and not (user.reference or discovery.size):
        raise MisrankError(
            f"The task {name!r} has no reference to give discovery its size. Set its `size`, or "
            "choose one from the curves that `curves.methods` gives a task without `circuits`."
        )
    if not (user.circuits or user.graphs or discovery.methods or (user.reference and user.edits)):
        raise MisrankError(
            f"The task {name!r} has nothing to compare. Give it `circuits`, `graphs`, `methods` "
            "or a `reference`."
        )
    if not user.reference:
        return spec
    if user.level not in (None, level := level_of(Path(user.reference))):
        raise MisrankError(
            f"The task {name!r} has the `level` {user.level}, but its reference is made of "
            f"{level}s. Leave `level` out."
        )
    return replace(spec, level=level)
