"""The replication, in pieces of up to three hours on two cores: `make study NAME=gpt2` runs one.

Each is laid over resources/paper.yaml and resources/replication.yaml, and is archived here.
"""

import os
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from misrank import cli
from misrank.discovery.registry import METHODS
from misrank.storage.archive import archive
from misrank.tasks.registry import TASKS, suite_tasks

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
GPT2_TASKS = ["ioi", "greater_than", "acronym"]


class EvidenceStudy(NamedTuple):
    about: str
    pools: list[str]  # that it is the evidence for, at the paper's sizes
    settings: dict[str, Any]
    targets: tuple[str, ...] = ("tables",)  # a file is named within the results
    searches_of: str = ""  # another study, whose folder it takes over, so that no search runs twice


def _found_by(methods: list[str], *tasks: str, **more: Any) -> dict[str, Any]:
    """Without restoration, and with the one edit that a built-in task must have."""
    return {
        "tasks": list(tasks),
        "edits": {"seeds": [810], "bands": ["one"]},
        "discovery": {"per_task": [{"tasks": list(tasks), "methods": methods}], **more},
        "restoration": {"pools": []},
    }


def _large(task: str, *pools: str) -> tuple[str, ...]:
    return tuple(f"replication/{task}/{pool}/sample_size.csv" for pool in pools)


def _curves_on_ioi(methods: list[str], anneal: dict[str, Any]) -> dict[str, Any]:
    """As MIB scores them, with one counterfactual donor. The task's name seeds the prompts."""
    return {
        "tasks": ["cpr"],
        "user_tasks": {"cpr": {"model": "gpt2", "task": "ioi", "methods": methods}},
        "prompts": {"validation": 50, "test": 50, "donors": "counterfactual", "donor_draws": 1},
        "discovery": {
            "seeds": [810, 811, 812],
            "eap_ig": {"steps": 5},
            "anneal": anneal,
            "per_task": [],
        },
        "curves": {"methods": True},
    }


def _strong_search(methods: list[str], quarter: bool, on_answers: bool = False) -> dict[str, Any]:
    """With rings of donors, which decisions need. EAP-IG has the five steps of `find`."""
    per_task = [
        {
            "tasks": [task],
            "size": round(size / 4) if quarter else None,
            "anneal": {"objective": TASKS[task].attribution_objective if on_answers else "kl"},
        }
        for task, size in _REFERENCE_SIZES.items()
    ]
    discovery = {"methods": methods, "eap_ig": {"steps": 5}, "per_task": per_task}
    if on_answers:
        discovery["seeds"] = _FIVE_SEEDS
    return _found_by(methods, *GPT2_TASKS) | {
        "prompts": {"donors": "rings"},
        "discovery": discovery,
    }


_FIVE_SEEDS = list(range(810, 815))
_REFERENCE_SIZES = {"ioi": 963, "greater_than": 235, "acronym": 8}
_HALF_OF_THE_EDGES = 16_245  # the largest circuit that MIB scores, short of the whole model
_TWO_METRICS = {"analysis": {"metrics": ["kl", "agreement"]}}  # the others would not fit in 30 MB
_GREATER_THAN = {"tasks": ["greater_than"], "restoration": {"pools": []}}
STUDIES = {
    "gpt2": EvidenceStudy(
        "Edits, EAP, restoration and counterfactual Q on GPT-2",
        ["reference", "edit", "eap"],
        {"tasks": GPT2_TASKS},
        ("all", "replication/counterfactual_q.csv"),
    ),
    "stand_ins": EvidenceStudy(
        "Edits, all four methods and restoration on the stand-ins",
        ["reference", "edit", "eap", "eap_ig", "acdc", "edge_sp"],
        {"tasks": suite_tasks("interpbench")} | _TWO_METRICS,
    ),
    **{
        f"eap_ig_{task}": EvidenceStudy(
            f"EAP-IG on {TASKS[task].title}, also with 1,000 prompts a split",
            ["eap_ig"],
            _found_by(["eap_ig"], task),
            ("tables", *_large(task, "eap_ig")),
        )
        for task in GPT2_TASKS[:2]
    },
    "eap_ig_acronym": EvidenceStudy(
        "EAP-IG on Acronym", ["eap_ig"], _found_by(["eap_ig"], "acronym")
    ),
    "acdc": EvidenceStudy("ACDC on Acronym", ["acdc"], _found_by(["acdc"], "acronym")),
    "edge_sp_greater_than": EvidenceStudy(
        "Edge-SP on Greater-Than, for five of the ten seeds",
        ["edge_sp"],
        _found_by(["edge_sp"], "greater_than", seeds=_FIVE_SEEDS),
    ),
    "edge_sp_acronym": EvidenceStudy(
        "Edge-SP on Acronym", ["edge_sp"], _found_by(["edge_sp"], "acronym")
    ),
    "large_ioi": EvidenceStudy(
        "EAP on IOI, with 1,000 prompts a split",
        [],
        _found_by(["eap"], "ioi"),
        _large("ioi", "eap"),
    ),
    "large_greater_than": EvidenceStudy(
        "Edits and EAP on Greater-Than, with 1,000 prompts a split",
        [],
        _GREATER_THAN,
        _large("greater_than", "edit", "eap"),
    ),
    "greater_than_samples": EvidenceStudy(
        "Greater-Than's edits on five fresh samples, and under other conventions",
        [],
        _GREATER_THAN | {"discovery": {"methods": [], "per_task": []}},
        ("replication/greater_than_samples.csv",),
    ),
    "anneal": EvidenceStudy(
        "Anneal, EAP and EAP-IG on GPT-2, at the references' sizes",
        [],
        _strong_search(["eap", "eap_ig", "anneal"], quarter=False),
    ),
    "anneal_quarter": EvidenceStudy(
        "The same searches, at a quarter of those sizes",
        [],
        _strong_search(["eap", "eap_ig", "anneal"], quarter=True),
        searches_of="anneal",
    ),
    "anneal_answers": EvidenceStudy(
        "Anneal when it is trained on the task's answers, at the references' sizes",
        [],
        _strong_search(["anneal"], quarter=False, on_answers=True),
    ),
    "anneal_answers_quarter": EvidenceStudy(
        "The same searches, at a quarter of those sizes",
        [],
        _strong_search(["anneal"], quarter=True, on_answers=True),
        searches_of="anneal_answers",
    ),
    "cpr_kl": EvidenceStudy(
        "The size curves of Anneal and EAP-IG on IOI", [], _curves_on_ioi(["anneal", "eap_ig"], {})
    ),
    "cpr_ld": EvidenceStudy(
        "The same for Anneal when it is trained to raise the logit difference",
        [],
        _curves_on_ioi(["anneal"], {"objective": "ld", "size": _HALF_OF_THE_EDGES}),
    ),
}


def pack(name: str, results: Path) -> str:
    """GPT-2's scores of all edges take 4 MB a pool. Each circuit has those of its own edges."""
    patterns = product(GPT2_TASKS[:2], METHODS)
    vectors = (results.glob(f"tasks/{task}/discovery/{method}/*.h5") for task, method in patterns)
    without = {str(path.relative_to(results)) for paths in vectors for path in paths}
    return archive(results, HERE / f"{name}.zip", without)


def main(name: str = "", *arguments: str) -> None:
    if name not in STUDIES:
        sys.exit(f"Name a study, as in `make study NAME=gpt2`. There are: {', '.join(STUDIES)}.")
    study = STUDIES[name]
    results = Path(f"results-{study.searches_of or name}")
    targets = [str(results / target) if "/" in target else target for target in study.targets]
    os.chdir(ROOT)
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(study.settings | {"results": str(results)}, file)
        file.flush()
        files = ["resources/paper.yaml", "resources/replication.yaml", file.name]
        if status := cli.main(["run", *arguments, "--configfile", *files, "--", *targets]):
            sys.exit(status)
    print(pack(name, results))


if __name__ == "__main__":
    main(*sys.argv[1:])
