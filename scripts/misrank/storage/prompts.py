"""prompts.h5: a task's frozen prompts, splits and donors."""

from collections.abc import Callable
from pathlib import Path

import h5py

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
        file.attrs["donors"] = prompts.donors
        hdf5.put_texts(file, "notes", prompts.notes, "note")
        for name, split in prompts.splits.items():
            put_split(file.create_group(name), split, decode)


def put_split(group: h5py.Group, split: Split, decode: Callable[[list[int]], str]) -> None:
    hdf5.put_fields(group, split, _AXES)
    texts = [decode([i for i in ids if i != PAD]) for ids in split.sequences.tolist()]
    hdf5.put_texts(group, "text", texts, "sequence")


def get_split(group: h5py.Group) -> Split:
    return Split(**hdf5.fields(group, _AXES))


def read_prompts(path: Path) -> FrozenPrompts:
    with hdf5.read(path, FORMAT) as file:
        splits = {key: get_split(file[key]) for key in file if key != "notes"}
        positions, semantic = file.attrs["positions"].tolist(), file.attrs["semantic_agreement"]
        donors = file.attrs.get("donors", "same_split")  # the first release did not say
        return FrozenPrompts(splits, positions, bool(semantic), hdf5.texts(file, "notes"), donors)


def read_texts(path: Path, split: str) -> list[str]:
    with hdf5.read(path, FORMAT) as file:
        return hdf5.texts(file, f"{split}/text")
