"""`make slurm`: run a tiny study through a real SLURM, and compare it with a local run."""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from one_node import one_node_slurm, submitted
from workspace import ROOT, Workspace, tiny_workspace, write_tiny_export

PROFILE = ["--profile", ROOT / "profiles/slurm", "--slurm-status-command", "squeue"]
# The plugin's own waits suit a shared cluster, and would be most of this study's time.
PROFILE += [
    "--slurm-init-seconds-before-status-checks",
    "1",
    "--seconds-between-status-checks",
    "1",
]
# An output of each kind of submitted job, and whether it needs a GPU.
PROBES = {
    "tables/misranking.csv": False,
    "tasks/case_25/bootstrap.h5": False,
    "tasks/case_25/restoration/searches/0.json": True,
    "tasks/case_25/logits/reference.h5": True,
    "tasks/case_25/discovery/eap/810-815.h5": True,
    "tasks/case_25/mean_bank.h5": True,
    "models/stand-in_25/weights.safetensors": False,
    "models/gpt2/weights.safetensors": False,
}


def run(workspace: Workspace, *arguments: object, cores: int = 0, check: bool = True) -> None:
    command = workspace.command(*arguments, cores=cores)
    done = subprocess.run(command, cwd=workspace.folder, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(done.stdout + done.stderr)


def requests(jobs: list[dict[str, str]]) -> pd.DataFrame:
    def row(job: dict[str, str]) -> dict[str, object]:
        gpus = re.search(r"gpu[:=](\d+)", job.get("TresPerJob", ""))
        return {
            "rule": re.sub(r"^rule_|_wildcards.*", "", job["Comment"])[:30],
            "memory": job["MinMemoryNode"],
            "time": job["TimeLimit"],
            "cpus": job["NumCPUs"],
            "gpus": int(gpus[1]) if gpus else 0,
            "state": job["JobState"],
        }

    return pd.DataFrame(map(row, jobs))


def on_cpu(folder: Path) -> Workspace:
    local, cluster = (tiny_workspace(folder / n, folder / "model") for n in ("local", "cluster"))
    start = time.monotonic()
    run(cluster, "tables", *PROFILE)
    jobs = requests(submitted())
    print(f"SLURM ran {len(jobs)} jobs in {time.monotonic() - start:.0f} s:")
    print(jobs.drop(columns="state").value_counts(sort=False).to_string())
    run(local, "tables", cores=2)
    gap = cluster.largest_gap(local)
    print(f"Its tables have the local run's counts, and scores that differ by at most {gap:g}.")
    if jobs["gpus"].any() or set(jobs["state"]) != {"COMPLETED"}:
        sys.exit(f"A job failed, or asked for a GPU:\n{jobs}")
    return cluster


def on_cuda(cluster: Workspace) -> None:
    """The GPUs are not real, so the jobs that get one fail. One of those is retried."""

    def probe(number: int, name: str) -> pd.DataFrame:
        copy = cluster.copy(cluster.folder.with_name(f"cuda{number}"))
        copy.change(compute={"device": "cuda"})
        needs_gpu, retries = PROBES[name], int("restoration" in name)
        options = ["--force", *PROFILE, "--retries", str(retries), "--latency-wait", "1"]
        run(copy, f"{copy.settings['results']}/{name}", *options, check=not needs_gpu)
        jobs = requests([job for job in submitted() if job["WorkDir"] == str(copy.folder)])
        if jobs["gpus"].tolist() != [int(needs_gpu)] * (1 + retries):
            sys.exit(f"With the device cuda, {name} made these requests:\n{jobs}")
        if retries and int(jobs["memory"][1][:-1]) != 2 * int(jobs["memory"][0][:-1]):
            sys.exit(f"The retry did not get twice the memory:\n{jobs}")
        return jobs

    with ThreadPoolExecutor(len(PROBES)) as threads:  # the plugin first sleeps for half a minute
        jobs = pd.concat(threads.map(probe, range(len(PROBES)), PROBES))
    print(f"\nWith the device cuda:\n{jobs.to_string(index=False)}")


def main(inside: str = "") -> None:
    if inside:
        with one_node_slurm(Path(inside, "slurm")):
            return on_cuda(on_cpu(Path(inside)))
    with tempfile.TemporaryDirectory() as folder:
        write_tiny_export(Path(folder, "model"))  # its tokenizer needs the network
        sys.exit(
            subprocess.run(
                ["unshare", "--net", "--mount", sys.executable, __file__, folder]
            ).returncode
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
