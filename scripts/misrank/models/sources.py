"""Where a model's files are: in a folder, or on the hub as `NAME` or `NAME@REVISION`."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from misrank.core.errors import MisrankError, lack_of_room

# What a loader can read of a model's folder. A log or a model card beside them changes nothing.
_READ = (
    "*.json *.safetensors *.bin *.pth *.pkl *.model *.tiktoken *.jinja tokenizer* merges* vocab*"
)
_SMALL = "config.json tokenizer* special_tokens_map.json added_tokens.json vocab.json merges.txt"
_SMALL += " chat_template.jinja"
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*", "*final.pth")  # the first kind will do


def model_files(folder: Path) -> list[Path]:
    paths = {path for pattern in _READ.split() for path in folder.glob(pattern)}
    return sorted(filter(Path.is_file, paths))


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


def pinned(name: str, first: str = "config.json") -> str:
    """`REPOSITORY@COMMIT` as the hub has it now, or offline as its cache does. A folder stays."""
    if is_folder(name):
        return name
    from huggingface_hub import hf_hub_download

    repository, revision = on_the_hub(name)
    # The commit is that of a file which is served. A mirror's index may name another.
    path = _download(name, partial(hf_hub_download, repository, first, revision=revision))
    return f"{repository}@{path.parent.name}"


def fetch(source: str, patterns: Sequence[str] = ()) -> Path:
    """A folder with the config, the tokenizer and these files. `source` is what `pinned` gave."""
    if is_folder(source):
        return Path(source)
    from huggingface_hub import snapshot_download

    repository, _, commit = source.partition("@")
    wanted = [*_SMALL.split(), *patterns]
    download = partial(snapshot_download, repository, revision=commit, allow_patterns=wanted)
    return _download(source, download)


def _download(name: str, download: Callable[..., Any]) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with disable_progress_bars():
            return Path(download())
    except PermissionError as error:
        raise MisrankError(
            f"The model {name!r} can't be stored in {error.filename}. Set HF_HOME to a folder that "
            "you can write to."
        ) from error
    except GatedRepoError as error:
        raise MisrankError(
            f"The model {name!r} is gated. Accept its licence at https://huggingface.co/"
            f"{on_the_hub(name)[0]}, then log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except Exception as error:  # its HTTP library's errors have no base in common with its own
        if message := lack_of_room(error, Path(HF_HUB_CACHE)):
            raise MisrankError(message) from error
        with suppress(OSError, ValueError):  # behind a proxy that refuses, it won't try its cache
            return Path(download(local_files_only=True))
        revision = "its revision, " if on_the_hub(name)[1] else ""
        raise MisrankError(
            f"The model {name!r} is neither a folder with a config.json nor a repository that "
            f"could be fetched ({type(error).__name__}). Check the name, {revision}the network "
            "and your access to it, or give a local folder instead."
        ) from error


def loaded_files(source: str) -> Iterator[Path]:
    """The config, the tokenizer and then the weights, which are fetched only once they are due."""
    folder = fetch(source)
    yield from sorted(path for pattern in _SMALL.split() for path in folder.glob(pattern))
    folder = with_weights(source)
    yield from next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS)))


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
