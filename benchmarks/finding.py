"""What `find` reaches on GPT-2, and what a step costs: `python finding.py PART ...`.

sizes FILE     KL at each size, on the test rows of EAP-IG's IOI or Greater-Than file
step FILE      a training step beside Hugging Face's forward pass
prompts FILE   write IOI prompts of both name orders, with three new names as donors
peer FILE PYTHON METHOD SECONDS
               auto-circuit's `eap_ig` or `probing` on the same rows, given so much CPU time
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import GPT2LMHeadModel

from misrank.core.inventory import anchors
from misrank.core.levels import EDGE
from misrank.core.padding import PAD, length_runs
from misrank.core.scored import ScoredGraph
from misrank.discovery import anneal
from misrank.discovery.gate_gradients import GateGradients
from misrank.discovery.objectives import kl_from_intact
from misrank.discovery.problem import Problem
from misrank.discovery.registry import FINDER, RIVAL
from misrank.inputs.text import word_lists
from misrank.library.inquiry import Inquiry, checked_question
from misrank.library.series import scored_graph
from misrank.plan.questions import Find
from misrank.scoring.in_memory import Scorer, measure
from misrank.scoring.metrics import METRICS
from misrank.tasks.frozen import Split

HERE = Path(__file__).parent
SIZES = 50, 100, 200, 400
SEED = 810


def inquiry_of(path: str) -> Inquiry:
    """Dealt as `misrank find` deals it."""
    answers = "greater_than" if "label" in pd.read_csv(path) else "auto"
    return Inquiry(checked_question(Find, path, model="gpt2", answers=answers))


def held_out(inquiry: Inquiry) -> Split:
    """The test rows, without those on which the constants of `anneal` were chosen."""
    reading = inquiry.plan.reading._replace(purpose="splits", discovery_share=0.5)
    tuned_on = inquiry.prompts(reading)[0].splits["validation"]
    known = {row[row != PAD].tobytes() for row in tuned_on.tokens}
    test = inquiry.frozen[0].splits["test"]
    is_new = [row[row != PAD].tobytes() not in known for row in test.tokens]
    return test.part(np.flatnonzero(is_new), 0)


def show(inquiry: Inquiry, name: str, ranking: ScoredGraph, seconds: float) -> None:
    prompts = inquiry.frozen[0].only("test")
    circuits = [entry.circuit for entry in anchors(ranking.graph, EDGE)]
    circuits += map(ranking.live_top, SIZES)
    score = "pd" if prompts.semantic_agreement else "ld"
    metrics = [METRICS[metric] for metric in ("kl", score, "agreement", "top_token")]
    cached = Scorer(inquiry.model, prompts).cached(held_out(inquiry))
    kl, scores, q, top_token = measure(circuits, cached, prompts, metrics=metrics).mean(-1)
    share = (scores - scores[0]) / (scores[1] - scores[0])
    columns = {"KL": -kl, f"share of {score}": share, "Q": q, "top token": top_token}
    print(f"\n{name}, {seconds:.0f} CPU seconds, on {len(cached.split)} test prompts")
    print(pd.DataFrame(columns, ["empty", "full", *SIZES]).round(3).to_string(), flush=True)


def sizes(path: str) -> None:
    inquiry = inquiry_of(path)
    for method in (FINDER, RIVAL):
        start = time.process_time()
        ranking = inquiry.search(method, SEED, report=lambda share: None)
        show(inquiry, method, ranking, time.process_time() - start)


def step(path: str) -> None:
    """Over a whole search's steps, on the prompts of the same batches."""
    inquiry = inquiry_of(path)
    model, split = inquiry.model, inquiry.discovery_prompts(SEED)
    split = split.part(np.arange(0, len(split), 4), 0)
    tokens, donors = torch.from_numpy(split.sequences).split(len(split))
    ends = []
    problem = Problem(
        model,
        tokens,
        donors,
        positions=[-1],
        loss=kl_from_intact(model, tokens, [-1]),
        report=lambda share: ends.append(time.process_time()),
    )
    anneal.search(problem, np.random.default_rng(0), steps=40, size=200)
    gradients, count = GateGradients(problem), EDGE.n_components(model.graph)
    batches = np.sort(np.random.default_rng(0).permutation(len(split))[:48].reshape(8, -1)).tolist()
    gradients(np.full(count, 0.5), batches[0])
    start = time.process_time()
    for batch in batches:
        gradients(np.full(count, 0.5), batch)
    every_edge = (time.process_time() - start) / 48

    plain = torch.no_grad()(GPT2LMHeadModel.from_pretrained("gpt2").eval())
    start = time.process_time()
    for rows, length in length_runs(split.tokens):
        for batch in tokens[rows, :length].split(anneal.BATCH):
            plain(batch, use_cache=False, logits_to_keep=1)
    forward = (time.process_time() - start) / len(split)
    training = np.diff(ends).mean() / anneal.BATCH
    print(f"A plain pass takes {1000 * forward:.0f} ms a prompt.")
    print(f"A step takes {training / forward:.2f} of those, and with a gate on every edge")
    print(f"{every_edge / forward:.2f}.")


def prompts(path: str) -> None:
    words = word_lists(HERE.parent, ["names", "places", "objects"])
    rng, rows = np.random.default_rng(0), []
    for row in range(480):
        answer, subject, *new = rng.choice(words["names"], 5, replace=False)
        first, second = (answer, subject) if row % 2 else (subject, answer)
        place, thing = rng.choice(words["places"]), rng.choice(words["objects"])
        template = f"Then, {{}} and {{}} went to the {place}. {{}} gave a {thing} to"
        texts = template.format(first, second, subject), template.format(*new)
        rows.append([*texts, f" {answer}", f" {subject}"])
    pd.DataFrame(rows, columns=["prompt", "donor", "answer", "wrong_answer"]).to_csv(
        path, index=False
    )


def peer(path: str, python: str, method: str, seconds: str) -> None:
    inquiry = inquiry_of(path)
    split = inquiry.discovery_prompts(SEED)
    sequences = [row[row != PAD].tolist() for row in split.sequences]
    workload = {
        "tokens": sequences[: len(split)],
        "donors": sequences[len(split) :],
        "options": split.options[:, 0].tolist(),
        "method": method,
        "seconds": float(seconds),
    }
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "workload.json"), Path(folder, "scores.json")
        given.write_text(json.dumps(workload))
        subprocess.run([python, HERE / "peer_search.py", given, answer], check=True)
        result = json.loads(answer.read_text())
    ranking = scored_graph(inquiry.model.graph, pd.Series(result["scores"]), method)
    show(inquiry, f"auto-circuit's {method}, {result['steps']}", ranking, result["seconds"])


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (sizes, step, prompts, peer)}
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
