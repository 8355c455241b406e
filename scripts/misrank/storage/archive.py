"""A study's evidence in one small zip file, which says nothing of who made it or where."""

import hashlib
import json
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import yaml

from misrank.core.errors import MisrankError
from misrank.core.wording import counted, some_of
from misrank.storage import provenance
from misrank.storage.atomic import atomic
from misrank.storage.audit import FAULTS, File, Lineage, settings_of
from misrank.storage.manifest import NAME, Manifest
from misrank.storage.provenance import Ledger, Provenance, is_published

# Only a model can remake the first two kinds. `recompute` draws and exports the others again.
_LEFT_OUT = re.compile(
    r"models/[^/]+/(weights\.safetensors|tokenizer\.json)"
    r"|tasks/[^/]+/(redrawn/[^/]+/)?(mean_bank\.h5|activations/.*|logits/.*)"
    r"|figures/.*|circuits/.*\.json|circuit\.json"
)
_README = b"""These are the results of a study by misrank, without its weights and activations.

Open the files in tables/, or report.html if the study made one. With misrank installed:

    misrank audit tables/NAME.csv    traces a table to its sources, and checks every file here
    misrank recompute .              makes the tables and the report again, with no model
"""


def archive(results: Path, target: Path, without: Container[str] = ()) -> str:
    """Returns a line that says what was written. `without` names more results to leave out."""
    _check_target(target)
    files = _evidence(results)
    records = {file.path: file.record for file in files if file.record}
    if named := next(filter(None, map(folder_in_a_name, records.values())), None):
        raise MisrankError(
            f"An earlier misrank put a folder's name into these results, as {named!r}. Run the "
            "study again, and then archive it."
        )
    members = {name: data for name, data in _members(results, records) if name not in without}
    check_size(results, [len(data) for data in members.values()])
    manifest = Manifest(
        {name: hashlib.sha256(data).hexdigest() for name, data in sorted(members.items())},
        {name: record["sha256"] for name, record in sorted(records.items()) if name not in members},
    )
    with atomic(target) as temporary, ZipFile(temporary, "w") as zipped:
        for name, data in sorted((members | {NAME: manifest.encoded()}).items()):
            entry = ZipInfo(name)  # without a date or an owner
            entry.external_attr = 0o100644 << 16
            zipped.writestr(entry, data, ZIP_DEFLATED, compresslevel=9)
    return (
        f"Wrote {target} ({target.stat().st_size / 1e6:.1f} MB). It holds "
        f"{counted(len(records) - len(manifest.left_out), 'result')}, and the hashes of "
        f"{len(manifest.left_out):,} more. Check it with `misrank recompute`."
    )


def _check_target(target: Path) -> None:
    if target.suffix.lower() != ".zip":
        raise MisrankError(f"An archive's name must end in .zip, and {target} does not.")
    if os.path.lexists(target) and not _is_untouched_archive(target):
        raise MisrankError(
            f"{target} exists, and is not an archive just as misrank wrote it. Name another file."
        )


def _is_untouched_archive(path: Path) -> bool:
    with suppress(OSError, KeyError, MisrankError, *DAMAGE), ZipFile(path) as zipped:
        files = Manifest.decoded(zipped.read(NAME)).files
        if zipped.comment or sorted(zipped.namelist()) != sorted([NAME, *files]):
            return False
        return all(hashlib.sha256(zipped.read(n)).hexdigest() == files[n] for n in files)
    return False


def _evidence(results: Path) -> list[File]:
    """What people read, whatever its jobs wrote beside it, and all that those came from."""
    ledger = Ledger(results)
    records = {name: record for name in sorted(ledger.names()) if (record := ledger.record(name))}
    jobs = {job_of(record) for name, record in records.items() if is_published(name)}
    if not (jobs and (results / "settings.yaml").is_file()):
        raise MisrankError(
            f"{results} has no finished study. Name the folder that has `tables` and `provenance`."
        )
    roots = [Path(name) for name, record in records.items() if job_of(record) in jobs]
    lineage = Lineage(results.resolve(), *roots)
    made = [file for file in lineage.files if file.in_results]
    faults = [
        f"{file.path} {FAULTS[file.status]}"
        for file in made
        if file.status in FAULTS and not (file.record and _LEFT_OUT.fullmatch(file.path))
    ]
    if faults := faults or lineage.archive_faults:
        raise MisrankError(f"{some_of(faults, 3)}. Run the study again, and then archive it.")
    return made


def job_of(record: Provenance) -> str:
    """The same for all the outputs of one job."""
    return json.dumps([record[key] for key in ("rule", "wildcards", "started")], sort_keys=True)


def _members(results: Path, records: dict[str, Provenance]) -> Iterator[tuple[str, bytes]]:
    settings = yaml.safe_load((results / "settings.yaml").read_bytes())
    settings = settings_without_folders(settings, records.values())
    yield "settings.yaml", yaml.safe_dump(settings, sort_keys=False).encode()
    yield "README.txt", _README
    for name, record in records.items():
        contents = provenance.FORMAT.stamp | record_without_folders(record)
        yield f"provenance/{name}.json", json.dumps(contents, indent=1).encode()
        if not _LEFT_OUT.fullmatch(name) and (results / name).exists():
            yield name, (results / name).read_bytes()


_FILES = ("prompts", "seen", "reference", "circuits", "graphs", "also")  # keys of a user's task


def record_without_folders(record: Provenance) -> Provenance:
    inputs = [
        source if source["in_results"] else source | {"path": _named(source["path"])}
        for source in record["inputs"]
    ]
    folders = {"working": ".", "results": "."}
    return record | {"inputs": inputs, "settings": settings_of(record), "folders": folders}


def settings_without_folders(
    settings: dict[str, Any], records: Iterable[Provenance]
) -> dict[str, Any]:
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


def folder_in_a_name(record: Provenance) -> str | None:
    """Earlier releases told files and models of one name apart by their folders' names."""
    settings = record["settings"]
    names = [settings["name"]] if record["rule"] == "read_circuit" and "name" in settings else []
    if record["rule"] == "write_curves":
        names += [name for _, task in settings["tasks"] for name, _ in task["titles"]]
    if record["rule"] == "export_model" and "source" not in settings and record["inputs"]:
        folder, key = Path(record["inputs"][0]["path"]).parent.name, record["wildcards"]["model"]
        if folder and len(_letters(key)) > len(_letters(folder)) + 8:  # the rest is a hash
            return str(key)
    return next((name for name in names if "/" in name), None)


def _letters(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


def _named(paths: Any) -> Any:
    if isinstance(paths, dict):
        return {key: _named(path) for key, path in paths.items()}
    return list(map(_named, paths)) if isinstance(paths, list) else paths and Path(paths).name


MOST_BYTES, MOST_FILES = 2 * 10**9, 200_000  # unpacked
DAMAGE = (BadZipFile, EOFError, NotImplementedError, RuntimeError, lzma.LZMAError, zlib.error)


def unpack(source: Path, folder: Path) -> Manifest:
    """Into an empty folder, from a zip file or from a folder into which one was unpacked."""
    if not source.is_dir():
        _extract(source, folder)
    if not ((within := source if source.is_dir() else folder) / NAME).is_file():
        raise MisrankError(f"{source} is no archive: it has no {NAME}. See `misrank archive`.")
    manifest = Manifest.read(within)
    _check_names(source, [*manifest.files, *manifest.left_out])
    if faults := [f"{name} {FAULTS[status]}" for name, status in manifest.faults(within)]:
        raise MisrankError(f"{source} is damaged: {some_of(faults, 3)}. Take a fresh copy.")
    for name in [NAME, *manifest.files] if source.is_dir() else ():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, folder / name)
    return manifest


def check_size(source: Path, sizes: Sequence[int]) -> None:
    if sum(sizes) > MOST_BYTES or len(sizes) > MOST_FILES:
        raise MisrankError(
            f"{source} is too large for an archive, which holds at most {MOST_BYTES / 1e9:.0f} GB "
            f"and {MOST_FILES:,} files. Run and archive the study a few tasks at a time."
        )


def _extract(source: Path, folder: Path) -> None:
    with source.open("rb") as file:
        try:
            with ZipFile(file) as zipped:
                _check_names(source, zipped.namelist())
                check_size(source, [entry.file_size for entry in zipped.infolist()])
                zipped.extractall(folder)
        except (*DAMAGE, UnicodeError) as error:
            raise MisrankError(f"{source} is damaged, or no zip. Take a fresh copy.") from error


def _check_names(source: Path, names: Sequence[str]) -> None:
    for name in names:
        path = PureWindowsPath(name)  # which takes both kinds of slash, and drives
        if path.anchor or ".." in path.parts:
            raise MisrankError(
                f"{source} is refused, since {name!r} would land outside its folder. Ask its "
                "author for one made by `misrank archive`."
            )
