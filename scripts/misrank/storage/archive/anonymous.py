"""Records and settings in which a file from outside the results has its name, but no folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from misrank.storage.audit.lineage import settings_of
from misrank.storage.provenance import Record

_FILES = ("prompts", "seen", "reference", "circuits", "graphs")  # keys of a user's task


def record_without_folders(record: Record) -> Record:
    inputs = [
        source if source["in_results"] else source | {"path": _named(source["path"])}
        for source in record["inputs"]
    ]
    folders = {"working": ".", "results": "."}
    return record | {"inputs": inputs, "settings": settings_of(record), "folders": folders}


def settings_without_folders(settings: dict[str, Any], records: Iterable[Record]) -> dict[str, Any]:
    hub = {record["settings"].get("hub_name") for record in records}
    tasks = {
        name: task | {key: _named(task[key]) for key in (*_FILES, "model") if key in task}
        for name, task in settings["user_tasks"].items()
    }
    for name, task in settings["user_tasks"].items():
        if task["model"] in hub:  # its owner is part of its name
            tasks[name]["model"] = task["model"]
    models = settings["models"] | {"folders": _named(settings["models"]["folders"])}
    return settings | {"results": ".", "user_tasks": tasks, "models": models}


def private_folders(records: Iterable[Record]) -> set[str]:
    """The folders that the records name, but for those as short as /tmp, which say nothing."""

    def folders(record: Record) -> Iterator[str]:
        yield from record["folders"].values()
        for source in record["inputs"]:
            if not source["in_results"]:
                yield os.path.normpath(Path(record["folders"]["working"], source["path"]).parent)

    found = {str(Path.home()), *(folder for record in records for folder in folders(record))}
    return {folder for folder in found if len(Path(folder).parts) > 2}


def _named(paths: Any) -> Any:
    if isinstance(paths, dict):
        return {key: _named(path) for key, path in paths.items()}
    return list(map(_named, paths)) if isinstance(paths, list) else paths and Path(paths).name
