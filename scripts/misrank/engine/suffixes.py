"""The part of a prompt that a circuit can change, with what its donor's run holds there.

In a causal model, nothing differs from the donor's run before the first token that differs. So a
gated run takes only the rest, and the keys and values of the common start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from misrank.engine.donors import AlignedDonors
from misrank.engine.linear import full_precision
from misrank.engine.rows import Span
from misrank.engine.transformer import Attention, network_of
from misrank.models.memory import LARGEST_BATCH
from misrank.models.model import Model


class Suffix(NamedTuple):
    """Of one prompt. A row is one of its last positions."""

    change: Tensor  # [row, d]: the prompt's embedding minus the donor's
    stream: Tensor  # [point, row, d]: this and the next two are the donor's
    z: Tensor  # [head, row, d_head], heads numbered through all layers
    mlp: Tensor  # [layer, row, d]
    before: Tensor  # [layer, k or v, head, earlier position, d_head]
    scored: list[int]  # rows

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self[:-1])


@torch.no_grad()
@full_precision()
def suffixes(model: Model, tokens: Tensor, donors: Tensor, scored: Sequence[int]) -> list[Suffix]:
    """For prompts of one length. `scored` is sorted and distinct."""
    a, network = model.architecture, network_of(model)
    length = scored[-1] + 1 if a.causal else tokens.shape[1]
    aligned = AlignedDonors.of(tokens, donors)
    trace, row_of = aligned.run(model, length)
    positions = torch.arange(length, device=model.device)
    prompt_x = network.embed(tokens[:, :length].to(model.device), positions)
    donor_x = trace.stream[0][row_of]  # [prompt, position, d]
    stream = centred(model, torch.stack(trace.stream))
    z = torch.cat(trace.z, 1).transpose(0, 1)
    mlp = torch.stack(trace.mlp_out) if trace.mlp_out else stream[:0]
    keys_values = torch.stack(trace.qkv).unflatten(-1, (3, a.n_heads, -1))[:, :, 1:].movedim(1, 3)

    is_common = (tokens == aligned.keys).numpy()[:, : scored[0] if a.causal else 0]
    parts = []
    for prompt, start in enumerate(np.cumprod(is_common, axis=1).sum(1).tolist()):
        early, late = row_of[prompt, :start], row_of[prompt, start:]
        suffix = Suffix(
            change=centred(model, prompt_x[prompt, start:] - donor_x[prompt, start:]),
            stream=stream.index_select(1, late),
            z=z.index_select(1, late),
            mlp=mlp.index_select(1, late),
            before=keys_values.index_select(3, early),
            scored=[position - start for position in scored],
        )
        parts.append(suffix)
    return parts


def centred(model: Model, x: Tensor) -> Tensor:
    """Layer norms ignore the mean. Without it in the stream, their scale is one sum of squares."""
    return x - x.mean(-1, keepdim=True) if model.architecture.norm == "layer" else x


@dataclass(frozen=True)
class Frame:
    """Suffixes of any lengths as one batch. To attend, their last positions are lined up."""

    change: Tensor
    stream: Tensor
    z: Tensor
    mlp: Tensor
    before: Tensor  # [layer, k or v, head, prompt · position, d_head]
    cell_of: Tensor  # [row]: its place along that axis
    rows: Span
    padding: Tensor  # [prompt, 1, position]: what hides the positions before a prompt begins
    scored: Tensor  # [prompt, scored position]: rows

    def attend(self, attention: Attention, before: Tensor, qkv: Tensor) -> Tensor:
        """z, [head, row, d_head], from [3·head, row, d_head] and those heads' part of `before`."""
        count = len(qkv) // 3
        q, keys_values = qkv.split([count, 2 * count])
        keys_values = before.flatten(0, 1).index_copy(1, self.cell_of, keys_values)
        k, v = keys_values.view(2, count, len(self.padding), -1, q.shape[-1])
        z = attention.attend(self.rows.spread(q, 1), k, v, self.rows, self.padding)
        return self.rows.gather(z, 1)


def frame(parts: Sequence[Suffix]) -> Frame:
    LARGEST_BATCH.set(max(LARGEST_BATCH.get(), len(parts)))
    like = parts[0].before
    counts = np.array([len(part.change) for part in parts])
    lengths = counts + [part.before.shape[3] for part in parts]
    length, slots, first_row = int(lengths.max()), int(counts.max()), counts.cumsum() - counts
    before = like.new_zeros(*like.shape[:3], len(parts), length, like.shape[-1])
    for prompt, part in enumerate(parts):
        before[:, :, :, prompt, length - lengths[prompt] : length - counts[prompt]] = part.before

    def placed(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(like.device, non_blocking=True)

    # A slot before a suffix's start repeats its first row, and its result is never read.
    in_suffix = np.arange(slots) - (slots - counts)[:, None]
    prompt_of, slot_of = np.nonzero(in_suffix >= 0)
    position_of = slot_of + length - slots
    rows = Span(
        positions=placed(np.arange(length - slots, length)),
        row_of=placed(first_row[:, None] + in_suffix.clip(0)),
        prompt_of=placed(prompt_of),
        slot_of=placed(slot_of),
        position_of=placed(position_of),
    )
    is_padding = np.arange(length) < (length - lengths)[:, None, None]
    return Frame(
        change=torch.cat([part.change for part in parts]),
        stream=torch.cat([part.stream for part in parts], 1),
        z=torch.cat([part.z for part in parts], 1),
        mlp=torch.cat([part.mlp for part in parts], 1),
        before=before.flatten(3, 4),
        cell_of=placed(prompt_of * length + position_of),
        rows=rows,
        padding=placed(is_padding * -1e30).to(like.dtype),
        scored=placed(first_row[:, None] + np.array([part.scored for part in parts])),
    )
