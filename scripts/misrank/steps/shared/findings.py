"""What the summary and the report have in common."""

from pydantic import Field

from misrank.analysis.checklist.verdict import ExamineVerdict
from misrank.analysis.verdict import CompareVerdict, CurveVerdict, FindVerdict
from misrank.report.answer import Subject
from misrank.report.findings import Findings
from misrank.runtime.job import Job, StepSettings
from misrank.storage.tables import read_table
from misrank.storage.verdicts import read_verdicts


class FindingsSettings(StepSettings):
    subjects: list[tuple[str, Subject]]  # by task, in order
    confidence: float
    recommended_files: dict[str, str] = Field(default_factory=dict)  # by task
    trimmed_files: tuple[str, ...] = ()


def read_findings(job: Job, settings: FindingsSettings) -> Findings:
    return Findings(
        tables={path.stem: read_table(path) for path in job.inputs["tables"]},
        subjects=dict(settings.subjects),
        compared=read_verdicts(job.inputs.get("circuits_accounts", ()), list[CompareVerdict]),
        curves=read_verdicts(job.inputs.get("curves_accounts", ()), CurveVerdict),
        recommended_files=settings.recommended_files,
        confidence=settings.confidence,
        found=read_verdicts(job.inputs.get("found_verdicts", ()), FindVerdict),
        examined=read_verdicts(job.inputs.get("examined_verdicts", ()), list[ExamineVerdict]),
        trimmed_files=settings.trimmed_files,
    )
