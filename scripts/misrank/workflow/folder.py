"""Which files in a results folder are ours to replace. Nothing else there is ever lost."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from misrank.analysis.tables import TABLES
from misrank.core.errors import MisrankError
from misrank.core.paths import absolute
from misrank.storage.atomic import atomic
from misrank.storage.hashes import sha256
from misrank.storage.locks import lock_for_run
from misrank.storage.provenance import STORED, Ledger, is_published

SET_ASIDE = ".set-aside"
# What people read. Discovered circuits are among it too, but only their records can tell them.
_FIGURES = [
    *("figures/restoration", "replication/replication"),
    *(f"figures/{kind}/*" for kind in ("bands", "methods", "scatter")),
    *(f"figures/{kind}/*/*" for kind in ("circuits", "curves", "graphs", "nodes")),
]
PUBLISHED = [
    *("summary.txt", "report.html", "replication/replication.csv"),
    *(f"{stem}.{ending}" for stem in _FIGURES for ending in ("png", "pdf")),
    *(f"tables/{name}.csv" for name in TABLES),
    *(f"replication/{name}.csv" for name in ("counterfactual_q", "greater_than_samples")),
]
# What a run writes before it has any result.
_FOLDERS = (".snakemake", ".hashes", SET_ASIDE, "logs", "provenance", "tables", "figures", *STORED)
_BEGUN = ["config.yaml", "settings.yaml", ".run.lock", *_FOLDERS, *(f"{f}/**/*" for f in _FOLDERS)]


def published(ledger: Ledger) -> list[str]:
    """Every such file that the folder has, or has a record of."""
    existing = (path for pattern in PUBLISHED for path in ledger.results.glob(pattern))
    recorded = (name for name in ledger.names() if is_published(name) and ledger.record(name))
    return sorted({*(str(path.relative_to(ledger.results)) for path in existing), *recorded})


def check_folder(ledger: Ledger, about_to_write: Iterable[str] = ()) -> None:
    """Refuse a folder that we have not worked in, if it has a file where we would write one."""
    settings = ledger.results / "settings.yaml"
    if settings.exists():
        taken = [] if _is_ours(settings) else [settings]
    elif any(map(ledger.record, ledger.names())):
        taken = []
    else:
        paths = (ledger.results / name for name in (*published(ledger), *about_to_write))
        taken = [path for path in paths if path.exists()]
    if taken:
        raise MisrankError(
            f"{taken[0]} is not from misrank, which would overwrite it. Move it, or name another "
            "folder for the results."
        )


def check_inputs(given: Iterable[Path], written: Iterable[Path]) -> None:
    """Refuse to write over a file that is read, by whichever name or link it is reached."""
    places = {
        (stat.st_dev, stat.st_ino) for stat in map(Path.lstat, filter(os.path.lexists, written))
    }
    for path in filter(Path.exists, given):
        if {(stat.st_dev, stat.st_ino) for stat in (path.stat(), path.lstat())} & places:
            raise MisrankError(
                f"{absolute(path)} is an input, but this run would write its own copy there. Copy "
                "it out of the results and give that copy, or name another folder for the results."
            )


@contextmanager
def undone_if_refused(results: Path, is_refused: Callable[[], bool]) -> Iterator[None]:
    """Hold the folder. If the run is refused, take back the files and settings that it began."""
    results = results.absolute()
    new_folders = [folder for folder in (results, *results.parents) if not folder.exists()]
    before = set(results.rglob("*"))
    settings = [results / "config.yaml", results / "settings.yaml"]
    contents = {path: path.read_bytes() for path in settings if path in before}
    with lock_for_run(results):
        try:
            yield
        finally:
            if is_refused():
                for path, data in contents.items():
                    with atomic(path) as temporary:
                        temporary.write_bytes(data)
                ours = (path for name in _BEGUN for path in results.glob(name))
                for path in sorted(set(ours) - before, reverse=True):
                    with suppress(OSError):
                        path.rmdir() if path.is_dir() else path.unlink()
                with suppress(OSError):
                    for folder in new_folders:
                        folder.rmdir()


def save_settings(results: Path, values: dict[str, object]) -> None:
    path = results / "settings.yaml"
    text = yaml.safe_dump(values, sort_keys=False)
    if not path.exists() or path.read_text() != text:
        with atomic(path) as temporary:
            temporary.write_text(text)


def _is_ours(settings: Path) -> bool:
    """A whole config, laid out just as we write it."""
    with suppress(OSError, ValueError, yaml.YAMLError):
        if isinstance(values := yaml.safe_load(text := settings.read_text()), dict):
            is_whole = values.keys() >= {"results", "user_tasks", "suites", "compute"}
            return is_whole and text == yaml.safe_dump(values, sort_keys=False)
    return False


def set_aside(ledger: Ledger, names: Iterable[str], always: tuple[str, ...] = ()) -> list[str]:
    """Keep a copy of those files that match no record, or that have one of these endings."""
    there = (name for name in names if (ledger.results / name).is_file())
    kept = [name for name in there if name.endswith(always) or not ledger.is_intact(name)]
    for path in (ledger.results / name for name in kept):
        (ledger.results / SET_ASIDE).mkdir(exist_ok=True)
        shutil.copy2(path, ledger.results / SET_ASIDE / f"{sha256(path)[:8]}-{path.name}")
    return kept


def remove(ledger: Ledger, name: str) -> None:
    """With its record, and any folder that they leave empty."""
    for path in (ledger.results / name, ledger.record_path(name)):
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in path.relative_to(ledger.results).parents[:-1]:
                (ledger.results / parent).rmdir()


def remove_partial_files(results: Path) -> None:
    """Those of jobs that were killed."""
    for folder in (*STORED, "provenance", "tables", "figures", "circuits", "replication"):
        for path in [*results.glob(f"{folder}/**/.partial-*~*"), *results.glob(".partial-*~*")]:
            path.unlink(missing_ok=True)
