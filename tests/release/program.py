"""A user's program, written against the first release's docs/library.md. Never edit it."""

import json

import torch

import misrank

model = misrank.load_model(
    "results/models/first", dtype="float64", device="cpu", fold_value_biases=False
)
tokens, donors = torch.tensor([[20, 1, 2, 3], [20, 4, 5, 6]]), torch.tensor([[20, 7, 8, 9]] * 2)
circuits = [
    misrank.Circuit.from_edges(model.graph, ["input->m0", "m0->a1.h0<k>", "m0->logits"]),
    misrank.Circuit.from_heads(model.graph, ["a0.h1", "a1.h0"]),
    misrank.Circuit.from_nodes(model.graph, ["a0.h0", "m1"]),
]
contexts = [
    misrank.Context.resample(model, tokens, donors, batch_size=1),
    misrank.Context.mean(model, tokens, bank=donors),
    misrank.Context.zero(model, tokens),
]


def loss(logits, rows):
    return logits[:, 0, 1] - logits[:, 0, 2]


numbers = [x.run(circuits[0], positions=[-1], restore=["m0"]) for x in contexts]
numbers += [logits for x in contexts for logits in x.run_many(circuits, positions=[1, -1])]
scores = [
    misrank.eap(model, tokens, donors, loss, positions=[-1], batch_size=1),
    misrank.eap_ig(model, tokens, donors, loss, positions=[-1], steps=3),
]
try:
    misrank.Circuit.from_heads(model.graph, ["a9.h9"])
except misrank.MisrankError as error:
    refused = isinstance(error, ValueError)
facts = [str(model.dtype), str(model.device), refused, list(scores[0].index)]
facts += [[len(circuit), circuit.identity, list(circuit.components)] for circuit in circuits]
values = [value for logits in numbers for value in logits.flatten().tolist()]
print(json.dumps({"facts": facts, "values": [*values, *scores[0], *scores[1]]}))
