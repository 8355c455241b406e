"""A folder in which tests run the real workflow."""

import re
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pandas as pd
import yaml
from snakemake.utils import update_config

ROOT = Path(__file__).parent.parent
# One figure of each kind. The other studies' tests draw them all.
FIGURES = ["bands/kl", "scatter/case_25", "methods/kl", "restoration"]
TINY_STUDY = {
    "results": "my 'tiny' results",
    "tasks": ["greater_than", "acronym", "case_25"],
    "prompts": {"validation": 10, "test": 7, "bank": 4},
    "edits": {"seeds": [810, 811], "bands": ["one", 0.05, 0.75]},
    "discovery": {
        "seeds": [810, 811],
        "prompts": 10,
        "eap_ig": {"steps": 4},
        "edge_sp": {"max_steps": 10},
        "per_task": [
            {"tasks": ["greater_than"], "methods": []},
            {"tasks": ["case_25"], "seeds": [810, 811, 812, 813, 814, 815]},
            {"tasks": ["acronym"], "methods": ["acdc"], "seeds": [810], "acdc": {"max_steps": 5}},
        ],
    },
    "restoration": {
        "interventions": {"resample": 0.5, "mean": 0.25, "zero": 0.25},
        "levels": [0.8, 0.2],
        "attempts": 3,
    },
    "suites": {
        "human": {"bootstrap_draws": 200, "seeds_per_shard": 2, "restoration_cases": 1},
        "interpbench": {"bootstrap_draws": 200, "seeds_per_shard": 6, "restoration_cases": 8},
    },
}


TARGETS = [
    "tables",
    "summarise",
    *(f"{TINY_STUDY['results']}/figures/{name}.png" for name in FIGURES),
]


class Workspace:
    def __init__(self, folder, settings):
        self.folder, self.settings = folder, deepcopy(settings)

    @property
    def results(self):
        return self.folder / self.settings.get("results", "results")

    def copy(self, folder):
        shutil.copytree(self.folder, folder)
        return Workspace(folder, self.settings)

    def change(self, **settings):
        update_config(self.settings, settings)
        return self

    def snakemake(self, *arguments, cores=2, succeeds=True):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.settings))
        command = [sys.executable, "-m", "snakemake", *arguments, "--cores", str(cores)]
        command += ["--snakefile", ROOT / "Snakefile", "--configfile", "study.yaml"]
        done = subprocess.run(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def pending(self, *targets):
        """How many jobs of each rule a run would start."""
        output = self.snakemake(*targets, "--dry-run")
        stats = output.partition("Job stats:")[2].partition("\ntotal")[0]
        counts = {rule: int(n) for rule, n in re.findall(r"^(\w+) +(\d+)$", stats, re.MULTILINE)}
        assert counts or "Nothing to be done" in output, output
        return {rule: count for rule, count in counts.items() if rule not in ("all", "tables")}

    def table(self, name):
        return pd.read_csv(self.results / "tables" / f"{name}.csv", dtype={"seeds": str})
