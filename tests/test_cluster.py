"""What jobs ask of a cluster. `make slurm` submits them to a real one."""

import re
import sys

import pytest
from snakemake.iocontainers import InputFiles, Wildcards

from misrank.tasks.registry import SHAPES
from misrank.workflow import estimates
from misrank.workflow.study import Study
from workspace import ROOT, TINY_STUDY

ON_GPU = {"cache_mean_bank", "cache_activations", "score_circuits"}
ON_GPU |= {"search_circuits", "restore_cases", "cache_redrawn", "score_redrawn"}


def test_every_rule_has_resources_and_only_model_steps_ask_for_a_gpu(copy):
    output = copy.change(compute={"device": "cuda"}).snakemake(
        "all", "replicate", "--forceall", "--dry-run"
    )
    jobs = re.findall(r"(?ms)^(?:local)?rule (\w+):$.*?^    resources: (.*?)$", output)
    jobs = [(rule, asked) for rule, asked in jobs if rule not in ("all", "replicate")]
    assert len(dict(jobs)) > 30
    for rule, asked in jobs:
        assert "mem_mb=" in asked and "runtime=" in asked
        assert ("gpu=1" in asked) == (rule in ON_GPU), rule


def test_models_are_fetched_first_and_then_the_longest_jobs_start(copy):
    output = copy.snakemake("all", "replicate", "--forceall", "--dry-run")
    jobs = re.findall(r"(?m)^(?:local)?rule (\w+):\n(?:    .*\n)*?    priority: (\d+)", output)
    long = dict.fromkeys(["search_circuits", "restore_cases", "score_redrawn"], "1")
    assert dict(jobs) == {"export_model": "2", **long}


def test_a_shard_asks_for_more_with_a_larger_model_more_circuits_or_a_retry(study, tmp_path):
    task, model = study.results / "tasks/acronym", study.results / "models/gpt2"
    SHAPES["gpt2"].write(tmp_path / "architecture.json")
    needs = estimates.resources(Study(TINY_STUDY, str(ROOT)), estimates.shard)
    assert needs.keys() == {"mem_mb", "runtime"}

    def asked(folder=model, shards=1, attempt=1):
        files = {
            "architecture": folder / "architecture.json",
            "weights": model / "weights.safetensors",
            "prompts": task / "prompts.h5",
        }
        files["mean_bank"] = task / "mean_bank.h5"
        inputs = InputFiles(fromdict=files)
        inputs.extend([task / "circuits/edit/810-811.json"] * shards)
        inputs._set_name("circuits", len(files), len(inputs))
        return [
            need(Wildcards(fromdict={"task": "acronym"}), inputs, attempt)
            for need in needs.values()
        ]

    tiny, large, many = asked(), asked(tmp_path, shards=5), asked(tmp_path, shards=50)
    assert tiny[0] < large[0] == many[0] and tiny[1] < large[1] < many[1]
    assert asked(attempt=3) == [4 * value for value in tiny]
    with pytest.raises(FileNotFoundError):  # which Snakemake shows as to be determined
        asked(tmp_path / "not yet made")


@pytest.mark.parametrize(
    ("flags", "limit"), [([], sys.maxsize), (["--max-jobs-per-timespan=7/1s"], 7)]
)
def test_the_rate_of_jobs_is_limited_only_if_the_user_asks(copy, flags, limit):
    """Snakemake's default limit makes its scheduler spin; see snakemake_internals.py."""
    (copy.results / "tables/verdicts.csv").unlink()
    output = copy.snakemake("tables", "--verbose", *flags)
    assert re.search(r"after job selection: .*'_job_count': (\d+)", output)[1] == str(limit)
