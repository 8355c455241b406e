"""Put the findings, figures and tables on one offline page."""

from pathlib import Path

from pydantic import Field

from misrank.analysis.study_verdicts import rows_of
from misrank.report import task_notes
from misrank.report.explorer import Explorer, ScoredTask
from misrank.report.findings import Findings
from misrank.report.labels import metric_title
from misrank.report.page import Page, Picture
from misrank.runtime.job import Job
from misrank.steps.shared.findings import FindingsSettings, read_findings
from misrank.steps.shared.results import read_scored
from misrank.storage.prompts import read_texts
from misrank.storage.provenance import Ledger


class Settings(FindingsSettings):
    tasks: dict[str, str]  # each one's name, by its key
    captions: dict[str, str]  # of the curves and drawings, by their files' names
    commits: tuple[str, ...] = ()  # `REPOSITORY@COMMIT` of each model from the hub
    curve_tasks: dict[str, str] = Field(default_factory=dict)  # as `tasks`


def run(job: Job, settings: Settings) -> None:
    findings = read_findings(job, settings)
    scored = {task: _scored(job, key, task, findings) for key, task in settings.tasks.items()}
    pictures: dict[str, list[Picture]] = {}
    figures = [path for paths in job.inputs.values() for path in paths if path.suffix == ".png"]
    if not (findings.found or findings.examined):
        # A drawing of two circuits then says more than that of one.
        figures.sort(key=lambda path: ".vs." not in path.name)
    for path in figures:
        name = path.relative_to(job.results)
        kind = name.parts[1].removesuffix(".png")
        pictures.setdefault(kind, []).append(_picture(name, settings, findings))
    page = Page(
        findings=findings,
        explorer=Explorer(scored),
        ledger=Ledger(job.results),
        pictures=pictures,
        commits=settings.commits,
    )
    job.outputs["report"].write_text(page.html(), encoding="utf-8")


def _scored(job: Job, key: str, task: str, findings: Findings) -> ScoredTask:
    entries, scores = read_scored(job, key)
    split = job.prompts(f"{key}_prompts").splits["test"]
    texts = read_texts(job.input(f"{key}_prompts"))["test"][: len(split)]
    prompts = list(map(task_notes.without_bos, texts))
    answers = task_notes.answers(
        task=task,
        subject=findings.subjects[task],
        split=split,
        texts=prompts,
        prompt_rows=rows_of(findings.tables, "prompt_rows", [task]),
    )
    return ScoredTask(entries=entries, scores=scores, prompts=prompts, answers=answers)


def _picture(name: Path, settings: Settings, findings: Findings) -> Picture:
    """From figures/KIND/TASK/NAME.png, figures/scatter/TASK.png or figures/KIND/METRIC.png."""
    tasks = settings.tasks | settings.curve_tasks
    if caption := settings.captions.get(str(name)):
        return Picture(str(name), subject=caption, task=tasks.get(name.parent.name))
    if name.parent.name == "scatter":
        task = tasks[name.stem]
        subject = findings.subjects[task]
        is_a_command = subject.suite == "user" and len(findings.subjects) == 1
        return Picture(str(name), subject.prompts if is_a_command else subject.label, task)
    return Picture(str(name), subject=metric_title(name.stem), task=None)
