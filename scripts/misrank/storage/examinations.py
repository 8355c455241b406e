"""The runs behind a question of `examine`. A file mirrors its class in examination/results.py."""

from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import h5py

from misrank.core.formats import Format
from misrank.storage import hdf5

FORMAT = Format("examination", 1)
R = TypeVar("R")


def write_result(path: Path, result: object) -> None:
    with hdf5.create(path, FORMAT) as file:
        _put(file, result)


def read_result(path: Path, kind: type[R]) -> R:
    with hdf5.read(path, FORMAT) as file:
        return _get(file, kind)


def _put(group: h5py.Group, result: Any) -> None:
    for name, hint in get_type_hints(type(result), include_extras=True).items():
        value, (axes,) = getattr(result, name), getattr(hint, "__metadata__", [""])
        if axes:
            (hdf5.put_texts if isinstance(value, list) else hdf5.put)(group, name, value, axes)
        elif is_dataclass(value):
            _put(group.create_group(name), value)
        elif isinstance(value, list):
            items = group.create_group(name, track_order=True)
            for place, item in enumerate(value):
                _put(items.create_group(str(place)), item)
        else:
            group.attrs[name] = value


def _get(group: h5py.Group, kind: Any) -> Any:
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if name in group.attrs:
            values[name] = hint(group.attrs[name])
        elif isinstance(stored := group[name], h5py.Dataset):
            values[name] = hdf5.texts(group, name) if hint == list[str] else stored[...]
        elif is_dataclass(hint):
            values[name] = _get(stored, hint)
        else:
            values[name] = [_get(item, get_args(hint)[0]) for item in stored.values()]
    return kind(**values)
