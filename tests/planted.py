"""A model whose mechanism is set by hand, and prompts for it.

The answer is the one of four words that stands at position 1, or in the `late` template at 2. Heads
a0.h0 and a0.h1 each copy it from position 1, and either is enough. a0.h2 copies from position 2.
Nothing else writes anything. Donors have no answer, and then the model says a fifth word.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from misrank.models.random import random_model
from project import SHAPE, WORDS, write_model

ANSWERS, DEFAULT, FILLERS = WORDS[:4], WORDS[4], WORDS[5:]
_POSITION, _OUTPUT = 4, 12  # where those begin in the stream, after the answers' embeddings
PLANTED = replace(SHAPE, n_heads=3, d_model=16, d_mlp=4, norm="none")
MAIN, BACKUP, LATE = ([f"input->a0.h{head}<v>", f"a0.h{head}->logits"] for head in range(3))
SPARE = ["input->a0.h0<k>", "input->m0", "m0->a1.h1<v>", "a1.h1->logits"]
DEAD = ["a0.h2->m1"]


def write_planted(folder):
    weights = {name: torch.zeros_like(w) for name, w in random_model(PLANTED, 0).weights.items()}
    weights["embed"][:4, :4] = torch.eye(4)
    weights["positions"][:, _POSITION:_OUTPUT] = torch.eye(8)
    weights["unembed.weight"] = torch.zeros(21, 16)
    weights["unembed.weight"][:4, _OUTPUT:] = torch.eye(4)
    weights["unembed.bias"][4] = 3
    for head, position in enumerate([1, 1, 2]):
        weights["0.qkv.bias"][0, head, 0] = 40
        weights["0.qkv.weight"][1, head, 0, _POSITION + position] = 1
        weights["0.qkv.weight"][2, head, :, :4] = torch.eye(4)
        weights["0.o.weight"][head, :, _OUTPUT:] = 12 * torch.eye(4)
    write_model(folder, 0)  # for its tokenizer
    model = replace(random_model(PLANTED, 0), weights=weights)
    model.write(folder / "architecture.json", folder / "weights.safetensors")
    return folder


def prompts(count, late_share=0.0, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for row in range(count):
        donor, answer = rng.choice(FILLERS, 6).tolist(), rng.choice(ANSWERS)
        at = int(row < late_share * count)
        prompt = [*donor[:at], answer, *donor[at + 1 :]]
        rows.append([" ".join(prompt), " ".join(donor), answer, DEFAULT, ["early", "late"][at]])
    return pd.DataFrame(rows, columns=["prompt", "donor", "answer", "wrong_answer", "template"])
