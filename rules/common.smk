from misrank.analysis import study_verdicts
from misrank.analysis.tables import CURVES, EXAMINED, EXAMINED_TABLES, FOUND, FOUND_TABLES, ROWS
from misrank.analysis.tables import TABLES as EVERY_TABLE
from misrank.core.interventions import INTERVENTIONS
from misrank.discovery.registry import METHODS
from misrank.paper.greater_than import VARIED_DONORS
from misrank.plan.task import dump
from misrank.tasks.frozen import DONORS, SCORED_SPLITS
from misrank.tasks.registry import SHAPES
from misrank.workflow import drawings, estimates
from misrank.workflow.curve_files import CurvePlan
from misrank.workflow.examine_files import ExaminePlan
from misrank.workflow.find_files import FindPlan
from misrank.workflow.snakemake_internals import attach, stop_on_sigterm
from misrank.workflow.study import SUITES

study, for_rules = attach(workflow, config, CHECKOUT)
job, needs = for_rules.job, for_rules.needs
cfg, curves = study.config, CurvePlan(study)
finder = next((FindPlan(study, key) for key, task in study.plans.items() if task.find), None)
examiner = next((ExaminePlan(study, k) for k, task in study.plans.items() if task.examine), None)

ENVIRONMENT = study.checkout / "envs/misrank.yaml"
# On Ctrl-C the run ends its jobs itself. A job is too long for an argument.
COMMAND = (
    "trap '' INT; exec {params.python:q} -m misrank.runtime misrank.steps.{params.step} "
    "{threads} {log:q} <<< {params.job:q}"
)
THREADS = cfg.compute.threads
# A model that can't be fetched should say so before any heavy work. Then the longest jobs start, so
# that a run does not end with one core on such a job and the others idle.
FETCH_FIRST, LONG_NEXT = 2, 1

RESULTS = study.results
LOGS = RESULTS / "logs"
TASK = RESULTS / "tasks/{task}"
REDRAWN = TASK / "redrawn/{seed}_{donors}"  # a task's prompts under another seed or other donors
LARGE = TASK / "redrawn/large_rings"  # or many fresh ones
TABLES = RESULTS / "tables"
FROM_FILES = [key for key, task in study.plans.items() if not task.spec.builder]
WRITERS = {name: table.rule for name, table in EVERY_TABLE.items()}
if finder:
    WRITERS |= dict.fromkeys(FOUND_TABLES, FOUND)
if examiner:
    WRITERS |= dict.fromkeys(EXAMINED_TABLES, EXAMINED)
WRITES = {CURVES: curves.tasks, ROWS: FROM_FILES, FOUND: finder, EXAMINED: examiner}
ALL_TABLES = [
    TABLES / f"{name}.csv" for name, writer in WRITERS.items() if WRITES.get(writer, study.tasks)
]
CACHES = {
    "prompts": TASK / "prompts.h5",
    "mean_bank": TASK / "mean_bank.h5",
    "validation": TASK / "activations/validation.h5",
    "test": TASK / "activations/test.h5",
}

CASES = study.of_suite("interpbench")
EDITED = study.where(lambda task: task.edits)
DISCOVERING = [key for key, task in study.plans.items() if task.discovery.methods and not task.find]
TEMPLATE_TASKS = study.pattern(key for key, task in study.plans.items() if task.spec.builder)
FILE_TASKS = study.pattern(FROM_FILES)
DRAWN_CIRCUITS, DRAWN_GRAPHS = drawings.of_circuits(study), drawings.of_curves(study, curves)
if finder:
    DRAWN_CIRCUITS[finder.task] = finder.drawings()
if examiner:
    DRAWN_CIRCUITS[examiner.task] = examiner.drawings()


wildcard_constraints:
    task=study.pattern(study.plans),
    intervention=study.pattern(INTERVENTIONS),
    model=study.pattern(study.sources),
    case="[0-9]+",
    split=study.pattern(SCORED_SPLITS),
    method=study.pattern(METHODS),
    suite=study.pattern(SUITES),
    part="[0-9]+",
    block="[0-9-]+",
    metric=study.pattern(study.metrics),
    seed="[0-9]+|large",
    pool=study.pattern(["reference", "edit", *METHODS]),
    donors=study.pattern(DONORS),


def model_files(*kinds):
    """An input function, by default for what it takes to run a task's model."""
    return unpack(lambda w: study.exported(w.task, *(kinds or ["architecture", "weights"])))


def redrawn(tasks, seeds, kinds, splits):
    """For each kind of donor, those tasks' and seeds' prompts and scores."""
    files = {"prompts": "prompts.h5"} | {split: f"scores/{split}.h5" for split in splits}
    return {
        f"{donors}_{name}": expand(REDRAWN / path, task=tasks, seed=seeds, donors=donors)
        for donors in kinds
        for name, path in files.items()
    }


def tables_of(writer):
    """The tables that a rule writes, marked for `snakemake --report`."""
    return {
        name: report(
            TABLES / f"{name}.csv",
            category="Tables",
            labels={"table": name, "holds": table.caption},
        )
        for name, table in EVERY_TABLE.items()
        if WRITERS[name] == writer
    }


def drawn(stem, *description, **labels):
    """A figure's two files."""
    return {"figure": shown(f"{stem}.png", *description, **labels), "pdf": RESULTS / f"{stem}.pdf"}


def shown(path, caption, category, **labels):
    """Another result, marked likewise."""
    return report(RESULTS / path, f"../resources/captions/{caption}.rst", category, labels=labels)


def pool_files(w):
    """The reference's file comes first."""
    return study.circuit_files(w.task, [] if w.pool == "reference" else [w.pool])
