"""The files and settings of the rules for `find`, whose task is its study's only one."""

from typing import Any

from misrank.discovery.registry import FINDER, METHODS, RIVAL
from misrank.plan.task import dump
from misrank.tasks.frozen import SCORED_SPLITS
from misrank.workflow.drawings import Drawings, Drawn
from misrank.workflow.study import Settings, Study


class FindPlan:
    def __init__(self, study: Study, task: str) -> None:
        self._study, self._plan, self.task = study, study[task], task
        seeds = self._plan.discovery.seeds
        self._searches = self._plan.find_searches
        self.check = self._path("check.json")
        self.first_prompts = self._path(f"discovery/prompts/{seeds[0]}.h5")
        self.verdicts = self._path("found/verdicts.json")

    def _path(self, name: str) -> str:
        return self._study.path(f"tasks/{self.task}/{name}")

    @property
    def _reference(self) -> str | None:
        if self._study.circuit_file(self.task, "reference"):
            return self._study.circuit_name(self.task, "reference")
        return None

    def inputs(self) -> dict[str, Any]:
        files: dict[str, Any] = {"prompts": self._path("prompts.h5")}
        for method, seed in self._searches:
            paths = (f"candidates/{method}/{seed}/{split}.h5" for split in SCORED_SPLITS)
            files[f"{method}_{seed}"] = list(map(self._path, paths))
        if self._reference:
            files["reference"] = self._path("candidates/reference/test.h5")
        return files | self._study.exported(self.task, "architecture")

    def outputs(self) -> dict[str, str]:
        path = self._study.path
        files = {f"circuit_{ending}": path(f"circuit.{ending}") for ending in ("txt", "json")}
        for method, seed in self._searches:
            files[f"{method}_{seed}_txt"] = path(f"circuits/{self.task}/{method}_{seed}.txt")
        files |= {f"drawn_{key}": self._path(f"found/{key}.json") for key in ("chosen", "other")}
        return files | {"verdicts": self.verdicts}

    def scoring_settings(self) -> Settings:
        sizing = {"level": self._plan.spec.level, "size": self._plan.choosing.size}
        return self._study.model_settings(self.task) | sizing

    def settings(self) -> Settings:
        return {
            "labels": self._plan.labels,
            "searches": self._searches,
            "reference": self._reference,
            "choosing": dump(self._plan.choosing),
        }

    def figure_settings(self) -> Settings:
        titles = [(method, METHODS[method].title) for method in (FINDER, RIVAL)]
        if self._reference:
            titles.append((self._reference, self._reference))
        return {
            "task": self._plan.name,
            "title": self._study.heading(self.task),
            "titles": titles,
            "q_level": self._plan.choosing.q_level,
        }

    def drawings(self) -> Drawings:
        files = self.outputs()
        subjects = {"chosen": "the chosen circuit", "other": "the other method's circuit"}
        circuits = [
            Drawn(key, subject, files[f"drawn_{key}"], given=None)
            for key, subject in subjects.items()
        ]
        folder = self._study.path(f"figures/circuits/{self.task}")
        return Drawings(folder, "", circuits, attribution="", titled_by_method=True)
