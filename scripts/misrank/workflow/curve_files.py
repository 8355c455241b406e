"""The files and settings of the rules for curves."""

from pathlib import Path
from typing import Any, NamedTuple

from misrank.core.errors import MisrankError
from misrank.core.paths import file_names
from misrank.discovery.registry import METHODS
from misrank.plan.task import dump
from misrank.report.labels import task_label
from misrank.workflow.study import Settings, Study


class CurveSource(NamedTuple):
    """A user's file or a method, which gives a curve or a point."""

    name: str  # as the tables show it
    title: str
    shards: list[str]
    file: Path | None = None


class CurvePlan:
    def __init__(self, study: Study) -> None:
        self._study, self._config = study, study.config.curves
        by_task = {task: self._sources(task) for task in study.plans}
        self.sources = {task: sources for task, sources in by_task.items() if sources}
        self.tasks = list(self.sources)

    def prompts(self, task: str) -> str:
        """A file is dealt anew, since curves need no splits."""
        folder = "" if self._study[task].spec.builder else "curves/"
        return self._study.path(f"tasks/{task}/{folder}prompts.h5")

    def sweeps(self, task: str, source: CurveSource, intervention: str) -> list[str]:
        folder = f"tasks/{task}/curves/{intervention}"
        return [self._study.path(f"{folder}/{shard}.h5") for shard in source.shards]

    def inputs(self) -> dict[str, list[str]]:
        files = {f"{task}_prompts": [self.prompts(task)] for task in self.tasks}
        for task in self.tasks:
            files[f"{task}_architecture"] = [*self._study.exported(task, "architecture").values()]
        return files | {
            f"{task}_{place}_{intervention}": self.sweeps(task, source, intervention)
            for task, sources in self.sources.items()
            for place, source in enumerate(sources)
            for intervention in self._config.interventions
        }

    def recommended(self, task: str) -> str:
        """The name of its recommended circuit's file."""
        return f"circuits/{task}/recommended.txt"

    def main_reading(self, task: str) -> Settings:
        """That of the curves, if the task has nothing else."""
        plan = self._study[task]
        return dump(
            plan.reading if plan.compares or plan.find or plan.examine else plan.curve_reading
        )

    def scoring_settings(self, wildcards: Any) -> Settings:
        settings = {
            "shares": self._config.shares,
            "intervention": wildcards.intervention,
            "level": self._study[wildcards.task].curve_level,
        }
        return self._study.model_settings(wildcards.task) | settings

    def table_settings(self) -> Settings:
        def of_task(task: str) -> Settings:
            plan = self._study[task]
            tracing = dump(plan.tracing)
            return {"labels": plan.labels, "titles": self._titles(task), "tracing": tracing}

        tasks = [[task, of_task(task)] for task in self.tasks]
        return {"tasks": tasks, "interventions": self._config.interventions}

    def figure_settings(self, task: str) -> Settings:
        plan = self._study[task]
        return {
            "task": plan.name,
            "title": task_label(self._study.heading(task), plan.weights),
            "titles": self._titles(task),
            "q_level": self._config.q_level,
        }

    def _titles(self, task: str) -> list[tuple[str, str]]:
        return [(source.name, source.title) for source in self.sources.get(task, ())]

    def _sources(self, task: str) -> list[CurveSource]:
        plan = self._study[task]
        if plan.find:
            return []
        sources = [
            CurveSource(m, METHODS[m].title, [f"{m}/{block}" for block in plan.discovery_blocks])
            for m in (plan.discovery.methods if self._config.methods else ())
        ]
        for key, path in plan.graph_files.items():
            name = file_names(plan.graph_files.values())[path]
            if name in (source.name for source in sources):
                raise MisrankError(f"{path} has the name of a method. Give it an ending.")
            sources.append(CurveSource(name, name, [f"user/{key}"], path))
        return sources
