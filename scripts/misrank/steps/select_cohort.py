"""Draw a suite's cohort, and freeze it."""

from dataclasses import asdict

from misrank.analysis.cohort import apportion, draw_cohort
from misrank.restoration.cases import Case
from misrank.runtime.job import Job
from misrank.storage.records import read_record, write_record


def run(job: Job) -> None:
    settings = job.settings
    cases = [Case.from_dict(c) for path in job.inputs["cases"] for c in read_record(path)["cases"]]
    wanted = apportion(settings["size"], settings["shares"], settings["turn"])
    cohort = draw_cohort(cases, wanted, settings["seed"])
    quotas = []
    for intervention, count in wanted.items():
        own = [case for case in cohort if case.intervention == intervention]
        quotas.append(
            {
                "intervention": intervention,
                "wanted": count,
                "qualified": sum(case.intervention == intervention for case in cases),
                "taken": len(own),
                "shortfall": count - len(own),
                "taken_r_c": sum(case.pair.pair_type == "R-C" for case in own),
                "without_control": sum(case.control is None for case in own),
            }
        )
    write_record(job.outputs["cohort"], {"quotas": quotas, "cases": list(map(asdict, cohort))})
