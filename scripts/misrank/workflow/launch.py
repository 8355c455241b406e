"""The two arguments with which every rule starts its step (see misrank.runtime.__main__)."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from misrank.runtime.digest import code_digest
from misrank.storage.provenance import sha256
from misrank.workflow.config import Compute

Settings = dict[str, Any]
_hash = cache(sha256)


def step_param(
    resources: Path, rule: str, settings: Callable[[Any], Settings] = lambda _: {}
) -> Callable[[Any], str]:
    """A param that holds all that the result depends on, so that a change to it reruns the job.

    Users' `files` and our own `resources` count by their contents. As Snakemake's inputs they would
    count by date and place, which a reinstall changes.
    """

    def param(wildcards: Any) -> str:
        own = settings(wildcards)
        modules = [f"misrank.steps.{rule}"]
        if "builder" in own:  # it is imported by name, which the digest can't follow
            modules.append(own["builder"].partition(":")[0])
        record = {"rule": rule, "settings": own, "code": code_digest(*modules)}
        if "files" in own:
            record["file_hashes"] = {name: _hash(Path(path)) for name, path in own["files"].items()}
        if "resources" in own:
            names = chain(*own["resources"].values())
            record["resource_hashes"] = {name: _hash(resources / name) for name in names}
        return json.dumps(record, sort_keys=True)

    return param


def launcher(
    python: Iterable[str], results: Path, resources: Path, compute: Compute
) -> Callable[..., list[str]]:
    """A param that says where and how a job runs.

    Snakemake reruns nothing for a param that is a function of the job's files, which is what lets
    the interpreter, the device and the batch size change freely.
    """
    commit = _commit(resources.parent)

    def param(wildcards: Any, input: Any, output: Any, threads: int) -> list[str]:
        job = {
            "results": str(results),
            "resources": str(resources),
            "commit": commit,
            "wildcards": dict(wildcards.items()),
            "inputs": {name: [p] if isinstance(p, str) else list(p) for name, p in input.items()},
            "outputs": dict(output.items()),
            "compute": {
                "threads": threads,
                "device": compute.device,
                "batch_size": None if compute.batch_size == "auto" else compute.batch_size,
            },
        }
        return [*python, "-m", "misrank.runtime", json.dumps(job)]

    return param


def _commit(checkout: Path) -> str | None:
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
