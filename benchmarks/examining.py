"""The time and memory of `misrank examine`, from the command to the report.

tutorial             `find` and then `examine`, as the tutorial runs them
sizes GRAPH SIZE...  circuits of GPT-2 from the circuit.json that `find` wrote, on 200 IOI prompts
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from misrank.core.scored import ScoredGraph
from misrank.inputs.circuit_files import read_graph
from misrank.storage.circuit_export import write_text
from misrank.storage.provenance import Ledger
from misrank.tasks.registry import SHAPES

PROMPTS = Path(__file__).parent.parent / "docs/tutorial/agreement.csv"


def timed(label: str, out: Path, *arguments: object) -> None:
    """Memory is that of all its processes together, with shared pages counted once."""
    command = [sys.executable, "-m", "misrank.cli", *map(str, arguments), "--out", str(out)]
    start, peak = time.monotonic(), 0
    process = psutil.Popen([*command, "--cores", "2"], stdout=DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    ledger = Ledger(out)
    records = filter(None, map(ledger.record, ledger.names()))
    jobs = {(r["rule"], r["started"]): sum(r["cpu_seconds"].values()) for r in records}
    seconds = time.monotonic() - start
    print(
        f"{label}: {seconds:.0f} s, {sum(jobs.values()):.0f} CPU s, {peak / 1e9:.1f} GB", flush=True
    )


def tutorial(folder: Path) -> None:
    given = "--model", "distilgpt2", "--prompts", PROMPTS
    timed("find", folder / "found", "find", *given)
    timed("examine", folder / "examined", "examine", *given, "--circuits", folder / "found")


def sizes(folder: Path, graph: str, *wanted: str) -> None:
    ranking, _ = read_graph(Path(graph), SHAPES["gpt2"])
    assert isinstance(ranking, ScoredGraph)
    for size in wanted:
        write_text(circuit := folder / f"{size}.txt", ranking.live_top(int(size)))
        given = "--model", "gpt2", "--task", "ioi", "--circuits", circuit
        timed(f"{size} edges", folder / size, "examine", *given)


if __name__ == "__main__":
    parts = {"tutorial": tutorial, "sizes": sizes}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch), *sys.argv[2:])
