"""The processes that run a machine's jobs, one after another, with their model already open."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

_POOLS = ("OMP", "OPENBLAS", "MKL")  # whose threads a job limits, as in Snakemake's own shell


class Workers:
    def __init__(self, hear: Callable[[str, int, str, float | None], None]) -> None:
        """`hear` is given a job's log file, and a message's level, its text and any share."""
        self._hear = hear
        self._idle: dict[int, list[subprocess.Popen[str]]] = defaultdict(list)  # by threads

    def run(self, step: str, threads: int, log: str, job: str) -> None:
        """Snakemake's threads call it, side by side."""
        try:
            worker: Any = self._idle[threads].pop()  # the latest is the likeliest to have the model
        except IndexError:
            worker = _start(threads)
        with suppress(BrokenPipeError):  # it was killed, as its status will say
            print(json.dumps([step, threads, log]), job, sep="\n", file=worker.stdin, flush=True)
        for line in worker.stdout:
            if line == "\n":
                self._idle[threads].append(worker)
                return
            self._hear(log, *json.loads(line))
        worker.communicate()
        if worker.returncode:
            raise subprocess.CalledProcessError(worker.returncode, step)

    def close(self) -> None:
        """Each ends with its input."""
        with ThreadPoolExecutor() as pool:
            pool.map(subprocess.Popen.communicate, chain(*self._idle.values()))


def _start(threads: int) -> subprocess.Popen[str]:
    limits = {f"{pool}_NUM_THREADS": str(threads) for pool in _POOLS}
    # On Ctrl-C the run ends its jobs itself.
    command = ["sh", "-c", """trap '' INT; exec "$0" -m misrank.runtime""", sys.executable]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | limits)
