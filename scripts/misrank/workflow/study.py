"""A config, turned into the files and settings of each rule."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from misrank.config import Searches, Suite, Suites, parse_config
from misrank.discovery.registry import METHODS
from misrank.errors import MisrankError
from misrank.storage.atomic import atomic
from misrank.tasks.registry import TASKS


class Study:
    def __init__(self, values: Mapping[str, Any], checkout: str) -> None:
        self.config = parse_config(values)
        self.results = Path(self.config.results).expanduser()
        self.tasks = self.config.tasks
        self.cases = [task for task in self.tasks if TASKS[task].suite == "interpbench"]
        self.titles = {task: TASKS[task].title for task in self.tasks}
        self._discovery = {task: self.config.discovery.of(task) for task in TASKS}
        self.discovers = any(self.discovery(task).methods for task in self.tasks)
        # Q is agreement, so that metric is always computed.
        self.metrics = list(dict.fromkeys([*self.config.analysis.metrics, "agreement"]))
        # Relative where it can be, so that moving the checkout with its results reruns nothing.
        inside = Path(checkout).is_relative_to(Path.cwd())
        self.resources = Path(os.path.relpath(checkout) if inside else checkout) / "resources"
        self._check_folders()

    def suite(self, task: str) -> Suite:
        return getattr(self.config.suites, TASKS[task].suite)

    def labels(self, task: str) -> dict[str, str]:
        weights = self.config.models.interpbench if task in self.cases else "published"
        return {"suite": TASKS[task].suite, "task": task, "weights": weights}

    def folder(self, model: str) -> str | None:
        """The local folder that the user gave for a model, if any."""
        folder = self.config.models.folders.get(model)
        return str(Path(folder).expanduser()) if folder else None

    def source_files(self, model: str, subfolder: str = "") -> list[Path]:
        """The files of a local model, so that new weights in its folder are noticed."""
        folder = self.folder(model)
        paths = Path(folder, subfolder).glob("*") if folder else []
        return sorted(path for path in paths if path.is_file())

    def exported(self, task: str, *kinds: str) -> dict[str, Path]:
        """Those files of a task's model that a rule reads. A case has no tokenizer."""
        name = TASKS[task].model
        if name == "interpbench":
            is_stand_in = self.config.models.interpbench == "stand-in"
            name = task.replace("case", "stand-in") if is_stand_in else task
            kinds = tuple(kind for kind in kinds if kind != "tokenizer")
        folder = self.results / "models" / name
        return {k: folder / f"{k}.{'safetensors' if k == 'weights' else 'json'}" for k in kinds}

    def word_lists(self, task: str) -> list[Path]:
        return [self.resources / "words" / f"{name}.txt" for name in TASKS[task].word_lists]

    def model_settings(self, task: str) -> dict[str, Any]:
        fold = self.config.models.fold_value_biases
        return {"dtype": self.suite(task).dtype, "fold_value_biases": fold}

    def tolerance(self, task: str) -> dict[str, float]:
        return self.suite(task).model_dump(include={"atol", "rtol"})

    def discovery(self, task: str) -> Searches:
        return self._discovery[task]

    def search_settings(self, task: str, method: str) -> dict[str, Any]:
        spec, own = TASKS[task], getattr(self.discovery(task), method).model_dump()
        return {
            **own,
            **self.model_settings(task),
            "dtype": "float32",  # as in the paper, whatever the precision of scoring
            "objective": own["objective"] or spec.attribution_objective,
            "level": spec.level,
            "builder": METHODS[method].builder,
        }

    def edit_blocks(self, task: str) -> dict[str, list[int]]:
        return self._blocks(task, self.config.edits.seeds)

    def discovery_blocks(self, task: str) -> dict[str, list[int]]:
        return self._blocks(task, self.discovery(task).seeds)

    def methods(self, task: str) -> list[str]:
        return ["edit", *(method for method in METHODS if method in self.discovery(task).methods)]

    def circuit_files(self, task: str, methods: Iterable[str] | None = None) -> list[Path]:
        folder = self.results / "tasks" / task / "circuits"
        return [folder / f"{name}.json" for name in self._shards(task, methods)]

    def shard_files(self, task: str, methods: Iterable[str] | None = None) -> list[Path]:
        folder = self.results / "tasks" / task / "logits"
        return [folder / f"{name}.h5" for name in self._shards(task, methods)]

    def pools(self, task: str) -> list[str]:
        """Those of a task's pools from which restoration draws its cases."""
        return [method for method in self.methods(task) if method in self.config.restoration.pools]

    def restored_tasks(self, suite: str) -> list[str]:
        own = [task for task in sorted(self.tasks) if TASKS[task].suite == suite]
        return [task for task in own if self.suite(task).restoration_cases and self.pools(task)]

    @property
    def restored_suites(self) -> list[str]:
        return [suite for suite in Suites.model_fields if self.restored_tasks(suite)]

    def cohort_settings(self, suite: str) -> dict[str, Any]:
        return {
            "size": getattr(self.config.suites, suite).restoration_cases,
            "shares": self.config.restoration.interventions.model_dump(),
            "turn": list(Suites.model_fields).index(suite),
            "seed": self.config.restoration.seed,
        }

    def restoration_files(self) -> list[Path]:
        return [
            self.results / f"tasks/{task}/restoration/searches/{part}.json"
            for suite in self.restored_suites
            for task in self.restored_tasks(suite)
            for part in range(self.suite(task).restoration_shards)
        ]

    def analysis_files(self) -> dict[str, list[Path]]:
        """What the tables are made from, as `TASK_KIND`."""
        files = {}
        for task in self.tasks:
            files[f"{task}_circuits"] = self.circuit_files(task)
            for kind in ("scores", "pairs", "bootstrap"):
                files[f"{task}_{kind}"] = [self.results / f"tasks/{task}/{kind}.h5"]
        return files

    def task_labels(self) -> list[dict[str, Any]]:
        return [self.labels(task) | {"methods": self.methods(task)} for task in self.tasks]

    def check_device(self) -> None:
        if self.config.compute.device == "cuda":
            from misrank.models.placement import choose_device  # imports torch

            choose_device("cuda")

    def save_config(self) -> None:
        with atomic(self.results / "config.yaml") as temporary:
            temporary.write_text(yaml.safe_dump(self.config.model_dump(), sort_keys=False))

    def _blocks(self, task: str, seeds: list[int]) -> dict[str, list[int]]:
        """The seeds of each shard, by its name. Appending a seed leaves full blocks alone."""
        size = self.suite(task).seeds_per_shard
        blocks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
        return {"-".join(map(str, dict.fromkeys([b[0], b[-1]]))): b for b in blocks}

    def _shards(self, task: str, methods: Iterable[str] | None) -> list[str]:
        """The reference's shard, and those of some methods, by default all."""
        if methods is None:
            methods = self.methods(task) + ["random"] * bool(self.discovery(task).methods)
        shards = ["reference"]
        for method in methods:
            blocks = self.edit_blocks(task) if method == "edit" else self.discovery_blocks(task)
            shards += [f"{method}/{block}" for block in blocks]
        return shards

    def _check_folders(self) -> None:
        if self.results.exists() and not self.results.is_dir():
            raise MisrankError(
                f"The setting `results` names a file, {self.results}. Name a folder."
            )
        if any((self.results / name).exists() for name in ("Snakefile", "pyproject.toml")):
            raise MisrankError(
                f"The setting `results` names the project folder {self.results}, whose config.yaml "
                "would be overwritten. Name a folder of its own."
            )
        for model in self.config.models.folders:
            if not Path(str(self.folder(model))).is_dir():
                raise MisrankError(
                    f"The setting `models.folders.{model}` has {self.folder(model)!r}, which is "
                    "not a folder. Correct it, or remove it to download the model."
                )
