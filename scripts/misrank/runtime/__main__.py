"""`python -m misrank.runtime JOB STEP LOG`: run one step, atomically and with provenance.

JOB and STEP are JSON from misrank.workflow.launch. A change to STEP reruns the job, and a change to
JOB, which says only where and how it runs, does not.
"""

import gc
import json
import logging
import platform
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError, lack_of_room
from misrank.runtime.cost import Usage, cost
from misrank.runtime.gpu_memory import with_halving
from misrank.runtime.job import Job, logger
from misrank.storage.atomic import atomic
from misrank.storage.locks import lock_for_job
from misrank.storage.provenance import Ledger, versions

REFUSED = 3  # the exit status after a message that explains itself; rules/common.smk knows it


def run(launch: dict[str, Any], step: dict[str, Any]) -> None:
    started, clock = datetime.now(UTC), time.monotonic()
    ledger = Ledger(Path(launch["results"]))
    lock_for_job(ledger.results)
    # Most jobs are short, and the collector would search torch's many new objects again and again.
    gc.disable()
    module = import_module(f"misrank.steps.{step['rule']}")
    gc.freeze()
    gc.enable()
    inputs = {name: list(map(Path, paths)) for name, paths in launch["inputs"].items()}
    inputs |= {name: [Path(path)] for name, path in step["settings"].get("files", {}).items()}
    for name, paths in step["settings"].get("resources", {}).items():
        inputs[name] = [Path(launch["resources"], path) for path in paths]
    outputs = {name: Path(path) for name, path in launch["outputs"].items()}
    upstream = ledger.describe_inputs(chain(*inputs.values()))
    ready = Usage.now()
    with ExitStack() as stack:
        temporary = {name: stack.enter_context(atomic(path)) for name, path in outputs.items()}
        job = Job(launch["wildcards"], step["settings"], inputs, temporary, **launch["compute"])
        with_halving(module.run, job)
        record = {
            **step,
            "wildcards": job.wildcards,
            **upstream,
            "folders": {"working": str(Path.cwd()), "results": str(ledger.results.resolve())},
            "commit": launch["commit"],
            "versions": versions(),
            "platform": platform.platform(),
            "device": "cpu",
            "threads": job.threads,
            "started": started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - clock, 3),
            **cost(ready),
            **job.notes,
        }
        for name, path in outputs.items():
            ledger.write(path, temporary[name], record)
    logger.debug(f"done in {record['seconds']:.1f} s")


def main(launch_json: str, step_json: str, log: str) -> int:
    launch, step = json.loads(launch_json), json.loads(step_json)
    label = " ".join([step["rule"], *launch["wildcards"].values()])
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    for handler in (terminal, logging.FileHandler(log, "w", "utf-8")):
        handler.setFormatter(logging.Formatter("%(job)s: %(message)s", defaults={"job": label}))
        logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logging.raiseExceptions = False  # the log may be on a disk that is full
    try:
        run(launch, step)
    except MisrankError as error:
        logger.error(f"Error: {error}")
        return REFUSED
    except Exception as error:
        if message := lack_of_room(error, Path(launch["results"])):
            logger.error(f"Error: {message}")
            return REFUSED
        logger.exception("failed")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
