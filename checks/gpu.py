"""`make gpu`: run the real workflow on a GPU, and compare it with the CPU.

The weights are random, so it downloads only GPT-2's tokenizer.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from gpu_commands import GPT2, commands_as_on_the_cpu, commands_twice
from misrank.models.random import random_model
from workspace import MODEL_RULES, Workspace, tiny_workspace, warm_python, write_tiny_export

ON_THE_CPU = {"export_model", "train_stand_in", "validate_closure"}
ROOM = 2.5e9  # bytes that a crowded card has free: GPT-2 fits, and 400 prompts at once do not


def run(workspace: Workspace, device: str, *targets: str) -> str:
    start = time.monotonic()
    output = workspace.change(compute={"device": device}).snakemake(*targets, cores=4)
    print(f"{workspace.folder.name}: {time.monotonic() - start:.0f} s", flush=True)
    paths = workspace.results.glob("provenance/**/*.json")
    for record in (json.loads(path.read_text()) for path in paths):
        expected = device if record["rule"] in MODEL_RULES - ON_THE_CPU else "cpu"
        made = workspace.results / record["path"]
        if record["rule"] == "restore_cases" and not json.loads(made.read_text())["searches"]:
            expected = "cpu"  # without a case, the job loads no model
        if not record["device"].startswith(expected):
            sys.exit(f"{record['path']} was made on {record['device']}, and not on {expected}.")
    return output


def tiny_study(root: Path) -> None:
    """Every kind of job. Two runs on one card wait for each other's locks."""
    model = write_tiny_export(root / "tiny")
    devices = {"cpu": "cpu", "cuda": "cuda", "cuda again": "cuda"}
    cpu, cuda, again = spaces = [tiny_workspace(root / name, model) for name in devices]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, spaces, devices.values(), ["tables"] * 3))
    print(f"The tiny study has the CPU's counts, and scores within {cuda.largest_gap(cpu):.1e}.")
    if gap := again.largest_gap(cuda):
        sys.exit(f"Two runs on the GPU differ by {gap:.1e}.")
    print("Two runs on the GPU give the same tables.")


def crowded_card(root: Path) -> None:
    """At GPT-2's size, with too little memory for the batch that is asked for."""
    model = write_tiny_export(root / "gpt2")
    weights = random_model(GPT2, seed=0)
    weights.write(model / "architecture.json", model / "weights.safetensors")
    settings = {
        "tasks": ["greater_than"],
        "models": {"folders": {"gpt2": str(model)}},
        "prompts": {"validation": 400, "test": 20},
        "edits": {"seeds": [810], "bands": ["one", 0.5]},
        "discovery": {"methods": [], "per_task": []},
        "restoration": {"pools": []},
        "compute": {"batch_size": 400},
    }
    free, crowded = (Workspace(root / name, settings) for name in ("free card", "crowded card"))
    for workspace in (free, crowded):
        workspace.folder.mkdir()
    run(free, "cuda", "tables")
    taken = torch.empty(torch.cuda.mem_get_info()[0] - int(ROOM), dtype=torch.uint8, device="cuda")
    retries = run(crowded, "cuda", "tables").count("out of GPU memory")
    del taken
    if not retries:
        sys.exit("No job ran out of memory, so this shows nothing.")
    gap = crowded.largest_gap(free)
    print(f"Jobs halved their batch {retries} times, and scores are within {gap:.1e}.")


def main(*parts: str) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU here.")
    warm_python()
    for check in (tiny_study, crowded_card, commands_as_on_the_cpu, commands_twice):
        if not parts or check.__name__ in parts:
            with tempfile.TemporaryDirectory() as folder:
                check(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
