"""What each of a circuit's nodes does in the intact model, position by position."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from misrank.core.circuit import Circuit
from misrank.core.graph import Node
from misrank.core.padding import PAD, pad
from misrank.discovery.objectives import objective
from misrank.engine.activations import batches
from misrank.engine.patching import Patching
from misrank.examination.results import START, TemplateTrace, Traces, nodes_of
from misrank.examination.runner import Report
from misrank.models.tokens import token_texts
from misrank.scoring.in_memory import Scorer
from misrank.tasks.frozen import FrozenPrompts, Split
from misrank.tasks.templates import Templates, one_template, templates_of

MOST_TEMPLATES = 6  # the largest
PROMPTS = 16  # of each
_FEW_OPTIONS = 4  # with more, as among years or letters, a wrong one in a prompt means nothing


class _Prompt(NamedTuple):
    tokens: list[int]
    donor: list[int]
    options: np.ndarray  # [scored position, option]
    positive: np.ndarray
    unit: int
    text: str

    @property
    def holds(self) -> tuple[str, ...]:
        """[position]"""
        options, positive = self.options[-1], self.positive[-1]
        kinds = dict.fromkeys(options[positive].tolist(), "answer")
        if np.count_nonzero(options != PAD) <= _FEW_OPTIONS:
            kinds |= dict.fromkeys(options[~positive].tolist(), "wrong answer")
        return tuple(kinds.get(token, "") for token in self.tokens)


def trace(
    scorer: Scorer,
    circuit: Circuit,
    tokenizer: Tokenizer,
    texts: Mapping[str, list[str]],
    report: Report,
    *,
    run_all: bool,
    from_file: bool,
) -> Traces:
    """Each node is patched at the position with its largest estimate, or with `run_all` at each."""
    prompts, nodes = scorer.prompts, nodes_of(circuit)
    score = "pd" if prompts.semantic_agreement else "ld"
    if not prompts.splits["test"].options.size:
        score = "log_probability"
    templates = templates_of(prompts, texts) if from_file else one_template(prompts)
    groups, traces = _groups(prompts, texts, templates), []
    chosen = list(groups.items())[:MOST_TEMPLATES]
    for name, members in chosen:
        traces.append(_trace(scorer, nodes, name, members[:PROMPTS], score, tokenizer, run_all))
        report(len(traces) / len(chosen))
    return Traces(score, traces, untraced=len(groups) - len(chosen))


def _groups(
    prompts: FrozenPrompts, texts: Mapping[str, list[str]], templates: Templates
) -> dict[str, list[_Prompt]]:
    """From the largest: prompts of one template and length, with answers in the same places."""
    units = iter(prompts.units().tolist())
    every = [
        _Prompt(
            tokens=_ids(split.tokens[row]),
            donor=_ids(split.sequences[split.donors[0, row]]),
            options=split.options[row],
            positive=split.positive[row],
            unit=next(units),
            text=texts[name][row],
        )
        for name in ("validation", "test")
        for split in [prompts.splits[name]]
        for row in range(len(split))
    ]
    groups = defaultdict(list)
    for template, prompt in zip(templates.of_prompt.tolist(), every, strict=True):
        groups[template, prompt.holds].append(prompt)
    parts, numbers = Counter(template for template, _ in groups), Counter[int]()
    named = {}
    for (template, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        numbers[template] += 1
        number = f" ({numbers[template]})" if parts[template] > 1 else ""
        named[templates.names[template] + number if prompts.templates else members[0].text] = (
            members
        )
    return named


def _ids(padded: np.ndarray) -> list[int]:
    return padded[padded != PAD].tolist()


class _Batch:
    """Some of a template's prompts, with the score that a patch can lose."""

    def __init__(self, scorer: Scorer, members: Sequence[_Prompt], score: str) -> None:
        model, positions = scorer.model, scorer.prompts.positions
        tokens, donors = pad([p.tokens for p in members]), pad([p.donor for p in members])
        self.patching = Patching(
            model, torch.from_numpy(tokens), torch.from_numpy(donors), positions
        )
        intact = self.patching.logits()
        width = max(prompt.options.shape[1] for prompt in members)
        options: np.ndarray = np.full((len(members), len(positions), width), PAD)
        positive: np.ndarray = np.zeros(options.shape, bool)
        for row, prompt in enumerate(members):
            options[row, :, : prompt.options.shape[1]] = prompt.options
            positive[row, :, : prompt.options.shape[1]] = prompt.positive
        if not width:  # the model's own top token is then the answer
            options = intact.argmax(-1, keepdim=True).cpu().numpy()
            positive = np.ones(options.shape, bool)
        no_donors, no_strata = np.zeros((0, len(members)), np.int64), np.zeros(len(members), int)
        split = Split(tokens, no_donors, no_strata, options, positive)
        self._loss = objective("cross_entropy" if not width else score, model, split, positions)
        self._rows = torch.arange(len(members))
        self._intact_loss = self._loss(intact, self._rows)
        ids, is_right = (torch.from_numpy(x).to(model.device) for x in (options.clip(0), positive))
        best = intact.gather(-1, ids).masked_fill(~is_right, -torch.inf).argmax(-1, keepdim=True)
        self.answers = ids.gather(-1, best)[..., 0]  # the right one that the model prefers

    def estimates(self) -> Tensor:
        return self.patching.estimates(lambda logits: self._loss(logits, self._rows).sum())

    def effect(self, node: Node, position: int) -> Tensor:
        return self._loss(self.patching.logits([node], position), self._rows) - self._intact_loss


def _trace(
    scorer: Scorer,
    nodes: Sequence[Node],
    name: str,
    members: Sequence[_Prompt],
    score: str,
    tokenizer: Tokenizer,
    run_all: bool,
) -> TemplateTrace:
    tokens = np.array([prompt.tokens for prompt in members])
    slices = batches(scorer.model, len(tokens), tokens.shape[1], scorer.batch_size, cost=2)
    parts = [_Batch(scorer, members[rows], score) for rows in slices]
    places = [node.source - 1 for node in nodes]
    estimates = _joined([part.estimates()[None, places] for part in parts]).sum(0) / len(tokens)
    can_change = np.concatenate([part.patching.can_change for part in parts]).any(0)

    effects = np.full((len(nodes), *tokens.T.shape), np.nan)
    effects[:, ~can_change] = 0
    attention, logit_effects = np.full(effects.shape, np.nan), np.zeros((len(nodes), len(tokens)))
    strongest = np.zeros(len(nodes), np.int64)
    for index, node in enumerate(nodes):
        # A node that changes nothing anywhere is shown at the last position.
        run = np.flatnonzero(can_change)[::-1]
        if not run_all:
            run = run[[np.abs(estimates[index, run]).argmax()]]
        for position in run.tolist():
            effects[index, position] = _joined([part.effect(node, position) for part in parts])
        strongest[index] = at = int(run[np.abs(effects[index, run].mean(-1)).argmax()])
        if node.head is not None:
            attention[index] = _joined([part.patching.attention(node, at) for part in parts]).T
        logit_effects[index] = _joined([p.patching.direct_effect(node, p.answers) for p in parts])
    holds = list(members[0].holds)
    if tokens[0, 0] == scorer.model.architecture.bos_token_id:
        holds[0] = START
    return TemplateTrace(
        name=name,
        tokens=token_texts(tokenizer, members[0].tokens),
        varies=(tokens != tokens[0]).any(0),
        holds=holds,
        units=np.array([prompt.unit for prompt in members]),
        estimates=estimates,
        effects=effects,
        strongest=strongest,
        attention=attention,
        logit_effects=logit_effects,
    )


def _joined(by_batch: Sequence[Tensor]) -> np.ndarray:
    return torch.cat(list(by_batch)).double().cpu().numpy()
