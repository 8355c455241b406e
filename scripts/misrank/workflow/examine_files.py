"""The files and settings of the rules for `examine`, whose task is its study's only one."""

from pathlib import Path
from typing import Any

from misrank.core.paths import file_names
from misrank.examination.results import QUESTIONS
from misrank.plan.task import dump
from misrank.workflow.drawings import MOST_DRAWN, Drawings, Drawn
from misrank.workflow.study import Settings, Study


class ExaminePlan:
    def __init__(self, study: Study, task: str) -> None:
        self._study, self._plan, self.task = study, study[task], task
        assert self._plan.examine is not None
        self.options = self._plan.examine
        # By key, as the next one is.
        self.names = {k: study.circuit_name(task, f"user/{k}") for k in self._plan.circuit_files}
        self._also = _names(self._plan.also_files)
        self.circuits = [self._path(f"circuits/user/{key}.json") for key in self.names]
        self.verdicts = self._path("examined/verdicts.json")
        _, *others = self.names
        self.trimmed = ["trimmed.txt", *(f"circuits/{task}/{key}_trimmed.txt" for key in others)]

    def _path(self, name: str) -> str:
        return self._study.path(f"tasks/{self.task}/{name}")

    def inputs(self) -> dict[str, Any]:
        files: dict[str, Any] = {"prompts": self._path("prompts.h5"), "circuits": self.circuits}
        for question in QUESTIONS:
            files[question] = [self._path(f"examined/{question}/{key}.h5") for key in self.names]
        files["elsewhere"] = [self._path(f"examined/elsewhere/{key}.h5") for key in self._also]
        files["core"] = [self._path("examined/core.h5")] if len(self.names) > 1 else []
        return files | self._study.exported(self.task, "architecture")

    def outputs(self) -> dict[str, str]:
        files = {"verdicts": self.verdicts}
        for place, name in enumerate(self.trimmed):
            files[f"trimmed_{place}"] = self._study.path(name)
            files[f"drawn_{place}"] = self._path(f"examined/drawn/{place}.json")
        return files

    def settings(self) -> Settings:
        return {
            "labels": self._plan.labels,
            "also": list(self._also.values()),
            "checking": dump(self._plan.checking),
        }

    def run_settings(self, **more: object) -> Settings:
        return self._study.model_settings(self.task) | more

    def elsewhere_files(self, key: str) -> dict[str, Path | str | None]:
        assert self._plan.user is not None
        return {"also": self._plan.also_files[key], "seen": self._plan.user.seen}

    def node_figures(self) -> dict[str, str]:
        """What each is of, by its path."""
        folder = self._study.path(f"figures/nodes/{self.task}")
        return {f"{folder}/{key}.png": f"the nodes of {name}" for key, name in self.names.items()}

    def drawings(self) -> Drawings:
        files = self.outputs()
        circuits = [
            Drawn(key, name, files[f"drawn_{place}"], given=None)
            for place, (key, name) in enumerate(self.names.items())
        ]
        folder = self._study.path(f"figures/circuits/{self.task}")
        return Drawings(folder, "", circuits[:MOST_DRAWN], attribution="")


def _names(paths: dict[str, Path]) -> dict[str, str]:
    names = file_names(paths.values())
    return {key: names[path] for key, path in paths.items()}
