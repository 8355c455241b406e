"""Tabulate the cohort, every attempt, every case, and the rates beside their controls."""

from misrank.analysis import restoration_tables as tables
from misrank.restoration.cases import Case
from misrank.runtime.job import Job
from misrank.storage.records import read_record
from misrank.storage.tables import FORMAT, write_table


def run(job: Job) -> None:
    settings, labels = job.settings, job.settings["labels"]
    weights = {own["suite"]: own["weights"] for own in labels.values()}
    cohorts = {path.stem: read_record(path) for path in job.inputs["cohorts"]}
    found: dict[Case, list[tables.Searched]] = {
        Case.from_dict(case): [] for cohort in cohorts.values() for case in cohort["cases"]
    }
    for path in job.inputs["searches"]:
        for stored in read_record(path)["searches"]:
            case = Case.from_dict(stored.pop("case"))
            own = {key: labels[case.task][key] for key in ("suite", "task", "weights")}
            found[case].append(tables.Searched(own, case, **stored))
    searches = [one for conditions in found.values() for one in conditions]

    write_table(job.outputs["restoration"], tables.cases(searches), tables.CASE_COLUMNS)
    write_table(job.outputs["restoration_attempts"], tables.attempts(searches))
    rates = tables.summary(searches, settings["levels"], settings["confidence"])
    write_table(job.outputs["restoration_summary"], rates)
    quotas = [
        {"suite": suite, "weights": weights[suite], **quota}
        for suite, cohort in cohorts.items()
        for quota in cohort["quotas"]
    ]
    write_table(job.outputs["restoration_cohort"], quotas)
    job.notes["output_format"] = FORMAT.stamp
