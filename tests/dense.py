"""A slow, obvious executor: every receiver sums every earlier source. It shares no engine code."""

import math

import torch


def norm(model, name, x):
    a, w = model.architecture, model.weights
    if a.norm == "none":
        return x
    if a.norm == "layer":
        x = x - x.mean(-1, keepdim=True)
    x = x / (x.pow(2).mean(-1, keepdim=True) + a.eps).sqrt()
    return x * w[f"{name}.weight"] + w.get(f"{name}.bias", 0)


def activation(kind, x):
    if kind == "gelu":
        return x / 2 * (1 + torch.erf(x / math.sqrt(2)))
    if kind == "gelu_tanh":
        return x / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x.clamp(min=0) if kind == "relu" else x / (1 + torch.exp(-x))


def capped(x, cap):
    return cap * torch.tanh(x / cap) if cap else x


def rotate(a, layer, x):
    base = a.local_rotary_base if layer in a.windowed and a.local_rotary_base else a.rotary_base
    x, half = x.clone(), a.rotary_dim // 2
    for position in range(x.shape[1]):
        for i in range(half):
            angle = position * base ** (-i / half)
            first, second = x[:, position, i].clone(), x[:, position, i + half].clone()
            x[:, position, i] = first * math.cos(angle) - second * math.sin(angle)
            x[:, position, i + half] = second * math.cos(angle) + first * math.sin(angle)
    return x


def forward(
    model, tokens, edges=None, replacement=None, restored=(), intact=None, shift=0, nudges=None
):
    """Logits at every position, and each source's output by name.

    `edges` holds the kept ones, or maps each edge to the share of its live signal. None means all.
    `shift` is added to the embedding, and `nudges` to some edges' signals.
    """
    a, w = model.architecture, model.weights
    length = tokens.shape[1]
    embedded = a.embed_scale * w["embed"][tokens]
    outputs = {"input": shift + embedded + (0 if a.rotary_dim else w["positions"][:length])}

    def read(receiver, sources):
        other = intact if receiver in restored else replacement
        total, by_layer = 0, {}
        for source in sources:
            edge = f"{source}->{receiver}"
            gate = edges[edge] if isinstance(edges, dict) else edges is None or edge in edges
            signal = outputs[source]
            if gate is not True:
                signal = gate * signal + (1 - gate) * other[source]
            signal = signal + nudges.get(edge, 0) if nudges else signal
            if source.startswith("a"):
                by_layer.setdefault(source[1:].partition(".")[0], []).append(signal)
            else:
                total = total + signal
        for layer, heads in by_layer.items():
            x = sum(heads) + w[f"{layer}.o.bias"]
            total = total + (norm(model, f"{layer}.attention_post_norm", x) if a.post_norm else x)
        return total

    def linear(name, x):
        return x @ w[f"{name}.weight"] + w.get(f"{name}.bias", 0)

    for layer in range(a.n_layers):
        earlier = list(outputs)
        for head in range(a.n_heads):
            name = f"a{layer}.h{head}"
            q, k, v = (
                norm(model, f"{layer}.attention_norm", read(f"{name}<{x}>", earlier))
                @ w[f"{layer}.qkv.weight"][j, head].T
                + w[f"{layer}.qkv.bias"][j, head]
                for j, x in enumerate("qkv")
            )
            if a.qk_norm:
                q, k = norm(model, f"{layer}.q_norm", q), norm(model, f"{layer}.k_norm", k)
            scores = rotate(a, layer, q) @ rotate(a, layer, k).mT
            scores = scores / (layer + 1 if a.score_scale_by_layer else 1)
            scores = capped(scores * (a.score_scale or 1 / math.sqrt(a.d_head)), a.score_cap)
            if layer in a.windowed:
                scores = scores + scores.new_full((length, length), -math.inf).tril(-a.window)
            if a.causal:
                scores = scores + scores.new_full((length, length), -math.inf).triu(1)
            outputs[name] = scores.softmax(-1) @ v @ w[f"{layer}.o.weight"][head]
        if a.d_mlp:
            seen = earlier if a.parallel else list(outputs)
            x = norm(model, f"{layer}.mlp_norm", read(f"m{layer}", seen))
            hidden = linear(f"{layer}.mlp_in", x)
            if a.gated_mlp:
                hidden = hidden * activation(a.activation, linear(f"{layer}.mlp_gate", x))
            else:
                hidden = activation(a.activation, hidden)
            x = linear(f"{layer}.mlp_out", hidden)
            outputs[f"m{layer}"] = norm(model, f"{layer}.mlp_post_norm", x) if a.post_norm else x
    x = norm(model, "final_norm", read("logits", list(outputs)))
    logits = x @ w.get("unembed.weight", w["embed"]).T + w["unembed.bias"]
    return capped(logits, a.logit_cap), outputs


def aligned(prompt, donor):
    """The donor's position for each of the prompt's, by trying every run of equal tokens."""
    if len(prompt) == len(donor):
        return list(range(len(prompt)))
    places, first, last = {}, 0, 0
    while first < min(len(prompt), len(donor)) and prompt[first] == donor[first]:
        places[first], first = first, first + 1
    while first + last < min(len(prompt), len(donor)) and prompt[-1 - last] == donor[-1 - last]:
        places[len(prompt) - 1 - last], last = len(donor) - 1 - last, last + 1

    def match(start, stop, donor_start, donor_stop):
        for size in range(stop - start, 1, -1):
            for i in range(start, stop - size + 1):
                for j in range(donor_start, donor_stop - size + 1):
                    if prompt[i : i + size] == donor[j : j + size]:
                        places.update({i + k: j + k for k in range(size)})
                        match(start, i, donor_start, j)
                        return match(i + size, stop, j + size, donor_stop)
        n, m = stop - start, donor_stop - donor_start
        for i in range(n):
            at = donor_start + math.ceil((i + 1) * m / n) - 1 if m else max(donor_start - 1, 0)
            places[start + i] = at
        return None

    match(first, len(prompt) - last, first, len(donor) - last)
    return [places[i] for i in range(len(prompt) - 1)] + [len(donor) - 1]


def replacements(model, tokens, donors):
    """Each source's output on the donors, at their prompts' positions."""
    places = torch.tensor(list(map(aligned, tokens.tolist(), donors.tolist())))
    rows = torch.arange(len(tokens))[:, None]
    return {name: out[rows, places] for name, out in forward(model, donors)[1].items()}


def reached(edges):
    """Without the edges out of nodes that no path from `input` reaches."""
    live = {"input"}
    for _ in edges:
        ends = (edge.partition("<")[0].split("->") for edge in edges)
        if not (more := {node for source, node in ends if source in live} - live):
            break
        live |= more
    return {edge for edge in edges if edge.partition("->")[0] in live}


def run(model, tokens, edges, intervention, other=None, restored=(), lenders=None):
    """A circuit's logits at every position. `other` holds the donors or the bank.

    Restored receivers get the intact signals of `lenders`, by default the prompts themselves.
    """
    intact = forward(model, tokens if lenders is None else lenders)[1]
    if intervention == "zero":
        replacement = {name: torch.zeros_like(out) for name, out in intact.items()}
    else:
        replacement = forward(model, other)[1]
    if intervention == "resample" and other.shape != tokens.shape:
        replacement, edges = replacements(model, tokens, other), reached(edges)
    if intervention == "mean":
        replacement = {
            name: out.mean(0).expand_as(intact[name]) for name, out in replacement.items()
        }
    return forward(model, tokens, set(edges), replacement, set(restored), intact)[0]
