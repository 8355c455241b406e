"""prompts.h5: a task's frozen prompts, splits and donors."""

from collections.abc import Callable
from pathlib import Path

from misrank.core.formats import Format
from misrank.core.padding import PAD
from misrank.storage import hdf5
from misrank.tasks.frozen import FrozenPrompts, Split

FORMAT = Format("prompts", 1)
_AXES = {
    "sequences": "sequence position",
    "donors": "draw prompt",
    "stratum": "prompt",
    "options": "prompt scored_position option",
    "positive": "prompt scored_position option",
}


def write_prompts(path: Path, prompts: FrozenPrompts, decode: Callable[[list[int]], str]) -> None:
    with hdf5.create(path, FORMAT) as file:
        file.attrs["positions"] = prompts.positions
        file.attrs["semantic_agreement"] = prompts.semantic_agreement
        hdf5.put_texts(file, "notes", prompts.notes, "note")
        for name, split in prompts.splits.items():
            group = file.create_group(name)
            hdf5.put_fields(group, split, _AXES)
            texts = [decode([i for i in ids if i != PAD]) for ids in split.sequences.tolist()]
            hdf5.put_texts(group, "text", texts, "sequence")


def read_prompts(path: Path) -> FrozenPrompts:
    with hdf5.read(path, FORMAT) as file:
        splits = {key: Split(**hdf5.fields(file[key], _AXES)) for key in file if key != "notes"}
        positions, semantic = file.attrs["positions"].tolist(), file.attrs["semantic_agreement"]
        return FrozenPrompts(splits, positions, bool(semantic), hdf5.texts(file, "notes"))


def read_texts(path: Path, split: str) -> list[str]:
    with hdf5.read(path, FORMAT) as file:
        return hdf5.texts(file, f"{split}/text")
