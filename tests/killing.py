"""Kill a running workflow, as a cluster or a power cut would."""

import os
import signal
import subprocess
import time
from contextlib import suppress


def start(workspace, *targets):
    """The run and its jobs are one process group."""
    with (workspace.folder / "output.txt").open("w") as output:
        command = workspace.command(*targets)
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        return subprocess.Popen(command, cwd=workspace.folder, **options)


def wait_for_a_job(workspace, run):
    """Return when a job is writing, or the run has ended."""
    old = set(workspace.results.rglob(".partial-*"))
    while run.poll() is None and not set(workspace.results.rglob(".partial-*")) - old:
        time.sleep(0.005)


def signal_all(run, number=signal.SIGKILL):
    with suppress(ProcessLookupError):
        os.killpg(run.pid, number)


def kill(workspace, run):
    """Kill the run with its jobs. False if it had finished already."""
    signal_all(run)
    assert run.wait() in (0, -signal.SIGKILL), (workspace.folder / "output.txt").read_text()
    return run.returncode != 0
