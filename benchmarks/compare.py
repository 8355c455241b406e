"""Our engine beside auto-circuit, on one core: `python compare.py PEER_PYTHON`.

Each side runs a reference and a 20% edit on 100 prompts under resampling, with the donors' outputs
already cached, at its best batch size. The run fails if the two disagree on the logits.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download

from misrank.edits import edit, swap_count
from misrank.engine.linear import uses_onednn
from misrank.models.architecture import Architecture
from misrank.storage.text import read_circuit, read_words
from misrank.tasks.base import Materials, build_task
from misrank.tasks.registry import TASKS
from misrank.tasks.splits import Dealer

HERE = Path(__file__).parent
RESOURCES = HERE.parent / "resources"
GPT2 = Architecture(12, 12, 768, 64, 3072, 50257, 50257, 1024, bos_token_id=50256)


def workload(name: str) -> dict:
    spec = TASKS[name]
    words = {key: read_words(RESOURCES / "words" / f"{key}.txt") for key in spec.word_lists}
    tokenizer = Path(hf_hub_download("gpt2", "tokenizer.json"))
    task = build_task(spec.builder, Materials(name, GPT2, tokenizer, words))
    split = Dealer(task, name, 0, "same_split", 1).freeze({"validation": 100}).splits["validation"]
    reference = read_circuit(RESOURCES / "references" / f"{name}.txt", GPT2.graph)
    edited = edit(reference, swap_count(0.2, len(reference)), seed=810)
    return {
        "tokens": split.tokens.tolist(),
        "donors": split.sequences[split.donors[0]].tolist(),
        "circuits": {"reference": reference.components, "20% edit": edited.components},
    }


def measure(python: str, script: str, tasks: dict, **environment: str) -> dict:
    print(f"Running {script} {environment or ''}", file=sys.stderr)
    environment |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "workload.json"), Path(folder, "result.json")
        given.write_text(json.dumps(tasks))
        command = [python, HERE / script, given, result]
        subprocess.run(command, env=os.environ | environment, stdout=sys.stderr, check=True)
        return json.loads(result.read_text())


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    info = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" not in info:
        return platform.processor()
    vectors = "AVX-512" if "avx512f" in info.get("flags", "") else "no AVX-512"
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']}, {vectors})"


def shown(run: dict) -> str:
    return f"{run['seconds']:.2f} s ({run['batch_size']})"


def main(peer_python: str) -> None:
    tasks = {name: workload(name) for name in ("ioi", "greater_than")}
    peer = measure(peer_python, "time_peer.py", tasks)
    ours = {
        label: measure(sys.executable, "time_engine.py", tasks, MISRANK_ONEDNN=flag)
        for label, flag in (("plain", "0"), ("oneDNN", "1"))
    }
    rate = max(side["matrix_rate"] for side in ours.values())
    rows = []
    for name, task in tasks.items():
        for circuit in task["circuits"]:
            for product, side in ours.items():
                theirs, mine = peer[name][circuit], side[name][circuit]
                gap = np.abs(np.subtract(theirs["log_probs"], mine["log_probs"])).max()
                if not gap < 1e-3:
                    sys.exit(f"The two sides disagree on {name}, {circuit}, by {gap}.")
                rows.append(
                    {
                        "task": name,
                        "circuit": circuit,
                        "product": product,
                        "auto-circuit (batch)": shown(theirs),
                        "misrank (batch)": shown(mine),
                        "ratio": f"{theirs['seconds'] / mine['seconds']:.1f}",
                        "of matrix rate": f"{mine['flops'] / mine['seconds'] / rate:.0%}",
                        "largest gap": f"{gap:.0e}",
                    }
                )
    print(f"\nProcessor: {processor()}, one core")
    for product, side in ours.items():
        print(f"Matrix rate, {product}: {side['matrix_rate'] / 1e9:.0f} GFLOP/s")
    print(f"The engine's own choice here: {'oneDNN' if uses_onednn() else 'plain'}\n")
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
