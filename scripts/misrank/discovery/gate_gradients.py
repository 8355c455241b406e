"""The loss's gradient with respect to a gate on each component, for the methods that train them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch

from misrank.core.graph import Mask
from misrank.discovery.problem import Loss, Problem, finite
from misrank.engine.activations import KEEP_BYTES, room_to_keep
from misrank.engine.gated import GatedNetwork
from misrank.engine.gated_nodes import GatedNodes
from misrank.engine.suffixes import Suffix, suffixes


class GateGradients:
    """It keeps the donors' runs as far as memory allows, and repeats the others when needed."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._batches = problem, problem.batches(gradients=True)
        self._batch_of = [b for b in self._batches for _ in range(len(b.tokens))]  # [prompt]
        self._kept: list[Suffix] = []
        room = room_to_keep(problem.model, KEEP_BYTES)
        for batch in self._batches:
            more = suffixes(problem.model, batch.tokens, batch.donors, batch.scored)
            if (room := room - sum(suffix.nbytes for suffix in more)) < 0:
                break
            self._kept += more
        # A row holds a vector for each source and receiver, as a position does in those batches.
        self._most_rows = max(batch.tokens.numel() for batch in self._batches)
        self._network: GatedNetwork | GatedNodes | None = None
        self._candidates = np.zeros(0, bool)

    def __call__(
        self, gates: np.ndarray, prompts: Sequence[int], candidates: Mask | None = None
    ) -> tuple[float, np.ndarray]:
        """The mean loss of some prompts, in ascending order, and its gradient, [component].

        Only the nodes that `candidates` can reach are run.
        """
        problem = self._problem
        network = self._network_of(np.ones(len(gates), bool) if candidates is None else candidates)
        on_edges = problem.level.on_edges(problem.model.graph, gates)
        loss, gradient = 0.0, np.zeros(on_edges.shape)
        for rows in self._parts(prompts):
            total = partial(problem.total_loss, self._batch_of[rows[0]], rows=torch.tensor(rows))
            value, by_edge = network.gradient(list(map(self._suffix, rows)), on_edges, total)
            loss += float(finite(value))
            gradient += by_edge.cpu().numpy()
        return loss / len(prompts), problem.by_component(gradient) / len(prompts)

    def of(self, loss: Loss) -> Self:
        """Those of another loss, from the same donors' runs."""
        other = copy(self)
        other._problem = replace(self._problem, loss=loss)
        return other

    def loss(self, kept: Mask, prompts: Sequence[int]) -> float:
        """The mean loss of a circuit."""
        problem, network = self._problem, self._network_of(kept)
        on_edges = problem.level.on_edges(problem.model.graph, kept.astype(float))
        total = 0.0
        for rows in self._parts(prompts):
            logits = network.logits(list(map(self._suffix, rows)), on_edges)
            batch = self._batch_of[rows[0]]
            total += float(finite(problem.total_loss(batch, logits, torch.tensor(rows))))
        return total / len(prompts)

    def _network_of(self, candidates: Mask) -> GatedNetwork | GatedNodes:
        if self._network is None or not np.array_equal(candidates, self._candidates):
            model, level = self._problem.model, self._problem.level
            self._network = None  # before the next takes as much memory
            kind = GatedNodes if level.of_nodes else GatedNetwork
            self._network = kind(model, level.on_edges(model.graph, candidates))
            self._candidates = candidates.copy()
        return self._network

    def _parts(self, prompts: Sequence[int]) -> list[list[int]]:
        """That run at once."""
        parts, rows = [list[int]()], 0
        most_prompts = self._problem.batch_size or len(prompts)
        for prompt in prompts:
            is_kept = prompt < len(self._kept)
            more = len(self._kept[prompt].change if is_kept else self._batch_of[prompt].tokens[0])
            if parts[-1] and (rows + more > self._most_rows or len(parts[-1]) == most_prompts):
                parts.append([])
                rows = 0
            parts[-1].append(prompt)
            rows += more
        return parts

    def _suffix(self, prompt: int) -> Suffix:
        if prompt < len(self._kept):
            return self._kept[prompt]
        batch = self._batch_of[prompt]
        one = slice(prompt - batch.rows.start, prompt - batch.rows.start + 1)
        return suffixes(self._problem.model, batch.tokens[one], batch.donors[one], batch.scored)[0]
