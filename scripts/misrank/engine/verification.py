"""The check that every imported model must pass."""

import torch

from misrank.core.errors import MisrankError
from misrank.engine.activations import intact_run
from misrank.engine.network import network_of
from misrank.models.lens import Original
from misrank.models.model import Model

TOLERANCE = 1e-3  # in log-probability


def verified(original: Original) -> tuple[Model, float]:
    """Our form of a model, and the largest gap between its log-probabilities and the original's."""
    model = original.convert()
    architecture = model.architecture
    generator = torch.Generator().manual_seed(0)
    shape = (2, min(32, architecture.n_ctx))
    tokens = torch.randint(architecture.d_vocab, shape, generator=generator)
    # Some models (Pythia) magnify rounding past the tolerance. A missing feature fails in both.
    for dtype in dict.fromkeys([model.dtype, torch.float64]):
        trial = model.to(dtype, "cpu")
        ours = network_of(trial).logits(intact_run(trial, tokens).stream[:, -1])
        theirs = original.logits(tokens, dtype)
        gap = float((ours.log_softmax(-1) - theirs.log_softmax(-1)).abs().max())
        if gap <= TOLERANCE:
            return model, gap
    if not theirs.isfinite().all():
        raise MisrankError(
            f"The model {original.name!r} gives logits that are not finite, even in float64. "
            "Its weights are damaged: use another checkpoint."
        )
    raise MisrankError(
        f"The engine does not reproduce the model {original.name!r}: log-probabilities differ by "
        f"{gap:.3g}, and at most {TOLERANCE} is allowed. It has a feature that the engine lacks. "
        "Use a model of the GPT-2, Pythia or Llama family."
    )
