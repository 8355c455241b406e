import sys

from misrank.discovery.registry import METHODS
from misrank.errors import MisrankError
from misrank.tasks.registry import GRAPHS, TASKS
from misrank.workflow.launch import launcher, step
from misrank.workflow.study import Study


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

# A conda environment has its own interpreter, which must be shown where this checkout's code is.
in_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
scripts = Path(workflow.basedir) / "scripts"
python = ["env", f"PYTHONPATH={scripts}", "python"] if in_conda else [sys.executable]

# Every rule passes `launch` and `step(...)` as params, and runs this command.
launch = launcher(python, RESULTS, cfg.compute)
RUN_STEP = "{params.launch:q} {params.step:q} {log:q}"


wildcard_constraints:
    task="|".join(TASKS),
    model="|".join(GRAPHS),
    case="[0-9]+",
    split="validation|test",
    method="|".join(METHODS),
    suite="human|interpbench",
    part="[0-9]+",
    block="[0-9-]+",
    metric="|".join(study.metrics),


def tasks_of(suite):
    return "|".join(task for task, spec in TASKS.items() if spec.suite == suite)


def model_files(wildcards):
    return study.exported(wildcards.task, "architecture", "weights")


def table(name):
    """One of the tables, marked for `snakemake --report`."""
    caption = f"../resources/captions/{name}.rst"
    return report(TABLES / f"{name}.csv", caption, category="Tables", labels={"table": name})


def is_news(record):
    """With --quiet rules, Snakemake still prints four lines a job beside its count of steps."""
    return not str(record.msg).startswith(("Select jobs to", "Execute ", "Finished jobid"))


def begin():
    if any(quiet.name == "RULES" for quiet in workflow.output_settings.quiet or ()):
        logger.addFilter(is_news)
    if workflow.local_exec:  # a cluster's login node need not have a GPU
        or_refuse(study.check_device)
    study.save_config()


def show_findings():
    summary = RESULTS / "summary.txt"
    if any(job.name == "all" for job in workflow.dag.jobs):
        print(f"\n{summary.read_text(encoding='utf-8')}")
        print(f"Tables are in {TABLES}, and figures in {RESULTS / 'figures'}.")
        print(f"How each file was made is in {RESULTS / 'provenance'}.\n", flush=True)
