"""The `misrank` command. It imports the rest only once it has something to do."""

import argparse
import atexit
import gc
import io
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

from misrank.core.errors import STOPPED, MisrankError, check_platform, explained


def parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    top = argparse.ArgumentParser(
        prog="misrank",
        description="Find a transformer's circuits, examine them, and decide between them.",
    )
    top.add_argument("--version", action="version", version=version("misrank"))
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, usage: str | None = None) -> Callable[..., object]:
        sentence = about.capitalize() + "."
        return commands.add_parser(name, help=about, description=sentence, usage=usage).add_argument

    from misrank.plan.questions import QUESTIONS

    for name, kind in QUESTIONS.items():
        add = command(name, kind.about)
        # What must be given comes first, and then the files.
        for key, field in sorted(kind.model_fields.items(), key=_prominence):
            _add_flag(add, key, field)
        add("--out", required=True, metavar="DIR", type=Path, help="the folder for the results")
        add("--cores", metavar="N", default="all", help="how many to use (default: all)")
        add("--verbose", action="store_true", help="show Snakemake's output, not the progress")

    command("init", "write a commented config.yaml to edit")("folder", metavar="DIR", type=Path)
    about = "run the study in this folder's config.yaml; further arguments go to Snakemake"
    command("run", about, "misrank run [SNAKEMAKE ARGUMENTS]")
    add = command(
        "audit", "trace a table to its weights, settings, code and versions, and check every hash"
    )
    add("table", metavar="TABLE", help="such as results/tables/misranking.csv, or any other result")
    add("--json", action="store_true", help="print JSON instead")
    add(
        "--cell",
        metavar="COLUMN=VALUE",
        nargs="+",
        help="list what lies behind one row, as in: task=ioi method=edit pair_type=R-C "
        "intervention=mean metric=kl",
    )
    add = command("archive", "pack the evidence for a study's results into a small, anonymous file")
    add("results", metavar="RESULTS", type=Path, help="a results folder")
    add("file", metavar="FILE.zip", type=Path, help="the archive to write")
    add = command("recompute", "make an archive's tables and report again, and see if they match")
    add("file", metavar="ARCHIVE", type=Path, help="the zip file, or its unpacked folder")
    add("--out", metavar="DIR", type=Path, help="a new folder, to keep them and the figures")
    return top


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _prominence(item: tuple[str, Any]) -> int:
    first = ["model", "prompts", "task", "circuits", "also", "methods", "size", "reference"]
    return first.index(item[0]) if item[0] in first else len(first)


def _add_flag(add: Callable[..., object], key: str, field: Any) -> None:
    """A flag that is not given is left out, so that the question's own default stands."""
    from misrank.fields import described

    metavar, about, _ = described(field)
    how: dict[str, Any] = {"default": argparse.SUPPRESS, "required": field.is_required()}
    if field.annotation is bool:
        how["action"] = "store_true"
    elif not metavar:
        how["choices"] = get_args(field.annotation)
    else:
        how["metavar"] = metavar.removesuffix("...")
        if metavar.endswith("..."):
            how["nargs"] = "+"
        if "=" in metavar:
            how["type"] = _column
    if not field.is_required() and field.default:
        default = field.default if isinstance(field.default, list) else [field.default]
        about += f" (default: {' '.join(map(str, default))})"
    add(_flag(key), help=about, **how)


def _ask(arguments: argparse.Namespace) -> int:
    from misrank.fields import validate
    from misrank.plan.questions import QUESTIONS
    from misrank.workflow.commands import answer

    kind = QUESTIONS[arguments.command]
    given = {key: value for key, value in vars(arguments).items() if key in kind.model_fields}
    given["columns"] = dict(given.get("columns", ()))
    question = validate(kind, given, spell=lambda key: f"The flag `{_flag(key.partition('.')[0])}`")
    return answer(question, arguments.out, arguments.cores, arguments.verbose)


def _column(text: str) -> tuple[str, str]:
    field, equals, key = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write FIELD=KEY, as in prompt={text}")
    return field, key


def _writable_cache() -> None:
    """Snakemake and the hub's client need one, and many clusters' homes can't be written."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError:
        if os.access(cache / "huggingface", os.R_OK):  # its models can still be read
            os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
        temporary = tempfile.mkdtemp(prefix="misrank-cache-")
        os.environ["XDG_CACHE_HOME"] = temporary
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(100_000)  # or the collector searches the libraries' objects again and again
    if isinstance(sys.stdout, io.TextIOWrapper):  # an odd letter must not cost the verdict
        sys.stdout.reconfigure(errors="replace")
    for_snakemake = argv[1:] if argv[:1] == ["run"] and argv[1:] not in (["-h"], ["--help"]) else []
    try:
        check_platform()
        arguments = parser().parse_args(argv[: len(argv) - len(for_snakemake)])
        if arguments.command == "audit":
            from misrank.storage.audit import audit

            return audit(arguments.table, arguments.cell, arguments.json)
        if arguments.command == "archive":
            from misrank.storage.archive import archive

            print(archive(arguments.results, arguments.file))
            return 0
        _writable_cache()
        if arguments.command == "recompute":
            from misrank.workflow.recompute import recompute

            return recompute(arguments.file, arguments.out)
        from misrank.workflow import commands

        if arguments.command == "init":
            return commands.init(arguments.folder)
        if arguments.command == "run":
            return commands.run(for_snakemake)
        return _ask(arguments)
    except MisrankError as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:  # as under `head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(explained(error, getattr(arguments, "out", None) or Path()), file=sys.stderr)
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        return 128 + signal.SIGINT
    return 1


if __name__ == "__main__":
    sys.exit(main())
