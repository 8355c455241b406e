"""Open a hub name or a folder, without running any code that came with it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from misrank.core.errors import MisrankError, is_out_of_memory
from misrank.models import huggingface, lens
from misrank.models.families import FAMILIES, check_config, is_lens_checkpoint, shape_of
from misrank.models.memory import check_memory, too_large
from misrank.models.model import Model
from misrank.models.outline import check_files, check_loading, stored_dtype
from misrank.models.sources import fetch, pinned, read_config, with_weights
from misrank.models.tokens import as_in_its_file, open_tokenizer, read_tokenizer

_HUGGING_FACE = "Hugging Face"


@dataclass(frozen=True)
class Original:
    """A model in our form, and the module of its own library, against which that is checked."""

    name: str
    model: Model
    module: Any
    library: str

    def logits(self, tokens: Tensor) -> Tensor:
        """The module may be the caller's, so each change to it is undone."""
        with ExitStack() as undo:

            def change(holder: Any, key: str, value: Any) -> None:
                undo.callback(setattr, holder, key, getattr(holder, key))
                setattr(holder, key, value)

            for part in self.module.modules():
                change(part, "training", False)
                if self.library == _HUGGING_FACE and "scalar_embed_scale" in vars(part):
                    # Gemma's may have been rounded, but a model in float32 has it whole.
                    change(part, "embed_scale", torch.tensor(part.scalar_embed_scale))
                if self.library == _HUGGING_FACE and "rope_type" in vars(part):
                    for name, frequencies in huggingface.unrounded_frequencies(part).items():
                        change(part, name, frequencies)
            if self.library == _HUGGING_FACE:  # the faster kinds of attention leave out a soft cap
                change(self.module.config.get_text_config(), "_attn_implementation", "eager")
            output = self.module(tokens.to(next(self.module.parameters()).device))
        return getattr(output, "logits", output).cpu()


def adopt(loaded: Any, tokenizer: Any = None) -> Original:
    """A model that the caller has already loaded, with Hugging Face or TransformerLens."""
    if hasattr(loaded, "cfg"):
        if tokenizer is not None:
            raise MisrankError("A TransformerLens model has its tokenizer. Leave out `tokenizer`.")
        name = getattr(loaded.cfg, "model_name", None) or "that was given"
        return Original(name, lens.from_bridge(name, loaded), loaded, "TransformerLens")
    from transformers import PreTrainedModel

    if not isinstance(loaded, PreTrainedModel) or loaded.get_output_embeddings() is None:
        raise MisrankError(
            "Expected a name, a folder, a TransformerLens model or one from "
            f"`AutoModelForCausalLM`, not a {type(loaded).__name__}. If that wraps such a model, "
            "give the one inside, with any adapter merged."
        )
    name = loaded.name_or_path or "that was given"
    check_config(name, loaded.config.to_dict())
    if any(weight.is_meta for weight in loaded.parameters()):
        raise MisrankError(f"The model {name!r} has weights that are not in memory. Load it whole.")
    model = huggingface.convert(loaded)
    if tokenizer is not None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise MisrankError(
                f"Expected a tokenizer from `AutoTokenizer`, not a {type(tokenizer).__name__}."
            )
        model = _with_tokenizer(model, loaded, tokenizer, open_tokenizer(as_in_its_file(tokenizer)))
    return Original(name, model, loaded, _HUGGING_FACE)


def boot(name: str, source: str | None = None) -> Original:
    """On the CPU, in its own precision. `source` is the name with its commit, if that is known."""
    source = source or pinned(name)
    config = read_config(name, fetch(source))
    load: Callable[[str, Path], Original] = _from_lens_files
    if not is_lens_checkpoint(config):
        check_config(name, config)
        load = _from_huggingface_files
    if shape := shape_of(config):
        check_memory(name, shape)
    try:
        return load(name, with_weights(source))
    except MisrankError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if is_out_of_memory(error):
            raise too_large(name, "about twice the size of its weights") from error
        cause = " ".join(str(error).split())[:200]
        raise MisrankError(
            f"The model {name!r} could not be loaded ({cause}). Check that its files are whole, "
            f"and of the {FAMILIES} family."
        ) from error


def _from_lens_files(name: str, folder: Path) -> Original:
    bridge, model = lens.load_checkpoint(name, folder)
    return Original(name, model, bridge, "TransformerLens")


def _from_huggingface_files(name: str, folder: Path) -> Original:
    check_files(name, folder)
    from transformers import AutoModelForCausalLM, AutoTokenizer  # takes seconds to import
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # we give our own account of the weights
    try:
        module, loading = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, stored_dtype(folder)),
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        check_loading(name, loading, module.base_model_prefix)
        named = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    finally:
        logging.set_verbosity(verbosity)
    # A tokenizer's class may split text by a rule of its own, and not by the file's.
    if (folder / "tokenizer.json").is_file():
        tokenizer = read_tokenizer(folder / "tokenizer.json")
    else:
        tokenizer = open_tokenizer(named.backend_tokenizer.to_str())
    model = _with_tokenizer(huggingface.convert(module), module, named, tokenizer)
    return Original(name, model, module, _HUGGING_FACE)


def _with_tokenizer(model: Model, module: Any, named: Any, tokenizer: Tokenizer) -> Model:
    """`named` is Hugging Face's tokenizer, which knows what its special tokens are for."""
    bos = tokenizer.token_to_id(named.bos_token or "")
    choices = bos, module.config.get_text_config().bos_token_id, named.eos_token_id
    return model.with_chat_template(named).with_tokenizer(
        tokenizer.to_str(),
        first_token=next((token for token in choices if token is not None), None),
        lacks_bos=bos is None,
    )
