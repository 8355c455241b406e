"""Answer each question about each circuit, and write the trimmed circuits."""

from dataclasses import replace

from misrank.analysis.checklist.examination import Checking, Examination, Examined
from misrank.analysis.checklist.verdict import ExamineVerdict
from misrank.analysis.tables import TABLES
from misrank.examination.results import QUESTIONS, Elsewhere, Runs
from misrank.runtime.job import Job, StepSettings
from misrank.storage.circuit_export import write_text
from misrank.storage.circuits import write_entries
from misrank.storage.examinations import read_result
from misrank.storage.prompts import read_texts
from misrank.storage.tables import write_table
from misrank.storage.verdicts import write_verdicts


class Settings(StepSettings):
    labels: dict[str, str]
    also: list[str]  # the further files' names
    checking: Checking


def run(job: Job, settings: Settings) -> None:
    architecture = job.architecture()
    examined = [
        Examined(entry, *(read_result(job.inputs[q][place], kind) for q, kind in QUESTIONS.items()))
        for place, entry in enumerate(job.entries())
    ]
    elsewhere = (read_result(path, Elsewhere) for path in job.inputs.get("elsewhere", ()))
    examination = Examination(
        examined=examined,
        core=next((read_result(path, Runs) for path in job.inputs.get("core", ())), None),
        elsewhere=dict(zip(settings.also, elsewhere, strict=True)),
        prompts=job.prompts(),
        texts=read_texts(job.input("prompts")),
        bos=architecture.bos_token_id,
        checking=settings.checking,
    )
    for name, rows in examination.tables.items():
        write_table(job.outputs[name], [settings.labels | row for row in rows], TABLES[name].header)
    verdicts = {settings.labels["task"]: examination.verdicts}
    write_verdicts(job.outputs["verdicts"], verdicts, list[ExamineVerdict])
    for place, one in enumerate(examined):
        write_text(job.outputs[f"trimmed_{place}"], examination.trimmed(place))
        entry = replace(one.entry, scores=examination.losses(place))
        write_entries(job.outputs[f"drawn_{place}"], architecture.graph, [entry])
