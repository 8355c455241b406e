"""All the answers of one run of the workflow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from misrank.analysis.checklist.verdict import ExamineVerdict
from misrank.analysis.study_verdicts import Tables, pool_rows, pool_verdict, restoration_verdicts
from misrank.analysis.verdict import CompareVerdict, CurveVerdict, FindVerdict
from misrank.report.answer import Answer, Subject, as_flag
from misrank.report.compare_answer import compare_answer
from misrank.report.curve_answer import curve_answer
from misrank.report.examine_answer import examine_answer
from misrank.report.find_answer import find_answer
from misrank.report.study_answer import pool_answer, restoration_sentences


@dataclass(frozen=True)
class Findings:
    tables: Tables
    subjects: Mapping[str, Subject]  # by task, as the next three are
    compared: Mapping[str, Sequence[CompareVerdict]]
    curves: Mapping[str, CurveVerdict]
    recommended_files: Mapping[str, str]
    confidence: float
    found: Mapping[str, FindVerdict] = field(default_factory=dict)
    examined: Mapping[str, Sequence[ExamineVerdict]] = field(default_factory=dict)
    trimmed_files: Sequence[str] = ()  # of the examined circuits

    @cached_property
    def answers(self) -> list[Answer]:
        """What the user brought comes first, and stand-ins last."""
        answers = [
            find_answer(verdict, task, self.subjects[task].model, "circuit.txt", as_flag)
            for task, verdict in self.found.items()
        ]
        answers += [
            examine_answer(verdict, task, self.subjects[task].model, trimmed, as_flag)
            for task, verdicts in self.examined.items()
            for verdict, trimmed in zip(verdicts, self.trimmed_files, strict=True)
        ]
        answers += [
            compare_answer(verdict, task, subject.model, as_flag)
            for between in ("circuits", "methods")
            for task, subject in self.subjects.items()
            for verdict in self.compared.get(task, ())
            if verdict.between == between
        ]
        for task, verdict in self.curves.items():
            where = f"in {self.recommended_files.get(task, 'the table `recommendation`')}"
            answers.append(curve_answer(verdict, task, self.subjects[task].model, where))
        if len(self.subjects) > 1:
            answers = [
                replace(answer, title=f"{answer.title}, {self.subjects[answer.tasks[0]].label}")
                for answer in answers
            ]
        return [*answers, *self._of_pools()]

    @property
    def repairs(self) -> list[str]:
        """A paragraph for each suite that had restoration."""
        verdicts = restoration_verdicts(self.tables, self.confidence)
        return list(filter(None, map(restoration_sentences, verdicts)))

    def _of_pools(self) -> Iterator[Answer]:
        subjects = self.subjects
        pooled = [task for task in subjects if len(pool_rows(self.tables, "misranking", [task]))]
        pooled.sort(key=lambda t: (subjects[t].weights != "published", subjects[t].suite != "user"))
        for suite in dict.fromkeys(subjects[task].suite for task in pooled):
            tasks = [task for task in pooled if subjects[task].suite == suite]
            yield pool_answer(pool_verdict(self.tables, tasks), subjects, is_part=False)
            for task in tasks if len(tasks) > 1 else ():
                yield pool_answer(pool_verdict(self.tables, [task]), subjects, is_part=True)
