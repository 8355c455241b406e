"""The part of `make gpu` that runs `find`, `examine`, `compare` and `curve` as a user would."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from tokenizers import Tokenizer

from misrank import Circuit, Context
from misrank.models.architecture import Architecture
from misrank.models.model import choose_device
from misrank.models.random import random_model
from misrank.tasks.registry import SHAPES
from project import Project
from workspace import ROOT, Workspace, write_tiny_export

GPT2 = replace(SHAPES["gpt2"], activation="gelu_tanh")
NARROW = replace(GPT2, d_model=132, d_head=11, d_mlp=528)  # just large enough for `auto`'s GPU
TUTORIAL = ROOT / "docs/tutorial"
COMMANDS = {
    "find": ["--size", "200"],
    "examine": ["--circuits", "find"],
    "compare": ["--circuits", TUTORIAL / "with_inhibition.txt", TUTORIAL / "with_late_heads.txt"],
    "curve": ["--methods", "eap", "eap_ig"],
}


def write_task(root: Path, shape: Architecture) -> list[str | Path]:
    """A random model, and the tutorial's prompts. The right name is the one that it prefers."""
    folder, model = write_tiny_export(root / "model"), random_model(shape, seed=0)
    model.write(folder / "architecture.json", folder / "weights.safetensors")
    model = model.to(torch.float32, choose_device("auto"))
    whole = ~Circuit.from_edges(model.graph, [])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows = pd.read_csv(TUTORIAL / "prompts.csv")
    for index, prompt, *names in rows.itertuples():
        tokens = torch.tensor([[shape.bos_token_id, *tokenizer.encode(prompt).ids]])
        logits = Context.zero(model, tokens).run(whole)[0, 0]
        names.sort(key=lambda name: -logits[tokenizer.encode(name).ids[0]])
        rows.loc[index] = prompt, *names
    rows.to_csv(root / "prompts.csv", index=False)
    return ["--model", folder, "--prompts", root / "prompts.csv", "--cores", "4"]


def ask(folder: Path, device: str, options: list[str | Path]) -> dict[str, Workspace]:
    """The commands have no flag for the device, so the card is hidden from those for the CPU."""
    folder.mkdir()
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    for command, own in COMMANDS.items():
        start = time.monotonic()
        Project(folder).misrank(command, *options, *own, "--out", command, cold=True, **hidden)
        print(f"{folder.name}, {command}: {time.monotonic() - start:.0f} s", flush=True)
        records = (
            json.loads(p.read_text()) for p in folder.glob(f"{command}/provenance/**/*.json")
        )
        used = {record["device"].split()[0] for record in records if "batch_size" in record}
        if device not in used:
            sys.exit(f"`{command}` ran its model on {used}, and not on {device}.")
    return {command: Workspace(folder, {"results": command}) for command in COMMANDS}


def commands_as_on_the_cpu(root: Path) -> None:
    """In float64, since a search magnifies float32's rounding into another circuit."""
    options, devices = [*write_task(root, NARROW), "--dtype", "float64"], ["cpu", "cuda"]
    with ThreadPoolExecutor() as pool:
        cpu, cuda = pool.map(lambda device: ask(root / device, device, options), devices)
    gap = max(cuda[command].largest_gap(cpu[command]) for command in COMMANDS)
    print(f"The commands give the CPU's circuits and decisions, and scores within {gap:.1e}.")


def commands_twice(root: Path) -> None:
    """At GPT-2's size, with the default settings."""
    options = write_task(root, GPT2)
    first, second = (ask(root / name, "cuda", options) for name in ("first run", "second run"))
    if gap := max(second[command].largest_gap(first[command]) for command in COMMANDS):
        sys.exit(f"Two runs of the commands on the GPU differ by {gap:.1e}.")
    print("Two runs of the commands on the GPU give the same tables.")
