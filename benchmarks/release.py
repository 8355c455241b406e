"""Today's misrank beside the first release: `python release.py [PART...]`.

The parts are `shards`, `half` and `acdc`, on one core, and the release's `tutorial`, on two.
The two sides take turns, and each keeps its best time.
The stand-ins for `acdc` take about ten minutes to train, and are kept in results-bench/.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file

from compare import GPT2, HERE, measure, processor, workload
from misrank import Circuit
from misrank.core.seeding import stream
from misrank.models.architecture import Architecture
from misrank.tasks.interpbench.cases import CASES
from misrank.tasks.interpbench.recipes import RECIPES
from misrank.tasks.interpbench.training import draw_inputs, stand_in_architecture, train
from profiling import shard

RELEASE, TURNS = "6d5551f", 3
STAND_INS = HERE.parent / "results-bench"


def scoring(task: str, half: bool = False) -> dict:
    own = workload(task)
    circuits = shard(Circuit.from_edges(GPT2.graph, own["circuits"]["reference"]))
    if half:
        kept = np.random.default_rng(0).permutation(len(circuits[0].kept)) % 2 == 0
        circuits = [Circuit(GPT2.graph, "edge", kept)]
    return own | {"circuits": [circuit.components for circuit in circuits], "forward": half}


def stand_in(name: str) -> dict:
    case, recipe, path = CASES[name], RECIPES[name], STAND_INS / f"{name}.safetensors"
    if not path.exists():
        torch.set_num_threads(1)
        STAND_INS.mkdir(exist_ok=True)
        save_file(train(case, recipe, stream(0, name, "training"), lambda: None).weights, path)
    a, ids = (
        stand_in_architecture(case, recipe),
        draw_inputs(case, np.random.default_rng(0), 100, 0),
    )
    shape = {f.name: own for f in fields(Architecture) if (own := getattr(a, f.name)) != f.default}
    return {"shape": shape, "weights": str(path), "tokens": case.token_ids(ids).tolist()}


def tutorial(files: Path, code: str) -> dict:
    """A first `compare` of two circuits on 120 prompts, with the model already downloaded."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", "import sys, misrank.cli as c; sys.exit(c.main())"]
        command += ["compare", "--model", "gpt2", "--prompts", "prompts.csv", "--cores", "2"]
        command += ["--circuits", "with_inhibition.txt", "with_late_heads.txt", "--out", out]
        start, environment = time.perf_counter(), os.environ | {"PYTHONPATH": code}
        subprocess.run(command, cwd=files, env=environment, stdout=sys.stderr, check=True)
        seconds = time.perf_counter() - start
        size = sum(path.stat().st_size for path in Path(out).rglob("*"))
    return {"seconds": seconds, "MB": size / 1e6, "result": []}


def main(*parts: str) -> None:
    parts, work = parts or ("shards", "half", "acdc", "tutorial"), {}
    if "shards" in parts:
        work |= {f"{task}, a shard": scoring(task) for task in ("ioi", "greater_than")}
    if "half" in parts:
        work["ioi, half of the edges"] = scoring("ioi", half=True)
    if "acdc" in parts:
        work |= {f"ACDC, stand-in {name}": stand_in(name) for name in RECIPES}
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sides = {"release": f"{folder}/scripts", "now": str(HERE.parent / "scripts")}
        rows = []
        for side, code in [*sides.items()] * TURNS:
            turn = measure(sys.executable, "time_sides.py", work, PYTHONPATH=code)
            if "tutorial" in parts:
                turn["tutorial"] = tutorial(Path(folder, "docs/tutorial"), code)
            rows += [{"side": side, "work": name, **own} for name, own in turn.items()]
    found = pd.DataFrame(rows)
    best = found.pivot_table("seconds", "work", "side", "min", sort=False)
    best["faster by"] = best["release"] / best["now"]
    print(f"\nProcessor: {processor()}\n{best.round(2).to_string()}")
    for name, own in found.groupby("work", sort=False):
        first, second = own["result"].iloc[:2]
        if len(first) != len(second) or not np.allclose(first, second, atol=1e-3, rtol=0):
            print(f"The two sides' results differ for {name}.")
    if "tutorial" in parts:
        print(
            f"The tutorial's folder, in MB: {found.groupby('side')['MB'].max().round().to_dict()}"
        )
    if "acdc" in parts:
        total = best.filter(like="ACDC", axis=0).sum()
        print(f"ACDC on all cases is {total['release'] / total['now']:.2f} times as fast.")
    for kind in ("plain", "last logits only") if "half" in parts else ():
        seconds = found[kind].min()
        ratio = best.loc["ioi, half of the edges", "now"] / seconds
        print(f"Half of the edges take {ratio:.2f} Hugging Face passes ({kind}, {seconds:.2f} s).")


if __name__ == "__main__":
    main(*sys.argv[1:])
