"""Reduce whole vocabularies of logits to what every metric needs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_CELLS = 2**16  # logits at a time on the CPU, so that float64 copies stay in the cache


class Readout(NamedTuple):
    option_logits: Tensor  # [prompt, position, option]; -inf where the options are padded
    top_token: Tensor  # [prompt, position]
    log_sum_exp: Tensor  # [prompt, position], float64
    kl: Tensor  # [prompt, position], float64: KL(intact ‖ these logits)


class Reader:
    """Compares logits with the intact model's, which are [prompt, position, vocab]."""

    def __init__(self, intact: Tensor, options: Tensor) -> None:
        self._options = options.to(intact.device)
        self._rows = max(1, _CELLS // intact.shape[-1]) if intact.is_cpu else intact.numel()
        self._log_probs = [block.double().log_softmax(-1) for block in self._blocks(intact)]
        self._probs = [block.exp() for block in self._log_probs]

    def __call__(self, logits: Tensor) -> Readout:
        log_sum_exp, kl = [], []
        for block, log_p, p in zip(self._blocks(logits), self._log_probs, self._probs, strict=True):
            log_q = block.double().log_softmax(-1)
            log_sum_exp.append(block[:, 0] - log_q[:, 0])
            kl.append(torch.sub(log_p, log_q, out=log_q).mul_(p).sum(-1))
        shape = logits.shape[:-1]
        return Readout(
            logits.gather(-1, self._options.clamp(min=0)).masked_fill(self._options < 0, -math.inf),
            logits.argmax(-1),
            torch.cat(log_sum_exp).view(shape),
            torch.cat(kl).view(shape),
        )

    def _blocks(self, logits: Tensor) -> tuple[Tensor, ...]:
        return logits.flatten(0, -2).split(self._rows)
