"""Where a model's files are: in a folder, or on the hub as `NAME` or `NAME@REVISION`."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from misrank.core.errors import MisrankError

# What a loader can read of a model's folder. A log or a model card beside them changes nothing.
_READ = "*.json *.safetensors *.bin *.pth *.pkl *.model *.tiktoken tokenizer* merges* vocab*"
_SMALL = "config.json tokenizer* special_tokens_map.json added_tokens.json vocab.json merges.txt"
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*", "*final.pth")  # the first kind will do


def model_files(folder: Path) -> list[Path]:
    found = {path for pattern in _READ.split() for path in folder.glob(pattern)}
    return sorted(filter(Path.is_file, found))


def is_folder(name: str) -> bool:
    """A folder without any model's file, such as our results, does not hide the hub's `gpt2`."""
    return (path := Path(name)).is_dir() and (path.name != name or bool(model_files(path)))


def is_export(name: str | Path) -> bool:
    """Whether it is the folder of a model that misrank has exported."""
    return Path(name, "architecture.json").is_file()


def on_the_hub(name: str) -> tuple[str, str | None]:
    """The repository and the revision. TransformerLens's short names stand for theirs."""
    repository, _, revision = name.partition("@")
    # Importing it for this table would take seconds.
    package = Path(str(getattr(find_spec("transformer_lens"), "origin", ""))).parent
    table = json.loads((package / "tools/model_registry/data/model_aliases.json").read_bytes())
    official = (key for key, aliases in table["aliases"].items() if repository in aliases)
    return next(official, repository), revision or None


def fetch(name: str, patterns: Sequence[str] = (), first: str = "config.json") -> Path:
    """A folder with the config, the tokenizer and these files. The hub's is named by its commit."""
    if is_folder(name):
        return Path(name)
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    repository, revision = on_the_hub(name)
    wanted = [*_SMALL.split(), *patterns]
    try:
        with disable_progress_bars():
            # The commit is that of a file which is served. A mirror's index may name another.
            commit = Path(hf_hub_download(repository, first, revision=revision)).parent.name
            return Path(snapshot_download(repository, revision=commit, allow_patterns=wanted))
    except PermissionError as error:
        raise MisrankError(
            f"The model {name!r} can't be stored in {error.filename}. Set HF_HOME to a folder that "
            "you can write to."
        ) from error
    except Exception as error:  # its HTTP library's errors have no base in common with its own
        raise MisrankError(
            f"The model {name!r} is neither a folder with a config.json nor a repository that "
            f"could be fetched ({type(error).__name__}). Check the name, "
            f"{'its revision, ' * bool(revision)}the network and your access to it, or give a "
            "local folder instead."
        ) from error


def with_weights(name: str) -> Path:
    for pattern in WEIGHTS:
        if any((folder := fetch(name, [pattern])).glob(pattern)):
            return folder
    raise MisrankError(
        f"The model {name!r} has no model.safetensors or pytorch_model.bin. Save it with "
        "`save_pretrained`."
    )


def read_config(name: str, folder: Path) -> dict[str, object]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise MisrankError(
            f"The model {name!r} could not be loaded, since it has no readable config.json. Give "
            "a hub name, or a local folder that `save_pretrained` wrote."
        ) from error
