import os
import sys
from functools import partial

from misrank.discovery.registry import METHODS
from misrank.core.errors import MisrankError, lack_of_room
from misrank.tasks.registry import SHAPES
from misrank.storage.locks import lock_for_run
from misrank.storage.provenance import sha256
from misrank.workflow import estimates
from misrank.runtime.digest import PACKAGE
from misrank.workflow.preflight import check_device, preflight
from misrank.workflow.launch import launcher, step_param
from misrank.workflow.study import SUITES, Study


def or_refuse(action, *arguments):
    """Stop with the message alone, where Snakemake would bury it in a traceback."""
    try:
        return action(*arguments)
    except MisrankError as error:
        sys.exit(str(error))


study = or_refuse(Study, config, workflow.basedir)
cfg = study.config

RESULTS = study.results
TASK = RESULTS / "tasks/{task}"
TABLES = RESULTS / "tables"
LOGS = RESULTS / "logs"
ENV = "../envs/misrank.yaml"
CACHES = {
    "prompts": TASK / "prompts.h5",
    "mean_bank": TASK / "mean_bank.h5",
    "validation": TASK / "activations/validation.h5",
    "test": TASK / "activations/test.h5",
}

# Priorities. A model that can't be fetched should say so before any heavy work. Then the longest jobs
# start, so that a run does not end with one core on such a job and the others idle.
FETCH, LONG = 2, 1

CASES = study.of_suite("interpbench")
DISCOVERING = study.where(lambda task: task.discovery.methods)
TEMPLATE_TASKS = study.pattern(study.where(lambda task: task.spec.builder))
FILE_TASKS = study.pattern(study.where(lambda task: not task.spec.builder))
IN_COMPARE = "MISRANK_COMPARE" in os.environ  # which checks the files and shows the findings itself

# A conda environment has its own interpreter, which must be shown where this checkout's code is.
in_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
scripts = Path(workflow.basedir) / "scripts"
python = ["env", f"PYTHONPATH={scripts}", "python"] if in_conda else [sys.executable]

# Every rule passes `launch` and `step(...)` as params, and runs this command.
launch = launcher(python, RESULTS, study.resources, cfg.compute)
step = partial(step_param, study.resources)
needs = partial(estimates.resources, study)
RUN_STEP = "{params.launch:q} {params.step:q} {log:q}"


wildcard_constraints:
    task=study.pattern(study.tasks),
    model=study.pattern(study.sources),
    case="[0-9]+",
    split="validation|test",
    method=study.pattern(METHODS),
    suite=study.pattern(SUITES),
    part="[0-9]+",
    block="[0-9-]+",
    metric=study.pattern(study.metrics),


def model_files(wildcards):
    return study.exported(wildcards.task, "architecture", "weights")


def table(name):
    """One of the tables, marked for `snakemake --report`."""
    caption = f"../resources/captions/{name}.rst"
    return report(TABLES / f"{name}.csv", caption, category="Tables", labels={"table": name})


def is_news(record):
    """With --quiet, leave out Snakemake's chatter, and its echo of a step that explained its refusal."""
    message = str(record.msg)
    is_chatter = message.startswith(("Select jobs to", "Execute ", "Finished jobid"))
    return not is_chatter and "returned non-zero exit status 3" not in message


def begin():
    # Under a limit on the rate of jobs, each finished one leaves Snakemake 9.27 a timer that renews
    # itself every second, until the scheduler takes a core. Its default limit goes; a user's stays.
    limit = workflow.scheduler.job_rate_limiter
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None
    if any(quiet.name == "RULES" for quiet in workflow.output_settings.quiet or ()):
        logger.addFilter(is_news)
    if workflow.local_exec:  # a cluster's login node need not have a GPU
        or_refuse(check_device, study)
    if not IN_COMPARE:
        or_refuse(preflight, study, RESULTS, workflow.dag.needrun_jobs())
    try:
        or_refuse(lock_for_run, RESULTS)
        study.save_settings()
    except OSError as error:
        sys.exit(
            lack_of_room(error, RESULTS)
            or f"Can't write to {RESULTS.absolute()}: {error.strerror}. Name another `results`."
        )


def show_findings():
    summary = RESULTS / "summary.txt"
    if not IN_COMPARE and any(job.name == "all" for job in workflow.dag.jobs):
        print(f"\n{summary.read_text(encoding='utf-8')}")
        print(f"Open {RESULTS / 'report.html'} for the figures and more.")
        print(
            f"Tables are in {TABLES}, and how each was made in {RESULTS / 'provenance'}.\n",
            flush=True,
        )
