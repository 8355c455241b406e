"""What a run shows while it works: one bar on a terminal, and elsewhere a few plain lines."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from misrank.core.wording import counted

_PAUSE = 20  # off a terminal, the seconds before the first line. Each later one waits longer
_TITLES = {  # by how a rule's name begins
    "export_model": "loading the model",
    "train_stand_in": "training a stand-in model",
    "choose_spaces": "reading the prompts",
    "check_task": "checking that the model does the task",
    "measure": "measuring the circuit",
    "leave_out": "leaving out each part",
    "trim": "trimming the circuit",
    "knock_out": "knocking out nodes",
    "confirm": "knocking out nodes",
    "trace": "seeing what each node does",
    "cache": "running the intact model",
    "score_controls": "measuring necessity",
    "score_further": "scoring more prompts",
    "score": "scoring circuits",
    "search": "searching for circuits",
    "restore": "restoring signals",
    "plot": "drawing figures",
    "draw": "drawing figures",
    "": "preparing files and tables",
}


def _title(rule: str) -> str:
    """A job's message begins with its rule too."""
    return next(title for start, title in _TITLES.items() if rule.startswith(start))


class Steps:
    """How far the run has come, as our logger plugin hears it from Snakemake."""

    def __init__(self) -> None:
        self.begin(0)

    def begin(self, total: int) -> None:
        self.total, self.done = total, 0
        self.running: dict[int, str] = {}  # each job's title, by its id
        self.remark = ""  # the latest from a long job, such as its time left

    def started(self, job: int, rule: str) -> None:
        self.running[job] = _title(rule)

    def finished(self, job: int) -> None:
        self.running.pop(job, None)
        self.done = min(self.total, self.done + 1)
        self.remark = ""

    def __str__(self) -> str:
        doing = self.remark or next(iter([*self.running.values(), "getting ready"]))
        return f"{self.done:,} of {self.total:,} steps: {doing}"


STEPS = Steps()


class Display:
    def __init__(self, quiet: bool) -> None:
        """Unless it is `quiet`, it only passes the jobs' messages on."""
        self._quiet, self._console = quiet, Console(stderr=True, soft_wrap=True)

    def hear(self, level: int, message: str) -> None:
        if level >= (logging.WARNING if self._quiet else logging.INFO):
            self._console.print(Text(message))
        elif level == logging.INFO and message.endswith(" left"):
            STEPS.remark = f"{_title(message)}, {message.rpartition(', ')[2]}"

    @contextmanager
    def showing(self, total: int) -> Iterator[None]:
        STEPS.begin(total)
        if self._quiet and not (total and self._console.is_terminal):
            line = f"Running {counted(total, 'step')}." if total else "Nothing to be done."
            self._console.print(Text(line))
        done = threading.Event()
        thread = threading.Thread(target=self._follow, args=[done], daemon=True)
        if self._quiet and total:
            thread.start()
        try:
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

    def _follow(self, done: threading.Event) -> None:
        if not self._console.is_terminal:
            pause, last = _PAUSE, time.monotonic()
            while not done.wait(1):
                if time.monotonic() - last >= pause:
                    self._console.print(Text(str(STEPS)))
                    pause, last = pause * 3 // 2, time.monotonic()
            return
        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=self._console, transient=True, auto_refresh=False) as bar:
            task = bar.add_task("", total=STEPS.total)
            while not done.wait(1):
                bar.update(task, completed=STEPS.done, description=str(STEPS), refresh=True)
