"""Donors run at their own length, and are then read at their prompts' positions."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from misrank.core.alignment import alignment
from misrank.core.padding import PAD, lengths
from misrank.engine.rows import Span, spans
from misrank.engine.transformer import Trace, forward, network_of
from misrank.models.model import Model

PADDING_KEY = np.iinfo(np.int64).min


class Replacements(NamedTuple):
    """Every source's output in the donors' run, at some rows of their prompts."""

    embedding: Tensor  # [row, d_model]
    z: list[Tensor]  # [layer][row, head, d_head]
    mlp_out: list[Tensor]  # [layer][row, d_model]


@dataclass(frozen=True)
class AlignedDonors:
    ids: Tensor  # [prompt, donor position]. A causal model never looks at what fills a short one
    places: Tensor  # [prompt, position]: the donor's position that stands in there
    # [prompt, position]: equal up to a position only if the replacements are. They are the donor's
    # ids for as long as the positions match one to one.
    keys: Tensor

    @classmethod
    def of(cls, tokens: Tensor, donors: Tensor) -> Self:
        """Both may be padded."""
        places, keys = np.zeros(tokens.shape, np.int64), np.full(tokens.shape, PADDING_KEY)
        known: dict[tuple[int, ...], int] = {}
        for row, pair in enumerate(zip(tokens.numpy(), donors.numpy(), strict=True)):
            prompt, donor = (ids[ids != PAD].tolist() for ids in pair)
            places[row, : len(prompt)] = at = alignment(prompt, donor)
            matched = next((i for i, place in enumerate(at) if place != i), len(at))
            starts = (tuple(donor[: place + 1]) for place in at[matched:])
            later = [-1 - known.setdefault(start, len(known)) for start in starts]
            keys[row, : len(prompt)] = donor[:matched] + later
        ids = donors.numpy()[:, : lengths(donors.numpy()).max()].clip(0)
        return cls(*map(torch.from_numpy, (ids, places, keys)))

    def __getitem__(self, prompts: slice | np.ndarray) -> Self:
        return type(self)(*(torch.from_numpy(x.numpy()[prompts]) for x in vars(self).values()))

    @property
    def are_in_step(self) -> bool:
        """Whether each has its prompt's length."""
        return bool(self.keys.numpy().min() >= 0) and self.ids.shape == self.keys.shape

    def run(self, model: Model, length: int) -> tuple[Trace, Tensor]:
        """With [prompt, position]: the run's row for each of the prompts' first positions."""
        places, network = self.places[:, :length], network_of(model)
        needed = range(int(places.numpy().max()) + 1)
        rows, _ = spans([self.ids], needed, model.architecture.causal, model.device)
        ids = self.ids.to(model.device)[rows.prompt_of, rows.position_of]
        trace = forward(network, network.embed(ids, rows.position_of), rows)
        return trace, rows.row_of.gather(1, places.to(model.device))

    def replacements(self, model: Model, rows: Span) -> Replacements:
        """`rows` must have been made with `keys`, and cover every position up to its last."""
        trace, row_of = self.run(model, len(rows.positions))
        at = row_of[rows.prompt_of, rows.position_of]
        return Replacements(
            embedding=trace.stream[0][at],
            z=[z[at] for z in trace.z],
            mlp_out=[output[at] for output in trace.mlp_out],
        )
