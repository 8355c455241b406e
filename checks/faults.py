"""`make faults`: kill a tiny study at 20 random moments, and fill its disk. Nothing may change.

The full disk is a small tmpfs, so the Makefile starts this in a mount namespace of its own.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import killing
from misrank import MisrankError, cli
from misrank.storage.locks import lock_for_run
from workspace import Workspace, tiny_workspace, write_tiny_export

KILLS = 20
SCORES = "tasks/case_25/scores.h5"


def start_all(workspace: Workspace) -> subprocess.Popen:
    return killing.start(workspace, "tables")


def finish(workspace: Workspace) -> float:
    """Run to the end, and give the seconds that it took."""
    start = time.monotonic()
    if start_all(workspace).wait():
        sys.exit((workspace.folder / "output.txt").read_text())
    return time.monotonic() - start


def count_files(workspace: Workspace) -> int:
    return sum(1 for _ in workspace.results.glob("provenance/**/*.json"))


def kill_often(workspace: Workspace, total: int, rng: random.Random) -> None:
    """The moments are spread by the files made so far, so that every stage gets its share."""
    for number, made in enumerate(sorted(rng.sample(range(int(0.8 * total)), KILLS)), 1):
        run = killing.start(workspace, "tables")
        while run.poll() is None and count_files(workspace) < made:
            time.sleep(0.05)
        if number % 4:
            killing.wait_for_a_job(workspace, run)
            time.sleep(rng.uniform(0, 0.5))
        else:  # perhaps while Snakemake is still starting
            time.sleep(rng.uniform(0, 5))
        if alone := number % 5 == 0:
            run.kill()
            wait_for_orphans(workspace)
        if not killing.kill(workspace, run):
            sys.exit(f"The study ended before kill {number}.")
        victims = "Snakemake alone" if alone else "Snakemake and its jobs"
        print(f"Kill {number}: {victims}, with {count_files(workspace)} of {total} files made")


def wait_for_orphans(workspace: Workspace) -> None:
    while True:
        time.sleep(0.5)
        with suppress(MisrankError), lock_for_run(workspace.results):
            return


def fill_disk(workspace: Workspace) -> None:
    """Delete a shard, and leave ever more room for it, but never enough."""
    kept = workspace.results.rename(workspace.folder / "kept")
    size = 2 * sum(path.stat().st_size for path in kept.rglob("*")) + 2**24
    workspace.results.mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "full", workspace.results], check=True
    )
    shutil.copytree(kept, workspace.results, dirs_exist_ok=True)
    shard = workspace.results / "tasks/case_25/logits/random/810-815.h5"
    needed = shard.stat().st_size
    shard.unlink()
    (workspace.results / SCORES).unlink()
    filler = workspace.results / "filler"
    for share in (0, 0.02, 0.5, 0.9):
        filler.unlink(missing_ok=True)
        room = shutil.disk_usage(workspace.results).free
        filler.write_bytes(bytes(room - int(share * needed)))
        status, output = start_all(workspace).wait(), (workspace.folder / "output.txt").read_text()
        said = [line for line in output.splitlines() if "Make room there" in line]
        if not (status and said) or "Traceback" in output:
            sys.exit(f"A full disk got no clear message:\n{output}")
        print(f"With {share:.0%} of a shard's room: {said[0]}")
    filler.unlink()


def report(what: str, workspace: Workspace, undisturbed: Workspace) -> None:
    finish(workspace)
    gap = workspace.largest_gap(undisturbed)
    print(f"After {what}, every count is the same, and scores differ by at most {gap:g}.")
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        faults = sum(cli.main(["audit", str(path)]) for path in workspace.results.glob("tables/*"))
    if faults or list(workspace.results.rglob(".partial-*")):
        sys.exit("A table fails its audit, or a partial file is left.")


def main(seed: str = "0") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_tiny_export(folder / "model")
        undisturbed, killed = (tiny_workspace(folder / n, model) for n in ("undisturbed", "killed"))
        print(f"The undisturbed study took {finish(undisturbed):.0f} s.")
        kill_often(killed, count_files(undisturbed), random.Random(seed))
        report(f"{KILLS} kills", killed, undisturbed)
        try:
            fill_disk(killed)
            report("a full disk", killed, undisturbed)
        finally:
            subprocess.run(["umount", killed.results])


if __name__ == "__main__":
    main(*sys.argv[1:])
