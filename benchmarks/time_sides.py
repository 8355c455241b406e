"""Time whichever misrank is on the path, today's or the first release; see release.py."""

from functools import cache, partial
from inspect import signature

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import misrank
from misrank.discovery import acdc
from misrank.discovery.objectives import kl_from_intact
from misrank.discovery.problem import Problem
from misrank.models.architecture import Architecture
from misrank.models.model import Model
from timing import serve, timed

gpt2 = cache(lambda: misrank.load_model("gpt2", device="cpu"))


def scoring(task: dict) -> dict:
    tokens, found = torch.tensor(task["tokens"]), {}
    context = misrank.Context.resample(gpt2(), tokens, torch.tensor(task["donors"]))
    circuits = [misrank.Circuit.from_edges(gpt2().graph, edges) for edges in task["circuits"]]
    context.run(circuits[0])  # packs the weights

    def run() -> None:
        found["result"] = [
            x[:, 0].log_softmax(-1)[:, 13].tolist() for x in context.run_many(circuits)
        ]

    found["seconds"] = timed(run)[0]
    if task["forward"]:
        plain = torch.no_grad()(AutoModelForCausalLM.from_pretrained("gpt2"))
        for kind, kept in (("plain", 0), ("last logits only", 1)):
            found[kind] = timed(partial(plain, tokens, logits_to_keep=kept, use_cache=False), 2)[0]
    return found


def search(case: dict) -> dict:
    model = Model(Architecture(**case["shape"]), load_file(case["weights"]))
    tokens, found = torch.tensor(case["tokens"]), {}
    positions = list(range(1, tokens.shape[1]))
    loss = kl_from_intact(model, tokens, positions)
    problem = Problem(model, tokens, tokens.roll(1, dims=0), positions, loss)
    settings = {"threshold": 0.025, "max_steps": None, "max_seconds": None}

    def run() -> None:
        if "settings" in signature(acdc.search).parameters:
            found["result"] = acdc.search(problem, settings, None).values.tolist()
        else:
            found["result"] = acdc.search(problem, None, **settings).values.tolist()

    found["seconds"] = timed(run)[0]
    return found


if __name__ == "__main__":
    serve(lambda work: {k: (search if "shape" in v else scoring)(v) for k, v in work.items()})
