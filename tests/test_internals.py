"""workflow/snakemake_internals.py leans on these parts of Snakemake, which may change unannounced.

When this fails after an upgrade, read the parts that it names beside that module, and mend it.
Run `make staleness`, `make faults` and `make slurm`, and only then put the new digests here.
"""

import hashlib
import inspect
from pkgutil import resolve_name

LEANED_ON = {
    "cli:main": "f397af1f",
    "dag:DAG.check_and_touch_output": "9d5bfc65",
    "dag:DAG.check_incomplete": "29292729",
    "dag:DAG.cleanup": "29c29ea8",
    "dag:DAG.init": "423f00ed",
    "dag:DAG.print_reasons": "dc473a1b",
    "dag:DAG.reason": "aa80c128",
    "dag:DAG.update_needrun": "2cc7fc07",
    "executors.local:run_wrapper": "d7524ba9",
    "jobs:Job.__init__": "99534a6b",
    "jobs:Job.output_mintime": "b7b45c26",
    "jobs:Reason": "a9c96149",
    "logging:ColorizingTextHandler": "74bed9cd",
    "modules:WorkflowModifier.avail_rulename": "abe76dd2",
    "output_index:OutputIndex": "f6eae605",
    "ruleinfo:RuleInfo": "53e0fe15",
    "scheduling.job_scheduler:JobScheduler.__init__": "996627fd",
    "scheduling.job_scheduler:JobScheduler.schedule": "9f32db93",
    "workflow:Workflow._build_dag": "246d9c8a",
    "workflow:Workflow.create_report": "5e9626c7",
    "workflow:Workflow.execute": "ab01c476",
    "workflow:Workflow.log_provenance_info": "15e7197c",
    "workflow:Workflow.rule": "ce069995",
    "workflow:Workflow.userule": "e53686ce",
}


def digest(name):
    part = resolve_name(f"snakemake.{name}")
    source = inspect.getsource(getattr(part, "fget", part))
    return hashlib.sha256(source.encode()).hexdigest()[:8]


def test_what_we_lean_on_has_not_changed():
    assert {name: digest(name) for name in LEANED_ON} == LEANED_ON
