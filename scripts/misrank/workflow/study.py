"""A config, turned into the files and settings of each rule."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError
from misrank.core.paths import file_names
from misrank.models.sources import is_folder
from misrank.plan.config import parse_config
from misrank.plan.task import dump
from misrank.storage.provenance import Ledger
from misrank.workflow.hub import source_of
from misrank.workflow.task_plan import TaskPlan, plan_task

SUITES = ("human", "interpbench", "user")
Settings = dict[str, Any]


class Study:
    """Its methods take a task's key, which is what the `task` wildcard holds."""

    def __init__(
        self, values: Mapping[str, Any], checkout: str, results: Path | None = None
    ) -> None:
        self.config = parse_config(values)
        self.results = results or Path(self.config.results).expanduser()
        self._check_folders()
        plans = [plan_task(self.config, name) for name in self.config.tasks]
        self.plans = {plan.key: plan for plan in plans}
        self.tasks = [plan.key for plan in plans if plan.compares]  # the others have only curves
        self.with_extra_samples = self.where(lambda plan: plan.has_extra_samples)
        self.titles = {plan.name: plan.spec.title for plan in plans}
        self.sources = {p.model: p.source for p in plans if p.spec.suite != "interpbench"}
        # Q is agreement, so that metric is always computed.
        self.metrics = list(dict.fromkeys([*self.config.analysis.metrics, "agreement"]))
        self.checkout, self.ledger = Path(checkout), Ledger(self.results)
        self._pinned: dict[str, str | MisrankError] = {}
        self._prefix = str(self.results / "_")[:-1]

    def __getitem__(self, task: str) -> TaskPlan:
        return self.plans[task]

    def where(self, condition: Callable[[TaskPlan], object]) -> list[str]:
        return [task for task in self.tasks if condition(self[task])]

    def of_suite(self, suite: str) -> list[str]:
        return self.where(lambda plan: plan.spec.suite == suite)

    @staticmethod
    def pattern(names: Iterable[str]) -> str:
        """A wildcard constraint that matches just these, or nothing at all."""
        return "|".join(map(re.escape, names)) or "(?!)"

    # Files

    def path(self, name: str) -> str:
        """From a file's name within the results to its path, as Snakemake knows it."""
        return self._prefix + name

    def name(self, path: str) -> str:
        return str(path).removeprefix(self._prefix)

    def exported(self, task: str, *kinds: str) -> dict[str, str]:
        """Those files of a task's model that a rule reads. A case has no tokenizer."""
        plan = self[task]
        suffixes = {"weights": "safetensors"}
        return {
            kind: self.path(f"models/{plan.model}/{kind}.{suffixes.get(kind, 'json')}")
            for kind in kinds
            if kind != "tokenizer" or plan.spec.suite != "interpbench"
        }

    def circuit_files(self, task: str, methods: Iterable[str] | None = None) -> list[str]:
        return [self.path(f"tasks/{task}/circuits/{s}.json") for s in self[task].shards(methods)]

    def shard_files(self, task: str, methods: Iterable[str] | None = None) -> list[str]:
        return [self.path(f"tasks/{task}/logits/{s}.h5") for s in self[task].shards(methods)]

    def task_files(self, tasks: Iterable[str], *kinds: str) -> dict[str, list[str]]:
        """Some tasks' circuits and HDF5 files, as `TASK_KIND`."""
        files = {}
        for task in tasks:
            files[f"{task}_circuits"] = self.circuit_files(task)
            files |= {f"{task}_{kind}": [self.path(f"tasks/{task}/{kind}.h5")] for kind in kinds}
        return files

    def discovered_circuits(self, task: str) -> dict[str, str]:
        discovery = self[task].discovery
        suffixes = ["txt", "json"] if self[task].compares else ["json"]
        return {
            f"{method}_{seed}_{suffix}": self.path(f"circuits/{task}/{method}_{seed}.{suffix}")
            for method in discovery.methods
            for seed in discovery.seeds
            for suffix in suffixes
        }

    def search_files(self, task: str) -> dict[str, list[str]]:
        """By method."""
        plan = self[task]
        return {
            method: [
                self.path(f"tasks/{task}/discovery/{method}/{b}.h5") for b in plan.discovery_blocks
            ]
            for method in plan.discovery.methods
        }

    def control_files(self, tasks: Iterable[str]) -> dict[str, list[str]]:
        return {
            f"{task}_controls": [self.path(f"tasks/{task}/controls/{s}.h5") for s in shards]
            for task in tasks
            if (shards := self[task].user_shards)
        }

    def restoration_files(self) -> list[str]:
        return [
            self.path(f"tasks/{task}/restoration/searches/{part}.json")
            for suite in self.restored_suites
            for task in self.restored_tasks(suite)
            for part in range(self[task].suite.restoration_shards)
        ]

    # Files from outside the results

    def users_files(self) -> list[Path]:
        return [path for plan in self.plans.values() for path in plan.users_files]

    def numbered_files(self) -> dict[str, Path]:
        """The circuits whose files share a name, by the names that the results give them."""
        groups = (
            g for p in self.plans.values() for g in (p.circuit_files, p.graph_files, p.also_files)
        )
        named = (pair for group in groups for pair in file_names(group.values()).items())
        return {name: path for path, name in named if name != path.name}

    def resources(self, names: Iterable[str]) -> dict[str, Path]:
        return {f"resources/{name}": self.checkout / "resources" / name for name in names}

    def word_lists(self, task: str) -> dict[str, Path]:
        return self.resources(f"words/{name}.txt" for name in self[task].spec.word_lists)

    def source(self, model: str, local: bool) -> str | None:
        """Its folder or else its name on the hub, if it has that."""
        return self.sources[model] if is_folder(self.sources[model]) == local else None

    def pinned(self, model: str) -> str | MisrankError:
        """Its folder, or its repository and commit, or else why the hub does not give it."""
        if model not in self._pinned:
            name, export = self.sources[model], f"models/{model}/weights.safetensors"
            self._pinned[model] = name if is_folder(name) else source_of(name, self.ledger, export)
        return self._pinned[model]

    def hub_commits(self) -> dict[str, str]:
        """`REPOSITORY@COMMIT` of each model that comes from the hub."""
        pinned = {m: self.pinned(m) for m in self.sources if self.source(m, local=False)}
        return {model: source for model, source in pinned.items() if isinstance(source, str)}

    def case_folder(self, case: str) -> Path | None:
        root = self.config.models.folders.get("interpbench")
        return Path(root, case).expanduser() if root else None

    def circuit_file(self, task: str, shard: str) -> Path | None:
        plan = self[task]
        name = shard.partition("/")[2]
        assert plan.user is not None
        if name:
            return plan.circuit_files[name]
        return Path(plan.user.reference) if plan.user.reference else None

    # Settings

    def heading(self, task: str) -> str:
        """Of a figure. The name of a command's only task would tell nothing."""
        subject = self[task].subject
        is_alone = self[task].user and len(self.plans) == 1
        return f"{subject.model} on {subject.prompts}" if is_alone else subject.title

    def template_settings(self, task: str) -> Settings:
        plan = self[task]
        return {
            "seed": self.config.prompts.seed,
            "donors": plan.donors,
            "builder": plan.spec.builder,
            "bos": plan.bos,
            "seen": sorted(plan.seen),
        }

    def seed_settings(self, task: str, block: str) -> Settings:
        return {
            "seeds": self[task].discovery_blocks[block],
            "prompts": self[task].discovery.prompts,
        }

    def model_settings(self, task: str) -> Settings:
        folded = self.config.models.fold_value_biases
        return {"dtype": self[task].dtype, "fold_value_biases": folded}

    def spelling_settings(self, task: str) -> Settings:
        """How the prompts are dealt has no part in it."""
        reading = self[task].reading._replace(seed=0, discovery_share=0, donor_draws=0, seen=())
        return self.model_settings(task) | {"reading": dump(reading)}

    def circuit_settings(self, task: str, shard: str) -> Settings:
        plan = self[task]
        settings: Settings = {"method": shard.partition("/")[0]}
        if shard == "reference":
            settings["level"] = plan.spec.level
        if plan.user and self.circuit_file(task, shard):
            choice = plan.user.model_dump(include={"size", "signed", "prune"})
            settings |= {"name": self.circuit_name(task, shard), "choice": choice}
        return settings

    def circuit_name(self, task: str, shard: str) -> str:
        path = self.circuit_file(task, shard)
        among = self[task].circuit_files.values()
        assert path is not None
        return f"{path.name} (reference)" if shard == "reference" else file_names(among)[path]

    def search_settings(self, task: str, method: str) -> Settings:
        plan = self[task]
        # Masks are optimised in float32, as in the paper, unless a user's task asks otherwise.
        dtype = plan.dtype if plan.user else "float32"
        return self.model_settings(task) | {"dtype": dtype} | dump(plan.search(method))

    def resampling(self, task: str) -> Settings:
        return {"resampling": dump(self[task].resampling), "seed": self.config.bootstrap.seed}

    def tolerance(self, task: str) -> Settings:
        return {"tolerance": dump(self[task].tolerance)}

    def resampling_settings(self, tasks: Iterable[str]) -> Settings:
        def of_task(plan: TaskPlan) -> Settings:
            return self.resampling(plan.key) | plan.labels | {"methods": plan.methods}

        return {"tasks": {task: of_task(self[task]) for task in tasks}}

    # Decisions

    def judging_settings(self, tasks: Iterable[str]) -> Settings:
        def of_task(plan: TaskPlan) -> Settings:
            return plan.labels | {"methods": plan.methods, "judging": dump(plan.judging)}

        return {"tasks": {task: of_task(self[task]) for task in tasks}}

    def extra_sample_settings(self, task: str) -> Settings:
        blocks = dump(self[task].block_limit)
        drawing = {"donor_draws": self.config.prompts.donor_draws, "blocks": blocks}
        return self.model_settings(task) | self.template_settings(task) | drawing

    def discovery_prompts(self, task: str) -> list[str]:
        """Those that a template's later blocks must avoid."""
        plan = self[task]
        blocks = plan.discovery_blocks if plan.discovery.methods and plan.spec.builder else ()
        return [self.path(f"tasks/{task}/discovery/prompts/{block}.h5") for block in blocks]

    # Restoration

    def pools(self, task: str) -> list[str]:
        """Those of a task's pools from which restoration draws its cases."""
        return [method for method in self[task].methods if method in self.config.restoration.pools]

    def restored_tasks(self, suite: str) -> list[str]:
        tasks = sorted(self.of_suite(suite))
        return [task for task in tasks if self[task].suite.restoration_cases and self.pools(task)]

    @property
    def restored_suites(self) -> list[str]:
        return [suite for suite in SUITES if self.restored_tasks(suite)]

    def cohort_settings(self, suite: str) -> Settings:
        options = self[self.of_suite(suite)[0]].suite
        drawing = {"turn": SUITES.index(suite), "seed": self.config.restoration.seed}
        return {"size": options.restoration_cases, "shares": options.restoration_mix, **drawing}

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
