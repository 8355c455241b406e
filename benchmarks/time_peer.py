"""Time auto-circuit. Runs in its own environment; see compare.py."""

from functools import partial

import torch
from auto_circuit.types import AblationType
from auto_circuit.utils.ablation_activations import src_ablations
from auto_circuit.utils.graph_utils import patch_mode, patchable_model, set_all_masks
from transformer_lens import HookedTransformer

from timing import seconds, serve

BATCH_SIZES = (1, 2, 4, 10, 20)


def our_name(node) -> str:
    special = {"Resid Start": "input", "Resid End": "logits"}
    if node.name in special:
        return special[node.name]
    if node.name.startswith("MLP "):
        return "m" + node.name.removeprefix("MLP ")
    layer, head, *part = node.name.removeprefix("A").split(".")
    return f"a{layer}.h{head}" + "".join(f"<{letter.lower()}>" for letter in part)


def load():
    model = HookedTransformer.from_pretrained_no_processing("gpt2", device="cpu")
    model.cfg.use_attn_result = model.cfg.use_split_qkv_input = model.cfg.use_hook_mlp_in = True
    model.eval().requires_grad_(False)
    return patchable_model(model, factorized=True, slice_output="last_seq", separate_qkv=True)


def keep_only(model, edges: set[str]) -> None:
    set_all_masks(model, 1.0)
    for edge in model.edges:
        if f"{our_name(edge.src)}->{our_name(edge.dest)}" in edges:
            edge.patch_mask(model).data[edge.patch_idx] = 0.0


def prepare(model, task: dict, batch_size: int, count: int) -> list:
    """Batches of prompts, each with its donors' cached outputs."""
    tokens, donors = (torch.tensor(task[key][:count]) for key in ("tokens", "donors"))
    return [
        (prompts, src_ablations(model, others, AblationType.RESAMPLE))
        for prompts, others in zip(tokens.split(batch_size), donors.split(batch_size), strict=True)
    ]


def run(model, batches: list, logits: list) -> None:
    logits.clear()
    for prompts, cached in batches:
        with patch_mode(model, cached), torch.inference_mode():
            logits.append(model(prompts)[model.out_slice])


def measure(workload: dict) -> dict:
    model, results = load(), {}
    for name, task in workload.items():
        # Its time does not depend on the circuit, so a few prompts find the best batch size.
        per_prompt = {}
        for size in BATCH_SIZES:
            count = max(size, 4)
            trial = partial(run, model, prepare(model, task, size, count), [])
            per_prompt[size] = seconds(trial, repeats=2) / count
        best = min(per_prompt, key=per_prompt.get)
        batches = prepare(model, task, best, len(task["tokens"]))
        results[name] = {}
        for label, edges in task["circuits"].items():
            keep_only(model, set(edges))
            logits = []
            results[name][label] = {
                "seconds": seconds(partial(run, model, batches, logits), repeats=1),
                "batch_size": best,
                "log_probs": torch.cat(logits).log_softmax(-1)[:, ::500].tolist(),
            }
    return results


if __name__ == "__main__":
    serve(measure)
