"""A config, turned into the files and settings of each rule."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from misrank.core.errors import MisrankError
from misrank.discovery.registry import METHODS
from misrank.storage.atomic import atomic
from misrank.workflow.config import parse_config
from misrank.workflow.task_plan import TaskPlan, plan_task

SUITES = ("human", "interpbench", "user")
Settings = dict[str, Any]


class Study:
    """Its methods take a task's key, which is what the `task` wildcard holds."""

    def __init__(self, values: Mapping[str, Any], checkout: str) -> None:
        self.config = parse_config(values)
        self.results = Path(self.config.results).expanduser()
        self._check_folders()
        plans = [plan_task(self.config, name) for name in self.config.tasks]
        self.plans = {plan.key: plan for plan in plans}
        self.tasks = list(self.plans)
        self.titles = {plan.name: plan.spec.title for plan in plans}
        self.sources = {p.model: p.source for p in plans if p.spec.suite != "interpbench"}
        # Q is agreement, so that metric is always computed.
        self.metrics = list(dict.fromkeys([*self.config.analysis.metrics, "agreement"]))
        self.resources = Path(checkout, "resources")

    def __getitem__(self, task: str) -> TaskPlan:
        return self.plans[task]

    def where(self, condition: Callable[[TaskPlan], object]) -> list[str]:
        return [task for task, plan in self.plans.items() if condition(plan)]

    def of_suite(self, suite: str) -> list[str]:
        return self.where(lambda plan: plan.spec.suite == suite)

    @staticmethod
    def pattern(names: Iterable[str]) -> str:
        """A wildcard constraint that matches just these, or nothing at all."""
        return "|".join(map(re.escape, names)) or "(?!)"

    # Files

    def folder_files(self, folder: str | None, subfolder: str = "") -> list[Path]:
        """The files of a local model, so that new weights in its folder are noticed."""
        paths = Path(folder, subfolder).expanduser().glob("*") if folder else []
        return sorted(path for path in paths if path.is_file())

    def exported(self, task: str, *kinds: str) -> dict[str, Path]:
        """Those files of a task's model that a rule reads. A case has no tokenizer."""
        plan = self[task]
        return {
            kind: self.results
            / "models"
            / plan.model
            / f"{kind}.{'safetensors' if kind == 'weights' else 'json'}"
            for kind in kinds
            if kind != "tokenizer" or plan.spec.suite != "interpbench"
        }

    def circuit_files(self, task: str, methods: Iterable[str] | None = None) -> list[Path]:
        return [
            self.results / f"tasks/{task}/circuits/{s}.json" for s in self[task].shards(methods)
        ]

    def shard_files(self, task: str, methods: Iterable[str] | None = None) -> list[Path]:
        return [self.results / f"tasks/{task}/logits/{s}.h5" for s in self[task].shards(methods)]

    def task_files(self, tasks: Iterable[str], *kinds: str) -> dict[str, list[Path]]:
        """Some tasks' circuits and HDF5 files, as `TASK_KIND`."""
        files = {}
        for task in tasks:
            files[f"{task}_circuits"] = self.circuit_files(task)
            files |= {
                f"{task}_{kind}": [self.results / f"tasks/{task}/{kind}.h5"] for kind in kinds
            }
        return files

    def found_circuits(self, task: str) -> dict[str, Path]:
        discovery = self[task].discovery
        return {
            f"{method}_{seed}_{suffix}": self.results / f"circuits/{task}/{method}_{seed}.{suffix}"
            for method in discovery.methods
            for seed in discovery.seeds
            for suffix in ("txt", "json")
        }

    def restoration_files(self) -> list[Path]:
        return [
            self.results / f"tasks/{task}/restoration/searches/{part}.json"
            for suite in self.restored_suites
            for task in self.restored_tasks(suite)
            for part in range(self[task].suite.restoration_shards)
        ]

    # Settings

    def template_settings(self, task: str) -> Settings:
        spec = self[task].spec
        words = [f"words/{name}.txt" for name in spec.word_lists]
        return {"builder": spec.builder, "resources": {"words": words}}

    def model_settings(self, task: str) -> Settings:
        return {
            "dtype": self[task].dtype,
            "fold_value_biases": self.config.models.fold_value_biases,
        }

    def reading_settings(self, task: str) -> Settings:
        user = self[task].user
        assert user is not None
        files = {"prompt_file": user.prompts, "seen_file": user.seen}
        return {
            "files": {name: path for name, path in files.items() if path},
            **user.model_dump(include={"answers", "discovery_share"}),
            **self.config.prompts.model_dump(include={"seed", "donor_draws"}),
        }

    def circuit_settings(self, task: str, shard: str) -> Settings:
        plan, (method, _, name) = self[task], shard.partition("/")
        assert plan.user is not None
        path = (
            plan.circuit_files[name] if name else plan.user.reference and Path(plan.user.reference)
        )
        if not path:
            return {"method": method, "level": plan.spec.level}
        return {
            "method": method,
            "level": None if name else plan.spec.level,
            "files": {"circuit_file": str(path)},
            "name": plan.circuit_name(path) + ("" if name else " (reference)"),
            **plan.user.model_dump(include={"size", "signed"}),
        }

    def search_settings(self, task: str, method: str) -> Settings:
        spec, own = self[task].spec, getattr(self[task].discovery, method).model_dump()
        return {
            **own,
            **self.model_settings(task),
            # Masks are optimised in float32, as in the paper, unless a user's task asks otherwise.
            "dtype": self[task].dtype if self[task].user else "float32",
            "objective": own["objective"] or spec.attribution_objective,
            "level": spec.level,
            "builder": METHODS[method].builder,
        }

    def verdict_settings(self) -> Settings:
        tasks = {
            plan.key: {
                "labels": plan.labels,
                "tolerance": plan.tolerance,
                "draws": plan.suite.bootstrap_draws,
                "seen": bool(plan.user.seen or plan.user.task),
            }
            for plan in self.plans.values()
            if plan.user
        }
        return {"tasks": tasks, **self.config.bootstrap.model_dump()}

    def replication_settings(self, tasks: Iterable[str]) -> Settings:
        own = {
            task: {
                "labels": self[task].labels,
                "methods": self[task].methods,
                "tolerance": self[task].tolerance,
                "draws": self[task].suite.bootstrap_draws,
            }
            for task in tasks
        }
        return {"tasks": own, **self.config.bootstrap.model_dump()}

    # Restoration

    def pools(self, task: str) -> list[str]:
        """Those of a task's pools from which restoration draws its cases."""
        return [method for method in self[task].methods if method in self.config.restoration.pools]

    def restored_tasks(self, suite: str) -> list[str]:
        return [
            t
            for t in sorted(self.of_suite(suite))
            if self[t].suite.restoration_cases and self.pools(t)
        ]

    @property
    def restored_suites(self) -> list[str]:
        return [suite for suite in SUITES if self.restored_tasks(suite)]

    def cohort_settings(self, suite: str) -> Settings:
        own = self[self.of_suite(suite)[0]].suite
        return {
            "size": own.restoration_cases,
            "shares": own.restoration_mix.model_dump(),
            "turn": SUITES.index(suite),
            "seed": self.config.restoration.seed,
        }

    def save_settings(self) -> None:
        with atomic(self.results / "settings.yaml") as temporary:
            temporary.write_text(yaml.safe_dump(self.config.model_dump(), sort_keys=False))

    def _check_folders(self) -> None:
        if self.results.exists() and not self.results.is_dir():
            raise MisrankError(
                f"The setting `results` names a file, {self.results}. Name a folder."
            )
        for model, folder in self.config.models.folders.items():
            if not Path(folder).expanduser().is_dir():
                raise MisrankError(
                    f"The setting `models.folders.{model}` has {folder!r}, which is not a folder. "
                    "Correct it, or remove it to download the model."
                )
