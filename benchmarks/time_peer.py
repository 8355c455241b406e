"""Time auto-circuit. Runs in its own environment; see compare.py."""

import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from auto_circuit.data import PromptDataLoader, PromptDataset
from auto_circuit.prune_algos import ACDC, subnetwork_probing
from auto_circuit.prune_algos.mask_gradient import mask_gradient_prune_scores
from auto_circuit.types import AblationType
from auto_circuit.utils.ablation_activations import src_ablations
from auto_circuit.utils.graph_utils import patch_mode, patchable_model, set_all_masks
from transformer_lens import HookedTransformer

from timing import clock, fastest, result, serve, timed

BATCH_SIZES = (2, 4, 5, 10, 20)
torch.optim.adam = sys.modules["torch.optim.adam"]  # auto-circuit uses this name, which torch hid


def our_name(node) -> str:
    special = {"Resid Start": "input", "Resid End": "logits"}
    if node.name in special:
        return special[node.name]
    if node.name.startswith("MLP "):
        return "m" + node.name.removeprefix("MLP ")
    layer, head, *part = node.name.removeprefix("A").split(".")
    return f"a{layer}.h{head}" + "".join(f"<{letter.lower()}>" for letter in part)


def edge_name(edge) -> str:
    return f"{our_name(edge.src)}->{our_name(edge.dest)}"


def load():
    model = HookedTransformer.from_pretrained_no_processing("gpt2", device="cpu")
    model.cfg.use_attn_result = model.cfg.use_split_qkv_input = model.cfg.use_hook_mlp_in = True
    model.eval().requires_grad_(False)
    return patchable_model(model, factorized=True, slice_output="last_seq", separate_qkv=True)


def keep_only(model, edges: set[str]) -> None:
    set_all_masks(model, 1.0)
    for edge in model.edges:
        if edge_name(edge) in edges:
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


def scoring(model, task: dict) -> dict:
    # Its time does not depend on the circuit, so 20 prompts find the best batch size.
    trials = {
        size: timed(partial(run, model, prepare(model, task, size, 20), [])) for size in BATCH_SIZES
    }
    best = min(trials, key=lambda size: trials[size][0])
    batches, results = prepare(model, task, best, len(task["tokens"])), {}
    for label, edges in task["circuits"].items():
        keep_only(model, set(edges))
        logits = []
        spent = timed(partial(run, model, batches, logits))
        log_probs = torch.cat(logits).log_softmax(-1)[:, ::500].tolist()
        # Its time varies twofold with the state of the allocator, so it gets the better of the two.
        scaled = trials[best] * len(task["tokens"]) / 20
        results[label] = fastest([result(x, best, log_probs=log_probs) for x in (spent, scaled)])
    return results


def loader(task: dict, batch_size: int) -> PromptDataLoader:
    answers = [list(torch.tensor(task["options"])[:, side, None]) for side in (0, 1)]
    prompts = PromptDataset(torch.tensor(task["tokens"]), torch.tensor(task["donors"]), *answers)
    return PromptDataLoader(prompts, None, 0, batch_size=batch_size)


def per_iteration(module, work, choose=list) -> np.ndarray:
    """The mean time of an iteration of a method's innermost loop, through its progress bar."""
    loops = []

    class Bar:
        def __init__(self, items) -> None:
            self.items = choose(items)

        def __iter__(self):
            start = clock()
            yield from self.items
            loops.append((clock() - start) / len(self.items))

        def set_description_str(self, *_, **__) -> None:
            pass

    with patch.object(module, "tqdm", Bar):
        work()
    return loops[0]


def discovery(model, task: dict) -> dict:
    def attribute(size: int, **options) -> dict:
        work = partial(
            mask_gradient_prune_scores, model, loader(task, size), None, "logit", "avg_diff"
        )
        return result(timed(partial(work, **options)), size)

    eap = fastest([attribute(size, mask_val=0.0) for size in (2, 4, 10)])
    size, count = eap["batch_size"], len(task["tokens"])
    eap_ig = attribute(size, integrated_grad_samples=task["ig_steps"] - 1)  # it runs both ends

    def tried(items) -> list:  # ACDC's outer loop is over thresholds, and its inner one over edges
        return [x for x in items if isinstance(x, float) or edge_name(x) in task["trials"]]

    # Its ACDC takes all prompts as one batch. A trial costs the same whatever has been deleted.
    search = partial(ACDC.acdc_prune_scores, model, loader(task, count), None, [-3], [1])
    train = partial(
        subnetwork_probing.subnetwork_probing_prune_scores,
        *(model, loader(task, size), None),
        epochs=1,
        tree_optimisation=True,
    )
    return {
        "EAP": eap,
        "EAP-IG": eap_ig,
        "ACDC trial": result(per_iteration(ACDC, search, tried), count),
        "Edge-SP update": result(per_iteration(subnetwork_probing, train), size),
    }


def measure(workload: dict) -> dict:
    model = load()
    return {
        name: (discovery if name == "discovery" else scoring)(model, task)
        for name, task in workload.items()
    }


if __name__ == "__main__":
    serve(measure)
