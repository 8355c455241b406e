"""`load_model`, and the check that every imported model must pass."""

from os import PathLike, fspath
from pathlib import Path

import torch

from misrank.core.errors import MisrankError
from misrank.engine.activations import intact_run
from misrank.engine.layers import network_of
from misrank.models import interpbench
from misrank.models.lens import Original, adopt, boot
from misrank.models.model import Model
from misrank.models.placement import place

TOLERANCE = 1e-3  # in log-probability


def load_model(
    name: str | PathLike[str] | torch.nn.Module,
    *,
    dtype: torch.dtype | str = "float32",
    device: torch.device | str = "auto",
    fold_value_biases: bool = False,
) -> Model:
    """Load a model from the hub, or a folder: Hugging Face's, an InterpBench case's, or an export.

    It also takes a model that TransformerLens has already loaded.

    `dtype` is float32 or float64, and `device` is "auto", "cpu" or "cuda". `fold_value_biases`
    moves each head's constant output into b_O, which changes what zero replacement removes.
    """
    place_model = place(dtype, device, fold_value_biases)
    if not isinstance(name, str | PathLike):
        model, _ = verified(adopt(name))
        # A copy, which later changes to the caller's model can't reach.
        return place_model(
            Model(model.architecture, {k: w.clone() for k, w in model.weights.items()})
        )
    folder = Path(name).expanduser()
    if (folder / "architecture.json").is_file():
        model = Model.read(folder / "architecture.json", folder / "weights.safetensors")
    elif (folder / interpbench.WEIGHTS).is_file():
        model = interpbench.read_case(folder)
    else:
        model, _ = verified(boot(str(folder) if folder.is_dir() else fspath(name)))
    return place_model(model)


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
